"""Find two pieces of work that touch the same bytes in no fixed order, and work on memory that has gone."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from explainer.base.locations import Location
from explainer.simulator.checks.footprint import Spans, first_shared, merged, spans_of
from explainer.simulator.engine.memory import index_at
from explainer.simulator.findings import HOST_KINDS, NotChecked, SourceFinding, suppression
from explainer.simulator.host import sessions
from explainer.simulator.host.callers import caller
from explainer.simulator.host.regions import Region
from explainer.simulator.host.streams import Clock, Stream
from explainer.simulator.host.unseen import unseen_use
from explainer.simulator.labels import VERBS, Label, format_element, frames_at

BETWEEN_STREAMS = (
    "Call event.record(first_stream) after line {earlier} and event.wait(second_stream) before line {later}, "
    "or call synchronize() on the first stream."
)
WITH_THE_HOST = "Call {call} before line {later}."


@dataclass
class Use:
    """Bytes that queued work reads or writes."""

    operation: str
    location: Location
    stream: Stream
    tick: int
    kind: str
    spans: Spans
    has_raced_with: set[Location] = field(default_factory=set)


class Work:
    """A launch or a copy on a stream, or with no stream something that the host does itself.

    It is `awaited` if its call returns only when it is done. Used in a `with`, it reports its findings to the session.
    """

    def __init__(self, operation: str, stream: Stream | None, is_awaited: bool = False) -> None:
        self._operation, self._stream, self._is_awaited = operation, stream, is_awaited or stream is None
        self._tick = stream.enqueue() if stream else 0
        self._ignore = sessions.current().settings.ignore if sessions.OPEN else HOST_KINDS
        self.findings: list[SourceFinding] = []
        self.notes: dict[NotChecked, None] = {}

    def __enter__(self) -> "Work":
        return self

    def __exit__(self, *_: object) -> None:
        self.finish()
        sessions.report_from_host(self.findings, self.notes)

    @cached_property
    def location(self) -> Location:
        return caller()

    def finish(self) -> None:
        """Let the host go on, which it may do before the work is done."""
        if self._stream and self._is_awaited:
            self._stream.synchronize()

    def begin(self, region: Region, name: str) -> bool:
        """Check that a region is still there, and return whether it matters which of its bytes are used."""
        if region.life.ended_by and not self._is_suppressed("use-after-free", self.location):
            label = Label(frames_at(self.location), self._operation, f"uses {name}", array=name)
            summary = f"{self._operation} uses {name}, whose memory was freed by {region.life.ended_by}"
            self._add(
                SourceFinding("use-after-free", summary, (label,), ("Make the array again after that.",))
            )
        if "stream-race" in self._ignore:
            return False
        ended = Clock.barrier if region.kind == "device" else 0  # No later work can get ahead of these.
        region.pending[:] = [
            use for use in region.pending if use.tick > ended and not use.stream.has_finished(use.tick)
        ]
        if self._stream and self._stream.is_default:
            return region.kind != "device" and not self._is_awaited
        return bool(region.pending) or not self._is_awaited

    def touch(self, region: Region, kind: str, array: NDArray[Any], key: Any = ...) -> None:
        """Read or write all of a view, or what an index picks from it."""
        name = f"a {region.kind} array" if region.kind != "plain" else "a host array"
        if self.begin(region, name):
            self.use(region, kind, spans_of(array, key), array, name)

    def use(self, region: Region, kind: str, spans: Spans, array: NDArray[Any], name: str) -> None:
        """Check some bytes of an array against the work that may be using them, and then join that work."""
        for earlier in region.pending:
            if earlier.kind == kind != "write" or (
                self._stream and self._stream.follows(earlier.stream, earlier.tick)
            ):
                continue
            if (
                address := first_shared(spans, earlier.spans)
            ) is not None and self.location not in earlier.has_raced_with:
                earlier.has_raced_with.add(self.location)
                offset = address - array.ctypes.data
                self._report(earlier, kind, name, index_at(offset, array.shape, array.strides)[0])
        if self._stream and not self._is_awaited and len(spans):
            self._remember(region, Use(self._operation, self.location, self._stream, self._tick, kind, spans))
            if region.kind != "device" and (note := unseen_use(region, self.location)):
                self.notes[NotChecked(note, "unwatched-memory", location=self.location)] = None

    def _remember(self, region: Region, new: Use) -> None:
        """A line's earlier use is folded into this one, unless the program has a way to wait for that one alone."""
        since = max(Clock.recorded, 0 if new.stream.is_default else Clock.barrier)
        for old in region.pending:
            is_alike = old.stream is new.stream and (old.location, old.kind) == (new.location, new.kind)
            if is_alike and (old.tick > since or np.array_equal(old.spans, new.spans)):
                old.tick, old.spans = new.tick, merged(np.concatenate([old.spans, new.spans]))
                old.has_raced_with.clear()
                return
        region.pending.append(new)

    def _report(self, earlier: Use, kind: str, name: str, index: tuple[int, ...]) -> None:
        if self._is_suppressed("stream-race", self.location, earlier.location):
            return
        element = (
            f"element {format_element('', index)} of {name}" if " " in name else format_element(name, index)
        )

        def label(operation: str, kind: str, location: Location) -> Label:
            action = f"{VERBS[kind]} {element}"
            return Label(
                frames_at(location), operation, action, kind, name, index[0] if len(index) == 1 else index
            )

        lines = {"earlier": earlier.location.line, "later": self.location.line}
        if self._stream:
            summary = f"two streams use {element}, and nothing makes one wait for the other"
            note = BETWEEN_STREAMS.format(**lines)
        else:
            summary = f"the host {VERBS[kind]} {element} while {earlier.operation} may still be running"
            call = "cuda.synchronize()" if earlier.stream.is_default else "its stream's synchronize()"
            note = WITH_THE_HOST.format(call=call, **lines)
        labels = (
            label(self._operation, kind, self.location),
            label(earlier.operation, earlier.kind, earlier.location),
        )
        self._add(SourceFinding("stream-race", summary, labels, (note,)))

    def _add(self, finding: SourceFinding) -> None:
        # `a[i] += 1` against `a[i] += 1` is one race, and not three.
        if all(known.identity != finding.identity for known in self.findings):
            self.findings.append(finding)

    def _is_suppressed(self, kind: str, *locations: Location) -> bool:
        if note := suppression(kind, locations):
            self.notes[note] = None
        return note is not None or kind in self._ignore
