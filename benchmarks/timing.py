"""Time rivals in turn, so that a slow moment on the machine falls on all of them."""

import time
from collections.abc import Callable, Mapping
from statistics import median
from typing import Any


def race(
    rivals: Mapping[str, Callable[[], Any]], repeats: int = 5, answer: Callable[[Any], Any] = lambda r: r
) -> dict[str, float]:
    """Return each rival's median seconds, after a first run that warms it and checks that all agree."""
    answers = {name: answer(run()) for name, run in rivals.items()}
    if len(set(answers.values())) > 1:
        raise SystemExit(f"the answers differ: {answers}")
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(repeats):
        for name, run in rivals.items():
            start = time.perf_counter()
            result = run()
            seconds[name].append(time.perf_counter() - start)
            del result
    return {name: median(times) for name, times in seconds.items()}
