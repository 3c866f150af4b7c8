"""Copies to, from and within the device. Each is work on a stream, and carries along which bytes were never written."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from explainer.simulator.buffers import Buffer
from explainer.simulator.findings import NotChecked
from explainer.simulator.host.callers import caller
from explainer.simulator.host.runtime import current
from explainer.simulator.host.streams import handle_of
from explainer.simulator.host.work import Work

COPY = "a copy"


def within_device(source: Buffer, target: Buffer, stream: Any, is_awaited: bool = False) -> None:
    """Copy, with broadcasting and conversion."""
    with current().work(COPY, handle_of(stream), is_awaited) as work:
        _move(work, source, target)


def to_device(source: NDArray[Any], target: Buffer, stream: Any) -> None:
    """The host waits if there is no stream. With a stream, it waits only until a pageable array has been read."""
    runtime, values = current(), np.asarray(source)
    with runtime.work(COPY, handle_of(stream), is_awaited=not stream) as work:
        region = runtime.device.find_region(source)
        _move(work, region.buffer(values) if region else values, target)


def to_host(source: Buffer, target: NDArray[Any], stream: Any) -> None:
    """The host waits if there is no stream. With a stream, it waits only for pageable memory, as CUDA usually does."""
    runtime, values = current(), np.asarray(target)
    with runtime.cuda_call() as device:
        region = device.find_region(target)
        is_pageable = region is None or region.kind == "pageable"
        if stream and is_pageable:
            device.add_pageable_copy(caller(), values)
        is_awaited = not stream or is_pageable
        with runtime.work(COPY, handle_of(stream), is_awaited, is_promised=not stream) as work:
            flags = _written_flags(source)
            if not flags.all():
                region = device.region_of(target)
                # A struct's padding need never be written, so an element counts only if none of it was.
                if count := np.count_nonzero(~flags.any(axis=-1)):
                    some = f"{count:,} of the {values.size:,} elements"
                    text = f"{some} that {work.location.with_code()} copies to the host, which were never written"
                    device.not_checked[NotChecked(text, "unwritten-copy", location=work.location)] = None
            _move(work, source, region.buffer(values) if region else values)


def _written_flags(buffer: Buffer) -> NDArray[np.uint8]:
    if buffer.region:
        buffer.region.notice_writes(buffer.values)
    return buffer.written_bytes()


def _move(work: Work, source: Buffer | NDArray[Any], target: Buffer | NDArray[Any]) -> None:
    for side, kind in ((source, "read"), (target, "write")):
        if isinstance(side, Buffer) and side.region:
            work.touch(side.region, kind, side.values)
    flags = _written_flags(source) if isinstance(source, Buffer) else np.ones(1, np.uint8)
    read, written = (side.values if isinstance(side, Buffer) else side for side in (source, target))
    if read.dtype.names and read.dtype == written.dtype:  # A struct's padding is copied too.
        read, written = read.view(f"V{read.itemsize}"), written.view(f"V{read.itemsize}")
    written[...] = read
    if isinstance(target, Buffer):
        target.written_bytes()[...] = flags if read.dtype == written.dtype else flags.all(-1, keepdims=True)
        region = target.region
        if region and (region.poison_unit or region.kind != "device") and not flags.all():
            region.poison_unwritten(target.values)
