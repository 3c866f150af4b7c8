"""Find a small edit of a kernel's source that removes a launch's findings, by trying edits on the saved arguments.

`search.py` is the way in. `barriers.py`, `atomics.py` and `guards.py` propose edits, and `trials.py` runs them.
`usage.py` records a trial for the rules that withhold an edit. `source.py`, `dependence.py` and `branches.py` read and
rewrite a function, and `compiling.py` makes a kernel of the result.
"""
