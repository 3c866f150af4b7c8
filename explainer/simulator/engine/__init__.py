"""Part 2 of the simulator: run typed IR for many threads at once, and announce what they do."""
