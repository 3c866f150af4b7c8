"""The live pictures: controls above a view of a sheet."""
