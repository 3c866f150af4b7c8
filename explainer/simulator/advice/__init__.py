"""Answer "why is my kernel slow?" from what a launch was measured to do.

`rules.py` is the way in for one launch, and `transfers.py` looks at a whole program's copies. Advice gives counts and
ratios from the model, and never a time. Each rule is silent unless its problem is a large part of the launch.
"""
