"""Part 3 of the simulator: what listens to the interpreter, one check to a file."""
