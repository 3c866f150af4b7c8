"""Part 2 of the simulator: runs a program for many threads at once, and announces what happens. It judges nothing."""
