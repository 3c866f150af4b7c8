"""Part 3 of the simulator: what listens to the engine, one check to a file."""
