"""Copies to, from and within the device. Each has its place in a stream, and carries what was never written."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from explainer.simulator.buffers import Buffer
from explainer.simulator.findings import NotChecked
from explainer.simulator.host.order import Work
from explainer.simulator.host.regions import host_region, region_of
from explainer.simulator.host.streams import stream_of


def within_device(source: Buffer, target: Buffer, stream: Any, is_awaited: bool = False) -> None:
    """Copy, with broadcasting and conversion."""
    with Work("a copy", stream_of(stream), is_awaited) as work:
        _move(work, source, target)


def to_device(source: NDArray[Any], target: Buffer, stream: Any) -> None:
    """The host waits if there is no stream. From an ordinary array it waits only until that has been read."""
    region, values = region_of(source), np.asarray(source)
    with Work("a copy", stream_of(stream), is_awaited=not stream) as work:
        _move(work, region.buffer(values) if region else values, target)


def to_host(source: Buffer, target: NDArray[Any], stream: Any) -> None:
    """The host waits unless there is a stream, and the target is pinned."""
    region, values = region_of(target), np.asarray(target)
    with Work("a copy", stream_of(stream), not stream or not region or region.kind == "plain") as work:
        flags = _flags(source)
        if not flags.all():
            region = host_region(target)
            # A struct's padding need never be written, so an element counts only if none of it was.
            if count := np.count_nonzero(~flags.any(axis=-1)):
                some = f"{count:,} of the {values.size:,} elements"
                text = f"{some} that {work.location.with_code()} copies to the host, which were never written"
                work.notes[NotChecked(text, "unwritten-copy", location=work.location)] = None
        _move(work, source, region.buffer(values) if region else values)


def _flags(buffer: Buffer) -> NDArray[np.uint8]:
    if buffer.region:
        buffer.region.notice_writes(buffer.values)
    return buffer.written_bytes()


def _move(work: Work, source: Buffer | NDArray[Any], target: Buffer | NDArray[Any]) -> None:
    read, written = (side.values if isinstance(side, Buffer) else side for side in (source, target))
    for side, kind in ((source, "read"), (target, "write")):
        if isinstance(side, Buffer) and side.region and side.region.kind != "plain":
            work.touch(side.region, kind, side.values)
    flags = _flags(source) if isinstance(source, Buffer) else np.ones(1, np.uint8)
    if read.dtype.names and read.dtype == written.dtype:  # Padding is copied too.
        read, written = read.view(f"V{read.itemsize}"), written.view(f"V{read.itemsize}")
    written[...] = read
    if isinstance(target, Buffer):
        target.written_bytes()[...] = flags if read.dtype == written.dtype else flags.all(-1, keepdims=True)
        if target.region and (target.region.unit or target.region.kind != "device") and not flags.all():
            target.region.poison_unwritten(target.values)
