"""What a simulated kernel finds under the name `cuda`."""

import operator
from collections.abc import Callable
from sys import _getframe
from types import FrameType
from typing import Any, NoReturn

from explainer.base.report import InputError
from explainer.simulator.allocations import Allocator
from explainer.simulator.arrays import Array
from explainer.simulator.scheduler import Scheduler, Wait
from explainer.simulator.trace import WARP, Thread

FULL_MASK = 0xFFFFFFFF
ATOMICS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "and_": operator.and_,
    "or_": operator.or_,
    "xor": operator.xor,
    "max": max,
    "min": min,
    "nanmax": lambda old, value: value if old != old else max(old, value),
    "nanmin": lambda old, value: value if old != old else min(old, value),
    "exch": lambda old, value: value,
    "inc": lambda old, limit: 0 if old >= limit else old + 1,
    "dec": lambda old, limit: limit if old == 0 or old > limit else old - 1,
}
Group = dict[Thread, Wait]


class Namespace:
    """A module of the simulator. It refuses, by name, whatever it does not hold."""

    def __init__(self, name: str, /, **members: Any) -> None:
        vars(self).update(members, _name=name)

    def __getattr__(self, name: str) -> NoReturn:
        raise InputError(f"the simulator does not support {self._name}.{name}")


class Cuda(Namespace):
    """`numba.cuda`, for the kernels of one launch."""

    def __init__(self, scheduler: Scheduler, allocator: Allocator) -> None:
        atomics = {name: _atomic(name, combine) for name, combine in ATOMICS.items()}
        super().__init__(
            "cuda",
            threadIdx=scheduler.thread_index,
            blockIdx=scheduler.block_index,
            blockDim=scheduler.block_dim,
            gridDim=scheduler.grid_dim,
            warpsize=WARP,
            shared=Namespace("cuda.shared", array=allocator.shared),
            local=Namespace("cuda.local", array=allocator.local),
            const=Namespace("cuda.const", array_like=lambda array: array),
            atomic=Namespace("cuda.atomic", **atomics, cas=_cas, compare_and_swap=_compare_and_swap),
        )
        self._scheduler = scheduler

    @property
    def laneid(self) -> int:
        return self._scheduler.recorder.thread.number % WARP

    def lanemask_lt(self) -> int:
        return (1 << self.laneid) - 1

    def grid(self, ndim: int) -> Any:
        s = self._scheduler
        thread, block, size = s.thread_index, s.block_index, s.block_dim
        x, y, z = block.x * size.x + thread.x, block.y * size.y + thread.y, block.z * size.z + thread.z
        return _first_few(ndim, x, y, z)

    def gridsize(self, ndim: int) -> Any:
        grid, block = self._scheduler.grid_dim, self._scheduler.block_dim
        return _first_few(ndim, grid.x * block.x, grid.y * block.y, grid.z * block.z)

    def syncthreads(self) -> None:
        self._scheduler.wait(_getframe(1), "syncthreads", None, None, dict.fromkeys)

    def syncthreads_count(self, predicate: Any) -> Any:
        return self._vote(_getframe(1), "count", None, predicate, lambda votes: sum(votes.values()))

    def syncthreads_and(self, predicate: Any) -> Any:
        return self._vote(_getframe(1), "and", None, predicate, lambda votes: int(all(votes.values())))

    def syncthreads_or(self, predicate: Any) -> Any:
        return self._vote(_getframe(1), "or", None, predicate, lambda votes: int(any(votes.values())))

    def syncwarp(self, mask: int = FULL_MASK) -> None:
        frame = _getframe(1)
        self._scheduler.wait(frame, "syncwarp", self._checked(frame, mask), None, _order_lanes)

    def ballot_sync(self, mask: int, predicate: Any) -> Any:
        return self._vote(_getframe(1), "ballot", mask, predicate, lambda v: sum(v[n] << n % WARP for n in v))

    def all_sync(self, mask: int, predicate: Any) -> Any:
        return self._vote(_getframe(1), "all", mask, predicate, lambda votes: all(votes.values()))

    def any_sync(self, mask: int, predicate: Any) -> Any:
        return self._vote(_getframe(1), "any", mask, predicate, lambda votes: any(votes.values()))

    def eq_sync(self, mask: int, predicate: Any) -> Any:
        return self._vote(_getframe(1), "eq", mask, predicate, lambda votes: len(set(votes.values())) == 1)

    def shfl_sync(self, mask: int, value: Any, src_lane: int) -> Any:
        return self._shuffle(_getframe(1), "shfl", mask, value, int(src_lane) % WARP)

    def shfl_up_sync(self, mask: int, value: Any, delta: int) -> Any:
        return self._shuffle(_getframe(1), "shfl_up", mask, value, self.laneid - int(delta) % WARP)

    def shfl_down_sync(self, mask: int, value: Any, delta: int) -> Any:
        return self._shuffle(_getframe(1), "shfl_down", mask, value, self.laneid + int(delta) % WARP)

    def shfl_xor_sync(self, mask: int, value: Any, lane_mask: int) -> Any:
        return self._shuffle(_getframe(1), "shfl_xor", mask, value, self.laneid ^ int(lane_mask) % WARP)

    def popc(self, value: int) -> int:
        number = operator.index(value)
        return (number & (FULL_MASK if -(2**31) <= number < 0 else 2**64 - 1)).bit_count()

    def ffs(self, value: int) -> int:
        number = operator.index(value)
        return (number & -number).bit_length()

    def selp(self, predicate: Any, if_true: Any, if_false: Any) -> Any:
        return if_true if predicate else if_false

    def fma(self, a: Any, b: Any, c: Any) -> Any:
        return a * b + c

    def _checked(self, frame: FrameType, mask: int) -> int:
        mask = int(mask) & FULL_MASK
        if not mask >> self.laneid & 1:
            detail = f"its own lane, {self.laneid}, is not in the mask {mask:#010x}"
            self._scheduler.recorder.findings.add("divergent-barrier", self._scheduler.here(frame), detail)
        return mask

    def _vote(
        self,
        frame: FrameType,
        name: str,
        mask: int | None,
        vote: Any,
        tally: Callable[[dict[int, bool]], Any],
    ) -> Any:
        def combine(group: Group) -> dict[Thread, Any]:
            return dict.fromkeys(group, tally({thread.number: wait.value for thread, wait in group.items()}))

        mask = None if mask is None else self._checked(frame, mask)
        return self._scheduler.wait(frame, name, mask, bool(vote), combine)

    def _shuffle(self, frame: FrameType, name: str, mask: int, value: Any, source: int) -> Any:
        by_lane = self._scheduler.wait(frame, name, self._checked(frame, mask), value, _share_values)
        if 0 <= source < WARP and source not in by_lane:
            detail = f"it shuffles from lane {source}, which takes no part, so the value is undefined"
            self._scheduler.recorder.findings.add("uninitialized-read", self._scheduler.here(frame), detail)
        return by_lane.get(source, value)


def _first_few(ndim: int, *values: int) -> Any:
    if ndim not in (1, 2, 3):
        raise TypeError(f"a grid has 1, 2 or 3 dimensions, not {ndim}")
    return values[0] if ndim == 1 else values[:ndim]


def _share_values(group: Group) -> dict[Thread, Any]:
    by_lane = {thread.number % WARP: wait.value for thread, wait in group.items()}
    return dict.fromkeys(group, by_lane)


def _order_lanes(group: Group) -> dict[Thread, Any]:
    """Join the lanes' vector clocks: each now comes after all that the others have done or seen."""
    seen = [max(ticks) for ticks in zip(*(thread.seen for thread in group), strict=True)]
    for thread in group:
        seen[thread.number % WARP] = thread.tick = thread.tick + 1
        thread.seen = seen
    return dict.fromkeys(group)


def _atomic(name: str, combine: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def atomic(ary: Array, idx: Any = None, val: Any = None) -> Any:
        if val is None:
            raise TypeError(f"cuda.atomic.{name} takes three arguments: (array, index, value)")
        value = _operand(ary, val, name)
        return ary.update(idx, lambda old: combine(old, value), _getframe(1), reads=name != "exch")

    return atomic


def _cas(ary: Array, idx: Any, old: Any, val: Any, frame: FrameType | None = None) -> Any:
    expected = _operand(ary, old, "cas")
    return ary.update(idx, lambda found: val if found == expected else found, frame or _getframe(1), True)


def _compare_and_swap(ary: Array, old: Any, val: Any) -> Any:
    return _cas(ary, 0, old, val, _getframe(1))


def _operand(array: Array, value: Any, name: str) -> Any:
    if not isinstance(array, Array):
        raise TypeError(f"cuda.atomic.{name} takes an array and an index, not one of its elements")
    if name != "cas" and (array.dtype.itemsize < 4 or array.dtype.kind not in "iuf"):
        raise InputError(f"numba has no cuda.atomic.{name} for an array of {array.dtype}")
    return array.memory.narrow(value)
