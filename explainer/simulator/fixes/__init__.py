"""Find a small edit of a kernel's source that removes a launch's findings, by trying edits on the saved arguments.

`search.py` is the way in. `barriers.py`, `atomics.py` and `guards.py` propose edits, and `trials.py` runs them.
"""
