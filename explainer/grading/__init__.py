"""Grade a class's submissions against an instructor's exercises.

`supervisor.py` runs `worker.py` in a process of its own for each submission, and `results.py` writes the marks. This
protects the marks from students' mistakes. It is not a sandbox: their code runs with the instructor's rights.
"""
