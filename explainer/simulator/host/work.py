"""Check one launch, copy or access by the host against the queued work that may overlap with it."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from explainer.base.locations import Location
from explainer.simulator.checks.footprint import Spans, first_shared, merged, spans_of
from explainer.simulator.host import stream_races
from explainer.simulator.host.callers import caller
from explainer.simulator.host.device_state import DeviceState
from explainer.simulator.host.pending import ArrayOutline, PendingUses, Use
from explainer.simulator.host.regions import Region


class Work:
    """One operation. It is queued on the stream with some `handle`, or with None it is finished when its call returns.

    Call `begin` for each allocation before the operation runs, `use` for the bytes that it touches, and then `end`.
    """

    def __init__(
        self, device: DeviceState, ignore: Collection[str], operation: str, handle: int | None
    ) -> None:
        self._device, self._ignore, self._operation = device, ignore, operation
        self._stream, self._moment = None, {}
        if handle is not None:
            self._moment = device.timeline.enqueue(handle)
            self._stream = device.timeline.state(handle)
            device.run_callbacks_before(self._moment)
        self._to_hold_back: dict[Region, list[Spans]] = {}

    @cached_property
    def location(self) -> Location:
        return caller()

    def touch(self, region: Region, kind: str, array: NDArray[Any], key: Any = ...) -> None:
        """Check that all of a view, or what an index picks from it, is about to be read or written."""
        name = f"a {region.kind} array"
        if self.begin(region, array, name):
            self.use(region, kind, spans_of(array, key) - region.start, array, name)

    def begin(self, region: Region, array: NDArray[Any], name: str) -> bool:
        """Prepare a view of an allocation for this work. Return whether it matters which of its bytes are used."""
        if region.lifetime.ended_by and "use-after-free" not in self._ignore:
            freed_by = region.lifetime.ended_by
            self._device.report(stream_races.use_after_free(self._operation, self.location, name, freed_by))
        whole = region.mapping_of or region
        pending = self._device.pending.get(whole)
        if pending and region.kind == "device":
            is_settled = self._device.timeline.comes_before_all_later_work
            pending.uses = [use for use in pending.uses if not is_settled(use.stream, use.number)]
        elif pending and self._stream and array.size:
            self._reveal(whole, pending, array)
        return "stream-race" not in self._ignore and (
            bool(pending and pending.uses) or self._stays_pending(region)
        )

    def _reveal(self, region: Region, pending: PendingUses, array: NDArray[Any]) -> None:
        """Queued work sees the results of earlier queued work, which the host cannot see yet."""
        if (host := region.host_bytes()) is None:
            return
        revealed = self._to_hold_back.setdefault(region, [])
        if revealed:  # An earlier argument may overlap with this one.
            pending.hold_back(merged(np.concatenate(revealed)), host)
        low, high = (bound - region.start for bound in byte_bounds(array))
        revealed.append(pending.held_back(low, high))
        self._device.check_unchanged(pending, revealed[-1], host)
        pending.reveal(merged(np.concatenate(revealed)), host)

    def _stays_pending(self, region: Region) -> bool:
        """Return whether anything that comes later could overlap with this work's use of a region."""
        # CUDA copies pageable memory before the call returns.
        if self._stream is None or region.kind == "pageable":
            return False
        is_settled = self._device.timeline.comes_before_all_later_work(self._stream, self._stream.queued)
        return region.kind != "device" or not is_settled

    def use(
        self,
        region: Region,
        kind: str,
        spans: Spans,
        array: NDArray[Any],
        name: str,
        bytes_before: NDArray[np.uint8] | None = None,
    ) -> None:
        """Check and record some used bytes. If the work has already written them, give their `bytes_before`."""
        whole = region.mapping_of or region
        outline = ArrayOutline(name, array.ctypes.data - region.start, array.shape, array.strides)
        pending = self._device.pending.get(whole)
        for earlier in pending.near(spans) if pending else ():
            self._check_against(earlier, kind, spans, outline)
        if not self._stream or not self._stays_pending(region) or not len(spans):
            return
        host = whole.host_bytes()
        if pending is None:
            pending = self._device.pending[whole] = PendingUses(0 if host is None else len(host))
        if host is not None:
            pending.remember(spans, host if bytes_before is None else bytes_before)
            if kind != "read":
                self._to_hold_back.setdefault(whole, []).append(spans)
        pending.add(
            Use(self._operation, self.location, kind, spans, {outline}, self._stream, self._stream.queued)
        )

    def _check_against(self, earlier: Use, kind: str, spans: Spans, array: ArrayOutline) -> None:
        is_harmless = earlier.kind == kind != "write"  # Two reads, or two atomics.
        if is_harmless or earlier.number <= self._moment.get(earlier.stream, 0):
            return
        offset = first_shared(spans, earlier.spans)
        if offset is not None and self.location not in earlier.has_raced_with:
            earlier.has_raced_with.add(self.location)
            earlier.is_reported = True
            self._device.report(
                stream_races.race(self._operation, kind, self.location, array, offset, earlier)
            )

    def end(self) -> None:
        """Hide what this work wrote to host memory, until the host waits for it."""
        for region, spans in self._to_hold_back.items():
            if (host := region.host_bytes()) is not None:
                self._device.pending[region].hold_back(merged(np.concatenate(spans)), host)
