"""The simulator's compiler. It takes a kernel and its argument types, and gives a program for the engine.

1. `inference.py` has numba find the type of every variable, so that values are as they would be on a GPU.
2. `translate.py` converts numba's typed statements to our own instructions, which `ir.py` describes.
3. `program.py` finds the loops and puts the basic blocks in order.

Steps 1 and 2 look up operators and built-in functions in `names/`. They raise the errors in `refusals.py`.
"""
