"""Tell coverage.py, if it is measuring, of the kernel lines and branches that ran."""

import os
import sys
import warnings
from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakKeyDictionary

from explainer.simulator.checks.paths import Paths

_REPORTED: WeakKeyDictionary[Any, set[Hashable]] = WeakKeyDictionary()


def report_to_coverage(paths: Callable[[], Paths], identity: Callable[[], Hashable]) -> None:
    """Add a launch's paths, unless those of one with the same `identity` have been."""
    measuring = "coverage" in sys.modules and sys.modules["coverage"].Coverage.current()
    if not measuring or identity() in _REPORTED.setdefault(measuring, set()):
        return
    _REPORTED[measuring].add(identity())
    with warnings.catch_warnings(action="ignore"):  # It complains of what has not been imported yet.
        data = measuring.get_data()
    # A file that the user left out was not measured when it was imported.
    measured = {os.path.realpath(file): file for file in data.measured_files()}
    for code, arcs in paths().arcs.items():
        if (file := measured.get(os.path.realpath(code.co_filename))) and data.has_arcs():
            data.add_arcs({file: list(arcs)})
        elif file:
            data.add_lines({file: {line for _, line in arcs if line > 0}})
