"""Find two pieces of work that touch the same bytes in no fixed order, and work on memory that has gone."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from explainer.simulator.checks.collector import HOST_KINDS, waiver
from explainer.simulator.checks.footprint import Spans, first_shared, merged, spans_of
from explainer.simulator.checks.variables import Frame
from explainer.simulator.engine.memory import index_at
from explainer.simulator.findings import VERBS, Hazard, Side
from explainer.simulator.host import sessions
from explainer.simulator.host.callers import Caller, caller
from explainer.simulator.host.regions import Region
from explainer.simulator.host.streams import Clock, Stream
from explainer.simulator.host.unseen import unseen_use

BETWEEN_STREAMS = (
    "they are on different streams, and nothing orders them. Call event.record(that stream) after line {earlier} and "
    "event.wait(this stream) before line {later}, or synchronize() that stream"
)
WITH_THE_HOST = "that may still be running. Call {call} before line {later}"


@dataclass
class Use:
    """Bytes that queued work reads or writes."""

    doer: str
    place: Caller
    stream: Stream
    tick: int
    kind: str
    spans: Spans
    has_raced_with: set[Caller] = field(default_factory=set)


class Work:
    """A launch or a copy on a stream, or with no stream something that the host does itself.

    It is `awaited` if its call returns only when it is done. Used in a `with`, it tells the session what it found.
    """

    def __init__(self, doer: str, stream: Stream | None, is_awaited: bool = False) -> None:
        self._doer, self._stream, self._is_awaited = doer, stream, is_awaited or stream is None
        self._tick = stream.enqueue() if stream else 0
        self._ignore = sessions.current().settings.ignore if sessions.OPEN else HOST_KINDS
        self.findings: list[Hazard] = []
        self.notes: dict[str, None] = {}

    def __enter__(self) -> "Work":
        return self

    def __exit__(self, *_: object) -> None:
        self.finish()
        sessions.tell(self.findings, self.notes)

    @cached_property
    def place(self) -> Caller:
        return caller()

    def finish(self) -> None:
        """Let the host go on, which it may do before the work is done."""
        if self._stream and self._is_awaited:
            self._stream.synchronize()

    def begin(self, region: Region, name: str) -> bool:
        """Check that a region is still there, and return whether it matters which of its bytes are used."""
        if region.life.ended_by and not self._is_waived("use-after-free", self.place):
            ending = f"{self._doer} uses {name}, whose memory went with {region.life.ended_by}. Make the array anew"
            self._add("use-after-free", name, [f"{self.place}: {ending}"])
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
            ) is not None and self.place not in earlier.has_raced_with:
                earlier.has_raced_with.add(self.place)
                offset = address - array.ctypes.data
                self._report(earlier, kind, name, index_at(offset, array.shape, array.strides)[0])
        if self._stream and not self._is_awaited and len(spans):
            self._remember(region, Use(self._doer, self.place, self._stream, self._tick, kind, spans))
            if region.kind != "device" and (note := unseen_use(region, self.place)):
                self.notes[note] = None

    def _remember(self, region: Region, new: Use) -> None:
        """A line's earlier use is folded into this one, unless the program has a way to wait for that one alone."""
        since = max(Clock.recorded, 0 if new.stream.is_default else Clock.barrier)
        for old in region.pending:
            is_alike = old.stream is new.stream and (old.place, old.kind) == (new.place, new.kind)
            if is_alike and (old.tick > since or np.array_equal(old.spans, new.spans)):
                old.tick, old.spans = new.tick, merged(np.concatenate([old.spans, new.spans]))
                old.has_raced_with.clear()
                return
        region.pending.append(new)

    def _report(self, earlier: Use, kind: str, name: str, index: tuple[int, ...]) -> None:
        if self._is_waived("stream-race", self.place, earlier.place):
            return
        shown = ", ".join(map(str, index))
        element = f"element [{shown}] of {name}" if " " in name else f"{name}[{shown}]"
        call = "cuda.synchronize()" if earlier.stream.is_default else "its stream's synchronize()"
        cure = BETWEEN_STREAMS if self._stream else WITH_THE_HOST
        sentences = [
            f"{self.place}: {self._doer} {VERBS[kind]} {element}; and",
            f"{earlier.place}: {earlier.doer} {VERBS[earlier.kind]} it:",
            cure.format(earlier=earlier.place.line, later=self.place.line, call=call),
        ]
        file, function, line = earlier.place
        other = Side(earlier.kind, None, None, line, name, None, None, "global", function, file)  # type: ignore[arg-type]
        other.stack = (Frame(*earlier.place),)
        self._add("stream-race", name, sentences, other, index[0] if len(index) == 1 else index)

    def _add(
        self, kind: str, name: str, sentences: list[str], other: Side | None = None, index: Any = None
    ) -> None:
        hazard = Hazard(
            kind, " ".join(sentences), self.place.line, array=name, index=index, other=other, file=self.place.file,
            stack=(Frame(*self.place),), sentences=tuple(sentences),
        )  # fmt: skip
        # `a[i] += 1` against `a[i] += 1` is one race, and not three.
        if not any(
            (each.kind, each.array, each.other and each.other.stack) == (kind, name, other and other.stack)
            for each in self.findings
        ):
            self.findings.append(hazard)

    def _is_waived(self, kind: str, *places: Caller) -> bool:
        if note := waiver(kind, places):
            self.notes[note] = None
        return bool(note) or kind in self._ignore
