"""Decides whether fences and atomics order two accesses, by PTX's memory model. The race check asks this.

A fence followed by an atomic *releases* everything that came before the fence. An atomic on the same address whose
result is used *observes* that release, and a fence after it *acquires* the release. At a barrier, threads share what
they have released, observed and acquired. `threadfence_block` does all this only within its own block.

Each release is a node of a graph, and its parents are the releases that its thread had acquired. One access is ordered
before another if a release that covers it can be reached from what the second thread has acquired.
"""

from bisect import bisect_right, insort
from collections import defaultdict, deque
from collections.abc import Collection
from typing import Any

import numpy as np

from explainer.simulator.engine.events import Access, Grid, Indices, Threads
from explainer.simulator.frontend.ir import WARP_SIZE

MAX_CACHED_SEARCHES = 64
ADDRESS_BITS = 36
NO_CELL = -1  # A *cell* is the number given to an address that atomics use.


class ReleaseGraph:
    """Node 0 means no release. Those published at one cell form a chain, in which a node reaches all earlier ones."""

    def __init__(self) -> None:
        self._parents: list[tuple[int, ...]] = [()]
        self.chain_ends: dict[int, int] = defaultdict(int)  # The latest node in each cell's chain.
        self._cell_of: dict[int, int] = {}  # The cell of each node that is in a chain.
        self._published: dict[int, dict[int, int]] = defaultdict(dict)
        """For each release and cell, the first node of the cell's chain that is known to reach the release."""
        self._searches: dict[int, tuple[set[int], dict[int, int], deque[int]]] = {}

    def add(self, *parents: int) -> int:
        """Return a new node with these parents."""
        self._parents.append(tuple(filter(None, parents)))
        return len(self._parents) - 1

    def join(self, nodes: Collection[int]) -> int:
        """Return a node that reaches exactly what these nodes reach."""
        distinct = set(filter(None, nodes))
        return self.add(*distinct) if len(distinct) > 1 else max(distinct, default=0)

    def join_pairs(self, firsts: Indices, seconds: Indices) -> list[int]:
        """Join two arrays of nodes element by element. Equal pairs share a node."""
        pairs = list(zip(firsts.tolist(), seconds.tolist(), strict=True))
        joined = {pair: self.join(pair) for pair in dict.fromkeys(pairs)}
        return [joined[pair] for pair in pairs]

    def publish(self, release: int, cell: int) -> int:
        """Add a release to a cell's chain, and return the chain's new end."""
        node = self.chain_ends[cell] = self.add(release, self.chain_ends[cell])
        self._cell_of[node] = cell
        for reached in (release, *self._parents[release]):
            self._published[reached].setdefault(cell, node)
        return node

    def reaches(self, start: int, targets: Collection[int]) -> bool:
        """Return whether any target can be reached. This resumes the previous breadth-first search from `start`."""
        if not start or not targets:
            return False
        visited, latest, queue = self._searches.pop(start, (set(), {}, deque([start])))
        self._searches[start] = visited, latest, queue
        if len(self._searches) > MAX_CACHED_SEARCHES:
            del self._searches[next(iter(self._searches))]
        # There is no need to walk down a chain: reaching its `earliest` node, or any later one, reaches a target.
        earliest: dict[int, int] = {}
        for target in targets:
            for cell, node in self._published.get(target, {}).items():
                earliest[cell] = min(node, earliest.get(cell, node))
        is_found = not visited.isdisjoint(targets)
        is_found = is_found or any(latest.get(cell, 0) >= node for cell, node in earliest.items())
        while queue and not is_found:
            if (node := queue.popleft()) not in visited:
                visited.add(node)
                queue += self._parents[node]
                cell = self._cell_of.get(node, NO_CELL)
                latest[cell] = max(node, latest.get(cell, 0))
                is_found = node in targets or (cell in earliest and node >= earliest[cell])
        return is_found


class FenceScope:
    """The state of each thread of a batch for one scope of fence, "grid" or "block"."""

    def __init__(self, name: str, clocks: Any) -> None:
        self.name = name
        self.observed, self.released = np.zeros((2, len(clocks)), np.int64)
        # The cell at which the thread observed `observed`, and the cell at which it last published `released`.
        self.observed_cell, self.published_cell = np.full((2, len(clocks)), NO_CELL)
        # A release becomes a node only when it is needed. Until then, these describe the thread at its last fence.
        self.fence_time, self.acquired_at_fence = np.zeros((2, len(clocks)), np.int64)
        self.clocks_at_fence = np.zeros_like(clocks)


class Fences:
    """Follows the fences and atomics of a launch. Times and clocks are those of the race check."""

    def __init__(self, grid: Grid, has_block_fences: bool) -> None:
        self._block_shift = grid.shift
        self._scope_names = ("grid", "block") if has_block_fences else ("grid",)
        self._graph = ReleaseGraph()
        self._grid_releases: set[int] = set()
        self._releases: dict[tuple[str, int], list[tuple[int, int]]] = defaultdict(list)
        """For each ("thread", number) and ("block", number): sorted times, each with the release of all before it."""
        self._cells: dict[Any, int] = {}
        self._known_to_reach: dict[tuple[int, int], int] = {}  # A node, for a thread's number and a time.
        self._block_seen_time: dict[tuple[int, int], int] = {}  # When a block last observed a cell.

    def start(self, threads: Threads, clocks: Any) -> None:
        """Begin a batch. A thread's clock has the time of its last barrier, and of its last syncwarp with each lane."""
        self._threads, self._clocks = threads, clocks
        self._blocks = threads.numbers >> self._block_shift
        self._scopes = [FenceScope(name, clocks) for name in self._scope_names]
        self._acquired, self._seen_cell, self._seen_time = np.zeros((3, len(clocks)), np.int64)
        self._needs_sharing, self.has_observed = np.zeros((2, len(clocks)), bool)

    def fence(self, name: str, active: Indices, now: int) -> None:
        """Make threads acquire what they have observed, and prepare a release for their next atomic."""
        scopes = [scope for scope in self._scopes if name in ("grid", scope.name)]
        for scope in scopes:
            threads = active[scope.observed[active] != 0]
            self._acquired[threads] = self._graph.join_pairs(self._acquired[threads], scope.observed[threads])
            scope.observed[threads], scope.observed_cell[threads] = 0, NO_CELL
        for scope in scopes:
            scope.fence_time[active], scope.published_cell[active] = now, NO_CELL
            scope.acquired_at_fence[active] = self._acquired[active]
            scope.clocks_at_fence[active] = self._clocks[active]
        self._needs_sharing[active] = True

    def atomic(self, access: Access, now: int) -> None:
        """Make threads publish their releases at the cells that they update, and observe what is already there."""
        active, ranks, is_used = access.active, self._threads.ranks, access.point.site.is_used
        for scope in self._scopes:
            has_release = (scope.released[active] | scope.fence_time[active]) != 0
            if not (is_used or has_release.any()):
                continue
            keys, key_numbers = np.unique(self._keys(scope.name, access), return_inverse=True)
            memory = scope.name, access.point.memory.allocation
            distinct = [self._cells.setdefault((memory, key), len(self._cells)) for key in keys.tolist()]
            cells = np.array(distinct)[key_numbers]
            nodes = np.array([self._graph.chain_ends[cell] for cell in distinct])[key_numbers]
            order = np.lexsort((active if ranks is None else ranks[active], key_numbers))
            must_publish = has_release & (scope.published_cell[active] != cells)
            for position in order[must_publish[order]].tolist():
                release = self._release(scope, active[position : position + 1])
                nodes[position] = self._graph.publish(release, int(cells[position]))
            scope.published_cell[active] = cells
            if not is_used:
                continue
            # A thread observes what was published up to its own atomic: a running maximum of nodes, for each cell.
            nodes[order] = np.maximum.accumulate(key_numbers[order] << 32 | nodes[order]) & 0xFFFFFFFF
            must_join = (scope.observed_cell[active] != cells) & (scope.observed[active] != 0)
            nodes[must_join] = self._graph.join_pairs(scope.observed[active[must_join]], nodes[must_join])
            scope.observed[active], scope.observed_cell[active] = nodes, np.where(must_join, NO_CELL, cells)
            if scope.name == "grid":
                self._seen_cell[active], self._seen_time[active] = cells, now
                self._needs_sharing[active] = self.has_observed[active] = True

    def synchronize(self, active: Indices, groups: Indices) -> None:
        """Make the threads of each group share what they have released, observed and acquired."""
        if not self._needs_sharing[active].any():
            return
        chosen = np.flatnonzero(np.isin(groups, groups[self._needs_sharing[active]]))
        chosen = chosen[groups[chosen].argsort(kind="stable")]
        for members in np.split(active[chosen], np.flatnonzero(np.diff(groups[chosen])) + 1):
            self._acquired[members] = self._graph.join(self._acquired[members].tolist())
            for scope in self._scopes:
                scope.observed[members] = self._graph.join(scope.observed[members].tolist())
                self._release(scope, members)
                scope.observed_cell[members] = scope.published_cell[members] = NO_CELL
            block, observers = int(self._blocks[members[0]]), members[self._seen_time[members] > 0]
            times, cells = self._seen_time[observers].tolist(), self._seen_cell[observers].tolist()
            for time, cell in sorted(zip(times, cells, strict=True)):
                self._block_seen_time[block, cell] = time
            self.has_observed[members] = self.has_observed[members].any()
            self._needs_sharing[members] = len(members) <= WARP_SIZE  # A warp's block does not have it yet.

    def orders(self, earlier: int, time: int, thread: int) -> bool:
        """Return whether what thread number `earlier` did at `time` is ordered before what `thread` does now."""
        acquired = int(self._acquired[thread])
        if not acquired or not (targets := self._covering(earlier, time)):
            return False
        # A node that is known to reach the access is often much nearer, as it is along a chain of signals.
        if shortcut := self._known_to_reach.get((earlier, time)):
            targets.add(shortcut)
        if is_ordered := self._graph.reaches(acquired, targets):
            self._known_to_reach[earlier, time] = acquired
        return is_ordered

    def has_seen(self, access: Access, position: int, time: int) -> bool:
        """Return whether a thread of an access has observed the atomics that were made on its address up to `time`."""
        thread, key = access.active[position], int(self._keys("grid", access, position))
        cell = self._cells.get((("grid", access.point.memory.allocation), key), NO_CELL)
        own_time = self._seen_time[thread] if self._seen_cell[thread] == cell else 0
        return time <= max(own_time, self._block_seen_time.get((self._blocks[thread], cell), 0))

    def what_is_missing(self, earlier: int, time: int, thread: int) -> str:
        """Return why `orders` is false: no "release", "acquire" or "signal", too small a "scope", or "" for no clue."""
        releases = self._covering(earlier, time)
        if not releases:
            return "release" if self.has_observed[thread] else ""
        if earlier >> self._block_shift != self._blocks[thread] and self._grid_releases.isdisjoint(releases):
            return "scope"
        observed = (int(scope.observed[thread]) for scope in self._scopes)
        return "acquire" if any(self._graph.reaches(node, releases) for node in observed) else "signal"

    def _covering(self, number: int, time: int) -> set[int]:
        """Return the releases that cover what the thread with this number did at `time`."""
        nodes = set()
        for key in (("thread", number), ("block", number >> self._block_shift)):
            releases = self._releases.get(key, [])
            nodes |= {node for _, node in releases[bisect_right(releases, (time + 1, 0)) :]}
        return nodes

    def _keys(self, scope_name: str, access: Access, positions: Any = slice(None)) -> Any:
        """Return a key for each address. In shared memory and in block scope, each block has keys of its own."""
        if scope_name == "grid" and access.point.memory.space == "global":
            return access.addresses[positions]
        return self._blocks[access.active[positions]] << ADDRESS_BITS | access.addresses[positions]

    def _release(self, scope: FenceScope, members: Indices) -> int:
        """Make one node for all that some threads of a block have released. Give it to each of them, and return it."""
        node = self._graph.join(scope.released[members].tolist())
        fenced = members[scope.fence_time[members] != 0]
        if len(fenced):
            numbers, clocks = self._threads.numbers[fenced], scope.clocks_at_fence[fenced]
            # A fence covers the whole block's accesses up to the last barrier before it.
            barrier, block_node = int(clocks[:, 0].max()), 0
            if barrier:
                releases = self._releases["block", int(self._blocks[fenced[0]])]
                position = bisect_right(releases, (barrier, 0))
                if position == len(releases) or releases[position][0] != barrier:
                    releases.insert(position, (barrier, self._graph.add()))
                block_node = releases[position][1]
            acquired = self._graph.join(scope.acquired_at_fence[fenced].tolist())
            node = self._graph.add(node, block_node, acquired)
            # It also covers the thread's own accesses, and each other lane's up to their last syncwarp together.
            times = dict(zip(numbers.tolist(), scope.fence_time[fenced].tolist(), strict=True))
            for row, lane in np.argwhere(clocks[:, 1:] > barrier).tolist():
                other = int(numbers[row]) // WARP_SIZE * WARP_SIZE + lane
                times[other] = max(times.get(other, 0), int(clocks[row, 1 + lane]))
            for number, time in times.items():
                insort(self._releases["thread", number], (time, node))
            if scope.name == "grid":
                self._grid_releases |= {node, block_node}
        scope.released[members], scope.fence_time[members] = node, 0
        return node
