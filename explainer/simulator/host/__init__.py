"""The host side: launching a kernel, and the simulated runtime that `switch.py` puts in the place of numba.cuda."""
