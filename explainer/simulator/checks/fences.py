"""The order that fences make, by PTX's memory model.

A fence and then an atomic *release* what came before the fence. An atomic at that cell whose result is used
*observes* the release, and a fence after that *acquires* it. A barrier pools what its threads have released,
observed and acquired. `threadfence_block` does all this within its own block only.

Each release is a node of a graph, whose parents are what its thread had acquired. So an access comes before
another if a release that covers it can be reached from what the later thread has acquired.
"""

from bisect import bisect_right, insort
from collections import defaultdict, deque
from collections.abc import Collection
from itertools import pairwise
from typing import Any

import numpy as np

from explainer.simulator.engine.events import Access, Grid, Indices, Threads
from explainer.simulator.frontend.ir import WARP_SIZE

KEPT_SEARCHES = 64
ADDRESS_BITS = 36


class Graph:
    """Node 0 is nothing. The nodes of one memory cell form a chain, so a later one reaches all the earlier."""

    def __init__(self) -> None:
        self._parents: list[tuple[int, ...]] = [()]
        self._cells: dict[int, int] = {}
        self._left: dict[int, dict[int, int]] = defaultdict(dict)
        self._searches: dict[int, tuple[set[int], dict[int, int], deque[int]]] = {}

    def node(self, *parents: int) -> int:
        """Return a new node."""
        self._parents.append(tuple(filter(None, parents)))
        return len(self._parents) - 1

    def join(self, *nodes: int) -> int:
        """Return a node that reaches these and no more."""
        distinct = set(filter(None, nodes))
        return self.node(*distinct) if len(distinct) > 1 else max(distinct, default=0)

    def leave(self, release: int, cell: int, latest: int) -> int:
        """Return the next node of a cell's chain, after its `latest`, which adds a release."""
        node = self.node(release, latest)
        self._cells[node] = cell
        for each in (release, *self._parents[release]):
            self._left[each].setdefault(cell, node)
        return node

    def reaches(self, start: int, targets: Collection[int]) -> bool:
        """Return whether any target can be reached. The search goes on from where the last from `start` ended."""
        seen, latest, waiting = self._searches.pop(start, (set(), {}, deque([start])))
        self._searches[start] = seen, latest, waiting
        if len(self._searches) > KEPT_SEARCHES:
            del self._searches[next(iter(self._searches))]
        earliest: dict[int, int] = {}
        for cell, node in (each for target in targets for each in self._left.get(target, {}).items()):
            earliest[cell] = min(node, earliest.get(cell, node))
        is_found = not seen.isdisjoint(targets) or any(
            latest.get(c, 0) >= node for c, node in earliest.items()
        )
        while waiting and not is_found:
            if (node := waiting.popleft()) not in seen:
                seen.add(node)
                waiting += self._parents[node]
                cell = self._cells.get(node, -1)
                latest[cell] = max(node, latest.get(cell, 0))
                is_found = node in targets or node >= earliest.get(cell, node + 1)
        return is_found


class _Scope:
    """What each thread of a batch has observed and released, for its block or for the grid."""

    def __init__(self, clocks: Any) -> None:
        self.observed, self.released, self.fenced_at, self.acquired_then = np.zeros(
            (4, len(clocks)), np.int64
        )
        """A release becomes a node only when it is needed. Until then the thread has the time that it `fenced_at`."""
        self.observed_at, self.left_at = np.full((2, len(clocks)), -1)
        self.clocks_then = np.zeros_like(clocks)


class Fences:
    """Follows the fences and atomics of a launch. Times are those of the race check."""

    def __init__(self, grid: Grid, has_block_fences: bool) -> None:
        self._shift, self._names = grid.shift, ("grid", "block") if has_block_fences else ("grid",)
        self._graph, self._far_reaching = Graph(), set[int]()
        self._releases: dict[Any, list[tuple[int, int]]] = defaultdict(list)
        """For each ("thread", number) and ("block", number): times, and the nodes that cover what came before."""
        self._cells: dict[Any, int] = {}
        self._latest: dict[int, int] = {}
        self._proofs: dict[tuple[int, int], int] = {}
        self._seen_by_block: dict[tuple[int, int], int] = {}

    def start(self, threads: Threads, clocks: Any) -> None:
        """Begin a batch."""
        self._threads, self._clocks = threads, clocks
        self._scopes = {name: _Scope(clocks) for name in self._names}
        self._acquired, self._seen_cell, self._seen_at = np.zeros((3, len(clocks)), np.int64)
        self._has_news, self.has_observed = np.zeros((2, len(clocks)), bool)

    def fence(self, name: str, active: Indices, now: int) -> None:
        """Have threads acquire what they have observed, and make ready to release."""
        scopes = [scope for each, scope in self._scopes.items() if name in ("grid", each)]
        for scope in scopes:
            some = active[scope.observed[active] != 0]
            self._acquired[some] = self._joined(self._acquired[some], scope.observed[some])
            scope.observed[some], scope.observed_at[some] = 0, -1
        for scope in scopes:
            scope.fenced_at[active], scope.left_at[active] = now, -1
            scope.acquired_then[active], scope.clocks_then[active] = (
                self._acquired[active],
                self._clocks[active],
            )
        self._has_news[active] = True

    def atomic(self, access: Access, now: int) -> None:
        """Have threads leave their releases at the cells that they update, and observe what is there."""
        active, ranks, is_used = access.active, self._threads.ranks, access.point.site.is_used
        for name, scope in self._scopes.items():
            may_release = (scope.released[active] | scope.fenced_at[active]) != 0
            if not (is_used or may_release.any()):
                continue
            keys, which = np.unique(self._keys(name, access), return_inverse=True)
            memory = name, access.point.memory.allocation
            numbers = [self._cells.setdefault((memory, key), len(self._cells)) for key in keys.tolist()]
            cells, nodes = (
                np.array(numbers)[which],
                np.array([self._latest.get(each, 0) for each in numbers])[which],
            )
            order = np.lexsort((active if ranks is None else ranks[active], which))
            for position in order[(may_release & (scope.left_at[active] != cells))[order]].tolist():
                cell, release = int(cells[position]), self._release(name, active[position : position + 1])
                nodes[position] = self._latest[cell] = self._graph.leave(
                    release, cell, self._latest.get(cell, 0)
                )
            scope.left_at[active] = cells
            if not is_used:
                continue
            # Each thread observes what was left before its own turn. Nodes rise, so that is a running maximum.
            nodes[order] = np.maximum.accumulate(which[order] << 32 | nodes[order]) & 2**32 - 1
            elsewhere = (scope.observed_at[active] != cells) & (scope.observed[active] != 0)
            nodes[elsewhere] = self._joined(scope.observed[active[elsewhere]], nodes[elsewhere])
            scope.observed[active], scope.observed_at[active] = nodes, np.where(elsewhere, -1, cells)
            if name == "grid":
                self._seen_cell[active], self._seen_at[active] = cells, now
                self._has_news[active] = self.has_observed[active] = True

    def synchronize(self, active: Indices, groups: Indices) -> None:
        """Pool what the threads of each group have."""
        if not self._has_news[active].any():
            return
        chosen = np.isin(groups, groups[self._has_news[active]])
        order = groups[chosen].argsort(kind="stable")
        active, groups = active[chosen][order], groups[chosen][order]
        for first, end in pairwise([0, *(np.flatnonzero(np.diff(groups)) + 1).tolist(), len(groups)]):
            members = active[first:end]
            self._acquired[members] = self._pooled(self._acquired[members])
            for name, scope in self._scopes.items():
                scope.observed[members], scope.observed_at[members] = (
                    self._pooled(scope.observed[members]),
                    -1,
                )
                self._release(name, members)
                scope.left_at[members] = -1
            block, seers = (
                int(self._threads.numbers[members[0]]) >> self._shift,
                members[self._seen_at[members] > 0],
            )
            for time, cell in sorted(
                zip(self._seen_at[seers].tolist(), self._seen_cell[seers].tolist(), strict=True)
            ):
                self._seen_by_block[block, cell] = time
            self.has_observed[members] = self.has_observed[members].any()
            self._has_news[members] = (
                len(members) <= WARP_SIZE
            )  # What a warp has pooled is still news to its block.

    def orders(self, earlier: int, time: int, thread: int) -> bool:
        """Return whether what a thread, by its number, did at a time is ordered before what one of the batch does."""
        if not (acquired := int(self._acquired[thread])):
            return False
        # What was once found to reach the access is likely to be near, as along a chain of signals.
        is_ordered = self._reaches(acquired, earlier, time, self._proofs.get((earlier, time), 0))
        if is_ordered:
            self._proofs[earlier, time] = acquired
        return is_ordered

    def has_seen(self, access: Access, position: int, time: int) -> bool:
        """Return whether a thread has observed the atomics made, up to a time, on the cell that it now touches."""
        thread, key = access.active[position], int(self._keys("grid", access, position))
        cell = self._cells.get((("grid", access.point.memory.allocation), key), -1)
        own = self._seen_at[thread] if self._seen_cell[thread] == cell else 0
        return time <= max(
            own, self._seen_by_block.get((self._threads.numbers[thread] >> self._shift, cell), 0)
        )

    def what_is_missing(self, earlier: int, time: int, thread: int) -> str:
        """Return why two accesses are not ordered: no "release", "acquire" or "signal", or too small a "scope"."""
        releases, is_far = (
            self._covering(earlier, time),
            (earlier ^ self._threads.numbers[thread]) >> self._shift,
        )
        if not releases:
            return "release" if self.has_observed[thread] else ""
        if is_far and self._far_reaching.isdisjoint(releases):
            return "scope"
        is_observed = any(
            self._reaches(int(each.observed[thread]), earlier, time) for each in self._scopes.values()
        )
        return "acquire" if is_observed else "signal"

    def _reaches(self, start: int, earlier: int, time: int, proof: int = 0) -> bool:
        targets = self._covering(earlier, time)
        return bool(start and targets) and self._graph.reaches(start, targets | ({proof} - {0}))

    def _covering(self, thread: int, time: int) -> set[int]:
        lists = (
            self._releases.get(key, []) for key in (("thread", thread), ("block", thread >> self._shift))
        )
        return {node for each in lists for _, node in each[bisect_right(each, (time + 1, 0)) :]}

    def _keys(self, name: str, access: Access, chosen: Any = slice(None)) -> Indices:
        """A block has cells of its own in shared memory, and for what is released to it alone."""
        is_per_block = name == "block" or access.point.memory.space != "global"
        blocks = self._threads.numbers[access.active[chosen]] >> self._shift
        return (blocks * is_per_block) << ADDRESS_BITS | access.addresses[chosen]  # type: ignore[no-any-return]

    def _release(self, name: str, members: Indices) -> int:
        """Return the node for all that some threads of one block have released, and make it theirs."""
        scope = self._scopes[name]
        node, fenced = self._pooled(scope.released[members]), members[scope.fenced_at[members] != 0]
        if len(fenced):
            numbers, clocks = self._threads.numbers[fenced], scope.clocks_then[fenced]
            barrier, before = int(clocks[:, 0].max()), self._releases["block", int(numbers[0]) >> self._shift]
            place = bisect_right(before, (barrier, 0))
            if barrier and (place == len(before) or before[place][0] != barrier):
                before.insert(place, (barrier, self._graph.node()))
            whole_block = before[place][1] if barrier else 0
            node = self._graph.node(node, whole_block, self._pooled(scope.acquired_then[fenced]))
            times = dict(zip(numbers.tolist(), scope.fenced_at[fenced].tolist(), strict=True))
            for row, lane in np.argwhere(
                clocks[:, 1:] > barrier
            ).tolist():  # Its warp, up to their last syncwarp.
                other = int(numbers[row]) // WARP_SIZE * WARP_SIZE + lane
                times[other] = max(times.get(other, 0), int(clocks[row, 1 + lane]))
            for thread, time in times.items():
                insort(self._releases["thread", thread], (time, node))
            self._far_reaching |= {node, whole_block} if name == "grid" else set()
        scope.released[members], scope.fenced_at[members] = node, 0
        return node

    def _pooled(self, nodes: Indices) -> int:
        return self._graph.join(*nodes.tolist())

    def _joined(self, ones: Indices, others: Indices) -> list[int]:
        pairs = list(zip(ones.tolist(), others.tolist(), strict=True))
        joined = {pair: self._graph.join(*pair) for pair in dict.fromkeys(pairs)}
        return [joined[pair] for pair in pairs]
