"""Part 1 of the simulator: from a function and its arguments' types to a program in our own IR, or to a refusal.

numba's type inference types the function, and `translate.py` turns that into what `ir.py` describes.
"""
