"""Find races from the accesses themselves, whatever order the threads happened to run in.

Two accesses to one address race if they are by different threads, not both reads, not both atomic, and nothing
orders them. A barrier orders a block's threads, and a syncwarp orders its lanes. Nothing orders two blocks.
"""

from collections import defaultdict
from collections.abc import Iterator

from explainer.simulator.findings import Findings
from explainer.simulator.trace import WARP, Access, Thread

CONFLICTS = {"read": ("write", "atomic"), "write": ("read", "write", "atomic"), "atomic": ("read", "write")}


class Shadow:
    """What has been done to each address of one memory space."""

    def __init__(self, findings: Findings, spans_blocks: bool) -> None:
        self._findings, self._spans_blocks = findings, spans_blocks
        self._changed: set[int] = set()
        # Since the block's last barrier: each thread's latest access, by kind and address.
        self._recent: dict[str, dict[int, dict[int, Access]]] = {
            kind: defaultdict(dict) for kind in CONFLICTS
        }
        self._recent_reads = self._recent["read"]
        # Before it: the first access, and the first write of another value. Blocks run one after another,
        # so if any other block has touched an address, these are its accesses.
        self._earlier: dict[str, dict[int, list[Access]]] = {kind: {} for kind in CONFLICTS}

    def read(self, address: int, access: Access) -> None:
        """Check and record a read."""
        if address in self._changed:
            self._check("read", address, access)
        self._recent_reads[address][access[1].number] = access

    def change(self, kind: str, address: int, access: Access) -> None:
        """Check and record a write or an atomic."""
        if address in self._changed or address in self._recent_reads or address in self._earlier["read"]:
            self._check(kind, address, access)
        self._changed.add(address)
        by_thread, number = self._recent[kind][address], access[1].number
        if kind == "write" and number in by_thread and by_thread[number][4] != access[4]:
            by_thread[~number] = by_thread[number]  # Proof that this thread wrote two values.
        by_thread[number] = access

    def barrier(self) -> None:
        """Order everything so far before what this block does next."""
        for kind, recent in self._recent.items():
            if self._spans_blocks:
                earlier = self._earlier[kind]
                for address, by_thread in recent.items():
                    if address not in earlier:
                        earlier[address] = [next(iter(by_thread.values()))]
                    if kind == "write" and len(firsts := earlier[address]) == 1:
                        firsts += [other for other in by_thread.values() if other[4] != firsts[0][4]][:1]
            recent.clear()
        if not self._spans_blocks:
            self._changed.clear()

    def _check(self, kind: str, address: int, access: Access) -> None:
        for other_kind in CONFLICTS[kind]:
            if address not in self._recent[other_kind] and address not in self._earlier[other_kind]:
                continue
            for other in self._unordered(other_kind, address, access[1]):
                if other[1].block != access[1].block:
                    detail = "blocks run in any order, and no barrier spans them"
                else:
                    detail = "no barrier stands between the two"
                if kind == other_kind and _same_value(other[4], access[4]):
                    self._findings.add("same-value-race", access, f"both store {access[4]}; {detail}", other)
                else:
                    self._findings.add("race", access, detail, other)

    def _unordered(self, kind: str, address: int, thread: Thread) -> Iterator[Access]:
        """Yield enough of the accesses that nothing orders before `thread` to tell every kind of race."""
        for other in self._earlier[kind].get(address, ()):
            if other[1].block != thread.block:
                yield other
        by_thread = self._recent[kind].get(address, {})
        for other in by_thread.values():
            if not _is_ordered(other, thread):
                yield other
                overwritten = by_thread.get(~other[1].number)
                if overwritten and not _is_ordered(overwritten, thread):
                    yield overwritten
                return


def _is_ordered(access: Access, thread: Thread) -> bool:
    number, tick = access[1].number, access[2]
    return number == thread.number or (
        number // WARP == thread.number // WARP and thread.seen[number % WARP] > tick
    )


def _same_value(first: object, second: object) -> bool:
    return first == second or (first != first and second != second)
