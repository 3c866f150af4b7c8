"""Part 4 of the simulator: a stand-in for the host side of numba.cuda, which `switch.py` puts in place."""
