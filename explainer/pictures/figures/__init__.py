"""The diagrams, one file per topic. They draw results that were computed elsewhere."""
