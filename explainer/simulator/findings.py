"""What the simulator reports, as data: a mistake in the source, or something that it did not check."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

from explainer.base.locations import Location
from explainer.base.report import Finding
from explainer.simulator import rendering
from explainer.simulator.diffs import WHAT_WAS_TESTED, Fix, LazySuggestion, Suggestion
from explainer.simulator.engine.events import Index
from explainer.simulator.excerpts import diff_excerpt, excerpt
from explainer.simulator.labels import Frame, Label

KERNEL_KINDS = (
    "out-of-bounds",
    "negative-index",
    "uninitialized-read",
    "race",
    "same-value-race",
    "divergent-barrier",
    "misaligned",
    "invalid-launch",
    "step-limit",
)
HOST_KINDS = ("stream-race", "use-after-free")
"""Only the simulated runtime looks for these."""
ALWAYS_REPORTED = ("step-limit", "kernel-error")
"""These cannot be suppressed, because the launch's output means nothing after one."""
SCOPES = ("warp", "block", "grid")
"""How far apart the threads of a race are, from the nearest to the furthest."""
SUPPRESSING_COMMENT = re.compile(r"#\s*explainer:\s*ignore\[([^]]*)]")


@dataclass(frozen=True)
class SourceFinding(Finding):
    """A mistake in a kernel or in host code, as it first occurred.

    The first label is where it happened. For a race, the second label is the earlier access. `message` is the
    summary followed by the labelled source and the notes, and `str()` puts `file:line: kind:` before that,
    and the fix after it.
    """

    has_own_layout: ClassVar[bool] = True
    message: str = field(init=False, repr=False)
    summary: str
    labels: tuple[Label, ...] = field(repr=False)
    notes: tuple[str, ...] = ()
    count: int = 1
    scope: str | None = None
    is_collision: bool = field(default=False, repr=False)
    """Whether several threads store to one element in one instruction, so that no barrier could separate them."""
    raised: str = field(default="", repr=False)
    """The class name of the exception, if a thread raised one."""
    launch_name: str = field(default="", repr=False)
    """Which launch it belongs to, when it is shown among those of a whole program."""

    suggestion: LazySuggestion = field(default_factory=LazySuggestion, repr=False, compare=False)
    is_fix_shown_above: bool = field(default=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        message = rendering.as_text(self.summary, excerpt(self.labels), self._notes())
        object.__setattr__(self, "message", message)

    def __str__(self) -> str:
        return rendering.as_text(
            self._prefix() + self.summary, excerpt(self.labels), self._notes(), self._fix()
        )

    def _repr_html_(self) -> str:
        return rendering.as_html(
            self._prefix() + self.summary, excerpt(self.labels), self._notes(), self._fix()
        )

    @property
    def fix(self) -> Fix | None:
        """A change with which the launch has no findings, or None. It is searched for when it is first read."""
        return self.suggestion.get().fix

    def with_fix(self, fix: Fix | None) -> Self:
        """Return the finding with another fix, or with none."""
        return replace(self, suggestion=LazySuggestion(Suggestion(fix)))

    def shown_after(self, earlier: Sequence[Finding]) -> Self:
        """The findings of a launch share one fix, which is shown only with the first of them."""
        is_repeat = self.fix and any(getattr(other, "fix", None) == self.fix for other in earlier)
        return replace(self, is_fix_shown_above=True) if is_repeat else self

    def _fix(self) -> rendering.FixText:
        fix, note = self.suggestion.get()
        if self.is_fix_shown_above:
            return rendering.FixText("fix: the change above removes this finding too.")
        if fix is None:
            return rendering.FixText(note and f"note: {note}")
        return rendering.FixText(f"fix: {fix.description}.\n{WHAT_WAS_TESTED}", diff_excerpt(fix))

    def _prefix(self) -> str:
        return f"{self.location.file_name}:{self.location.line}: {self.kind}: "

    def _notes(self) -> list[str]:
        times = f" {self.count:,} times" if self.count > 1 else ""
        where = f" in {self.launch_name}" if self.launch_name else ""
        occurrences = [f"This happened{times}{where}."] if times or where else []
        return [f"note: {note}" for note in (*self.notes, *occurrences)]

    @property
    def location(self) -> Location:
        """The innermost line that the user can change. `file` and `line` may be inside numba or explainer."""
        return self.labels[0].user_frames[-1].location

    @property
    def other(self) -> Label | None:
        """The second label, if there is one."""
        return self.labels[1] if len(self.labels) > 1 else None

    @property
    def file(self) -> str:
        return self.labels[0].file

    @property
    def line(self) -> int:
        return self.labels[0].line

    @property
    def stack(self) -> tuple[Frame, ...]:
        return self.labels[0].stack

    @property
    def block(self) -> Index | None:
        return self.labels[0].block

    @property
    def thread(self) -> Index | None:
        return self.labels[0].thread

    @property
    def array(self) -> str | None:
        return self.labels[0].array

    @property
    def index(self) -> Index | None:
        return self.labels[0].index

    @property
    def identity(self) -> tuple[Any, ...]:
        """What stays the same when the same mistake occurs in another launch."""
        stacks = [tuple((frame.file, frame.line) for frame in label.user_frames) for label in self.labels]
        return self.kind, self.array, frozenset(stacks)


class NotChecked(str):
    """Something that the simulator did not check. It is the text for people, and has fields for programs.

    `reason` is a fixed word, such as "ignored", "suppressed" or "not-simulated". `subject` is what it applies to,
    such as a kind of finding or the name of an array.

    >>> note = NotChecked("race (ignored)", "ignored", "race")
    >>> note, note.subject
    ('race (ignored)', 'race')
    """

    reason: str
    subject: str
    location: Location | None

    def __new__(
        cls, text: str, reason: str = "", subject: str = "", location: Location | None = None
    ) -> Self:
        note = super().__new__(cls, text)
        note.reason, note.subject, note.location = reason, subject, location
        return note

    @property
    def identity(self) -> tuple[str, str, Location | None]:
        """What stays the same when it is reported again, perhaps with other numbers in its text."""
        return self.reason, self.subject, self.location


def suppression(kind: str, locations: Iterable[Location]) -> NotChecked | None:
    """Return a note if a comment on one of these lines suppresses a kind of finding."""
    if kind in ALWAYS_REPORTED:
        return None
    for location in locations:
        comment = SUPPRESSING_COMMENT.search(location.source)
        if comment and kind in comment[1].replace(",", " ").split():
            text = f"{kind} on {location} (suppressed by a comment)"
            return NotChecked(text, "suppressed", kind, location._replace(caller=None))
    return None
