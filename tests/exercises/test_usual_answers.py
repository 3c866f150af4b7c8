"""Right answers pass in whatever style they are written."""

import math
from bisect import bisect_right
from collections import Counter, deque
from itertools import accumulate, chain, count, islice
from operator import itemgetter

import numpy as np
import pandas as pd
import pytest

from explainer import exercises


def into_zeros(values):
    prefix = np.zeros(len(values) + 1)
    np.cumsum(values, out=prefix[1:])
    return prefix


def ends(fields):
    return accumulate(fields, lambda end, field: end + -end % field[1] + field[0], initial=0)


def starting_with(key, pairs):
    return np.count_nonzero(np.reshape(pairs, (-1, 2))[:, 0] == key)


def locating(search):
    return lambda prefix, item: (row := search(prefix, item) - 1, item - prefix[row])


RIGHT = {
    "round_up": [
        lambda offset, align: math.ceil(offset / align) * align,
        lambda offset, align: np.ceil(offset / align) * align,
        lambda offset, align: (offset + align - 1) & -align,
        lambda offset, align: next(n for n in count(offset) if n % align == 0),
    ],
    "field_offsets": [
        lambda fields: (end + -end % align for end, (_, align) in zip(ends(fields), fields, strict=False)),
        lambda fields: np.array([*ends(fields)][1:]) - [size for size, _ in fields],
    ],
    "long2_binding": [
        lambda: "#[repr(C)] struct Long2 { x: std::ffi::c_long, y: libc::c_long }",
        lambda: (
            "use std::os::raw::c_long;\ntype Long = c_long;\n#[repr(C)] struct Long2 { x: Long, y: Long }"
        ),
    ],
    "smallest_order": [
        lambda fields: sorted(fields, key=itemgetter(1)),
        lambda fields: reversed(sorted(fields, key=itemgetter(1))),  # noqa: C413
        lambda fields: np.array(fields)[np.argsort([-align for _, align in fields])],
    ],
    "lower_bound": [
        lambda values, key: np.searchsorted(np.array(values), key),
        lambda values, key: np.asarray(values, np.int64).searchsorted(key),
        lambda values, key: np.searchsorted(values, [key])[0],
        lambda values, key: np.searchsorted(a=values, v=key),
    ],
    "row_work": [
        lambda x, y, yz, xz: np.minimum(starting_with(y, yz), starting_with(x, xz)),
        lambda x, y, yz, xz: min(Counter(a for a, _ in yz)[y], Counter(a for a, _ in xz)[x]),
    ],
    "exclusive_scan": [
        lambda values: np.concatenate([[0], np.cumsum(values)]),
        lambda values: np.concatenate([[0], np.cumsum(values)]).tolist(),
        lambda values: np.insert(np.cumsum(values), 0, 0),
        lambda values: np.r_[0, np.cumsum(values)],
        lambda values: pd.Series([0, *values]).cumsum(),
        lambda values: chain([0], accumulate(values)),
        lambda values: deque(accumulate(values, initial=0)),
        into_zeros,
    ],
    "locate": [
        locating(bisect_right),
        locating(lambda prefix, item: np.searchsorted(prefix, item, side="right")),
        locating(lambda prefix, item: np.searchsorted(np.asarray(prefix), item, "right")),
        locating(lambda prefix, item: np.digitize(item, prefix)),
    ],
    "block_offsets": [
        lambda counts: np.cumsum(counts) - counts,
        lambda counts: np.concatenate([[0], np.cumsum(counts)])[:-1],
        lambda counts: islice(accumulate(counts, initial=0), len(counts)),
    ],
}


@pytest.mark.parametrize(("name", "function"), [(name, answer) for name in RIGHT for answer in RIGHT[name]])
def test_a_usual_answer_passes(name, function):
    exercises.check(name, function).raise_if_failed()


@pytest.mark.parametrize(
    ("name", "function", "kind"),
    [
        ("exclusive_scan", lambda values: into_zeros(values).astype(np.float32), "wrong-answer"),
        ("exclusive_scan", lambda values: count(), "step-limit"),
        ("lower_bound", lambda values, key: np.sum(np.less(values, key)), "too-many-reads"),
    ],
)
def test_a_near_miss_fails_with_no_advice_about_division(name, function, kind, monkeypatch):
    monkeypatch.setattr("explainer.exercises.limits.MAX_INSTRUCTIONS", 2000)
    report = exercises.check(name, function)
    assert report.findings[0].kind == kind and "//" not in repr(report)
