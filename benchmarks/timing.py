"""Time several functions in alternation, so that a slow moment on the machine affects all of them alike."""

import time
from collections.abc import Callable, Mapping
from statistics import median
from typing import Any


def time_runs(
    runs: Mapping[str, Callable[[], Any]], repeats: int = 5, answer: Callable = lambda result: result
) -> dict[str, float]:
    """Return each function's median time, after a warm-up run that also checks that their answers agree."""
    answers = {name: answer(run()) for name, run in runs.items()}
    if len(set(answers.values())) > 1:
        raise SystemExit(f"the answers differ: {answers}")
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(repeats):
        for name, run in runs.items():
            start = time.perf_counter()
            result = run()
            seconds[name].append(time.perf_counter() - start)
            del result
    return {name: median(times) for name, times in seconds.items()}
