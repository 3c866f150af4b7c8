"""Join any three relations, using an array that marks which z values are present.

Rows with the same x share one range of xz. Once its z values are marked, a candidate from yz costs one load
instead of a search. Marking or scanning a long range for little work would break the worst-case bound, so
such rows search from the shorter side, as the kernels do.

Hits are counted before they are written, which gives the output's exact size and lets the writing skip rows
without hits. All positions are unsigned, which saves numba a test for negative indices.
"""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from explainer.backends.cpu.ranges import KeyDirectory, key_range, lower_bound, plan_work
from explainer.base.compiling import compiled, inlined
from explainer.base.memory import allocate_triangles
from explainer.base.threads import even_cuts, run_jobs, thread_count
from explainer.data.columns import Column, Keys
from explainer.data.numbering import number_together
from explainer.data.relation import Relation, read_only
from explainer.plan import Numbers

# One search costs about as much as marking or scanning this many keys.
SCANS_PER_SEARCH = 16
# A mark is a byte, so with this many per row the marks take no more memory than the relations.
MARKS_PER_ROW = 8
# Numbering sparse keys for the mark array costs about as much as this many searches per key.
SEARCHES_PER_NUMBERING = 2
# A job is small enough to balance the threads, to limit iter_join's memory and to respond to Ctrl-C.
JOBS_PER_THREAD = 8
MAX_JOB_WORK = 1 << 21
# Below one hit in this many candidates, a branch on the mark is predicted well enough to beat branchless code.
RARE_HITS = 32

Rows = tuple[int, int]
Range = tuple[np.uint64, np.uint64]
RowTable = tuple[Keys, Keys, Numbers]  # The columns of xy, and the prefix sum of its rows' work.
# The directory of yz or xz, its z column, and each z's mark slot.
ProbeTable = tuple[KeyDirectory, Keys, Keys]
Buffers = tuple[NDArray[np.uint8], Keys, NDArray[np.uint8]]
_COUNT_ONLY = np.empty((0, 3), np.uint32)
_NO_LABELS = read_only(np.empty(0, np.uint32))


class MarkJoin:
    """A planned join, split into jobs of about equal work."""

    def __init__(self, xy: Relation, yz: Relation, xz: Relation) -> None:
        in_yz, in_xz, prefix = plan_work(xy, yz, xz)
        total_work = int(prefix[-1])
        yz_slots, xz_slots, self._mark_count = _mark_slots(yz.col1, xz.col1, total_work)
        self._tables = (xy.col0, xy.col1, prefix), (in_yz, yz.col1, yz_slots), (in_xz, xz.col1, xz_slots)
        self._row_hits = np.zeros(len(xy), np.uint8)
        self._most_hits = min(len(yz), len(xz))
        self._threads = thread_count(total_work + len(xy))
        parts = max(self._threads * JOBS_PER_THREAD, total_work // MAX_JOB_WORK)
        self._jobs = even_cuts(prefix, min(parts, len(xy) + 1, total_work // 1024 + 1))
        self._local = threading.local()

    def count(self) -> int:
        """Return the number of triangles."""
        return sum(run_jobs(self._probe, self._jobs, self._threads))

    def rows(self, labels: Column | None = None) -> NDArray[Any]:
        """Return the sorted triangles, as keys or as their labels. They are counted first, to size the array."""
        offsets = np.cumsum([0, *run_jobs(self._probe, self._jobs, self._threads)])
        triangles = allocate_triangles(int(offsets[-1]), np.uint32 if labels is None else labels.dtype)

        def fill(job: int) -> None:
            out = triangles[offsets[job] : offsets[job + 1]]
            if labels is None:
                self._probe(self._jobs[job], out)
            elif (bits := as_bits(labels)) is not None:
                self._probe(self._jobs[job], out.view(bits.dtype), bits)
            else:
                keys = np.empty(out.shape, np.uint32)
                self._probe(self._jobs[job], keys)
                out[:] = labels[keys]

        run_jobs(fill, np.flatnonzero(np.diff(offsets)).tolist(), self._threads)
        return triangles

    def pieces(self) -> Iterator[Keys]:
        """Yield the sorted triangles one job at a time."""

        def piece(rows: Rows) -> Keys:
            keys = np.empty((self._probe(rows), 3), np.uint32)
            self._probe(rows, keys)
            return keys

        for first in range(0, len(self._jobs), self._threads):
            yield from run_jobs(piece, self._jobs[first : first + self._threads], self._threads)

    def _probe(self, rows: Rows, out: Column = _COUNT_ONLY, labels: Column = _NO_LABELS) -> int:
        if not hasattr(self._local, "buffers"):
            marks, found = np.zeros(self._mark_count, np.uint8), np.empty(self._most_hits + 1, np.uint32)
            self._local.buffers = marks, found, self._row_hits
        return int(_probe_rows(rows, *self._tables, self._local.buffers, labels, out))


def as_bits(labels: Column) -> Column | None:
    """Return numeric labels as unsigned integers, so that two compilations serve every dtype. Others give None."""
    if labels.dtype.kind in "iuf" and labels.itemsize in (4, 8):
        return read_only(np.ascontiguousarray(labels).view(f"u{labels.itemsize}"))
    return None


def _mark_slots(yz_z: Keys, xz_z: Keys, total_work: int) -> tuple[Keys, Keys, int]:
    """Return each z's slot in the mark array, and that array's length, which is 0 if marks would be slower."""
    rows = len(yz_z) + len(xz_z)
    largest = max(int(yz_z.max(initial=0)), int(xz_z.max(initial=0)))
    if largest < MARKS_PER_ROW * rows:
        return yz_z, xz_z, largest + 1
    if total_work <= SEARCHES_PER_NUMBERING * rows:
        return yz_z, xz_z, 0
    (yz_slots, xz_slots), distinct = number_together([yz_z, xz_z])
    return read_only(yz_slots), read_only(xz_slots), len(distinct)


@compiled
def _probe_rows(
    rows: Rows, xy: RowTable, yz: ProbeTable, xz: ProbeTable, buffers: Buffers, labels: Column, out: Column
) -> np.uint64:
    """If `out` is empty, count each row's hits, up to 255, in `row_hits`. Otherwise write the triangles to it."""
    xy_x, xy_y, prefix = xy
    in_yz, yz_z, yz_slots = yz
    in_xz, xz_z, xz_slots = xz
    marks, found, row_hits = buffers  # The marks are all 0 before and after. `found` holds one row's hits.
    one, total, writing = np.uint64(1), np.uint64(0), len(out) > 0
    group, end = np.uint64(rows[0]), np.uint64(rows[1])  # A group is the rows that have the same x.
    while group < end:
        x, group_end, any_hits = xy_x[group], group, 0
        while group_end < end and xy_x[group_end] == x:
            any_hits |= row_hits[group_end]
            group_end += one
        work = prefix[group_end] - prefix[group]
        if not work or (writing and not any_hits):
            group = group_end
            continue
        xz_first, xz_last = key_range(in_xz, x)
        xz_length = np.int64(xz_last - xz_first)
        marked = len(marks) > 0 and work * SCANS_PER_SEARCH >= xz_length
        if marked:
            for position in range(xz_first, xz_last):
                marks[xz_slots[position]] = 1
        for row in range(group, group_end):
            if writing and not row_hits[row]:
                continue
            yz_first, yz_last = key_range(in_yz, xy_y[row])
            yz_length, hits = np.int64(yz_last - yz_first), np.uint64(0)
            if marked and yz_length <= SCANS_PER_SEARCH * xz_length:
                if not writing:
                    for position in range(yz_first, yz_last):
                        hits += marks[yz_slots[position]]
                elif row_hits[row] * RARE_HITS < yz_length and row_hits[row] < 255:
                    position = yz_first
                    while hits < row_hits[row]:  # The count says when the last hit has been found.
                        if marks[yz_slots[position]]:
                            found[hits] = yz_z[position]
                            hits += one
                        position += one
                else:
                    for position in range(yz_first, yz_last):
                        found[hits] = yz_z[position]  # No branch: a miss is overwritten by the next z.
                        hits += marks[yz_slots[position]]
            elif yz_length <= xz_length:
                hits = _search(yz_z, (yz_first, yz_last), xz_z, (xz_first, xz_last), found)
            else:
                hits = _search(xz_z, (xz_first, xz_last), yz_z, (yz_first, yz_last), found)
            if not writing:
                row_hits[row] = min(hits, np.uint64(255))
            elif len(labels):
                x_label, y_label = labels[x], labels[xy_y[row]]
                for hit in range(hits):
                    out[total + hit, 0], out[total + hit, 1] = x_label, y_label
                    out[total + hit, 2] = labels[found[hit]]
            else:
                y = xy_y[row]
                for hit in range(hits):
                    out[total + hit, 0], out[total + hit, 1], out[total + hit, 2] = x, y, found[hit]
            total += hits
        if marked:
            for position in range(xz_first, xz_last):
                marks[xz_slots[position]] = 0
        group = group_end
    return total


@inlined
def _search(shorter: Keys, shorter_range: Range, longer: Keys, longer_range: Range, found: Keys) -> np.uint64:
    start, end = longer_range
    hits = np.uint64(0)
    for position in range(*shorter_range):
        z = shorter[position]
        start = lower_bound(longer, start, end, np.int64(z))
        if start < end and longer[start] == z:
            found[hits] = z
            hits += np.uint64(1)
    return hits
