"""A finding in a kernel, and its words."""

import linecache
from dataclasses import dataclass, field
from types import SimpleNamespace

from explainer.base.report import Finding
from explainer.simulator.checks.trace import Event
from explainer.simulator.checks.variables import ArrayValue, Frame, shown
from explainer.simulator.engine.events import Index
from explainer.simulator.engine.memory import Memory

VERBS = {"read": "reads", "write": "writes", "atomic": "atomically updates"}
SCOPES = {"warp": "within a warp", "block": "within a block", "grid": "across blocks"}
"""Of a race, the worst last."""
SHOWN_VARIABLES, SHOWN_FRAMES = 6, 5


class Side(Event):
    """One thread's part in a finding: its event, and its `stack` at that moment."""

    stack: tuple[Frame, ...] = ()
    lines_run = 0
    """The thread's clock, by which a replay finds the moment again."""
    written_as = ""
    """The element as the line names it, if that is not by the kernel's own name for the array."""
    remark = ""
    """What to say of the array by that name."""
    when = ""

    def is_at(self, memory: Memory, address: int) -> bool:
        """Return whether its element is the one at an address."""
        return memory.element(address)[2] == (self.index if isinstance(self.index, tuple) else (self.index,))

    @property
    def action(self) -> str:
        """What the thread does, in words."""
        element = f"{self.written_as} (in {self.array})" if self.written_as else self.element
        return (
            f"{self.who} {VERBS[self.kind]} {element}"
            if self.kind in VERBS
            else f"{self.who} is here{self.when}"
        )


@dataclass(frozen=True)
class Hazard(Finding):
    """A finding in a kernel, at its first occurrence. For a race, `other` is the earlier access."""

    line: int | None = None
    block: Index | None = None
    thread: Index | None = None
    array: str | None = None
    index: Index | None = None
    other: Side | None = None
    count: int = 1
    file: str | None = None
    stack: tuple[Frame, ...] = ()
    scope: str | None = None
    own: Side | None = field(default=None, repr=False)
    is_collision: bool = field(default=False, repr=False)
    """Whether threads store to one element in one instruction, so that no barrier could part them."""
    sentences: tuple[str, ...] = field(default=(), repr=False)

    def laid_out(self) -> str:
        return "\n".join(self.sentences) or self.message


def sentences_of(side: Side) -> list[str]:
    """Return a sentence for each frame, from the kernel's own line inward."""
    sentences = []
    for frame in side.stack:
        code = linecache.getline(frame.file, frame.line).split("  #")[0].strip()
        values = {name: value for name, value in frame.named(code) if not _has_an_array(value)}
        pairs = [f"{name} = {shown(value)}" for name, value in values.items()][:SHOWN_VARIABLES]
        place = f"line {frame.line} of {frame.function}" + (f" (`{code}`)" if code else "")
        using = f", with {', '.join(pairs)}" if pairs else ""
        sentences.append(
            f"{place}: {side.action}{using}" if frame is side.stack[-1] else f"{place}{using}, calls"
        )
    if len(sentences) > SHOWN_FRAMES:
        sentences[2:-2] = [f"{len(sentences) - 4} more functions, and they call"]
    return sentences


def _has_an_array(value: object) -> bool:
    parts = (
        vars(value).values() if isinstance(value, SimpleNamespace) else value if type(value) is tuple else ()
    )
    return isinstance(value, ArrayValue) or any(map(_has_an_array, parts))
