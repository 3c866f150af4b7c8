"""A suggested fix, as data and as a diff. The folder `fixes/` finds one."""

import linecache
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher, unified_diff
from pathlib import Path
from typing import Any, NamedTuple

from explainer.base.locations import Location

WHAT_WAS_TESTED = "With this change, the launch has no findings."


class DiffLine(NamedTuple):
    """One line of a diff. `sign` is "+", "-" or " ". An added line has the location of the old line above it."""

    sign: str
    location: Location
    text: str


class FunctionChange(NamedTuple):
    """The lines of one function, which starts at `start`, before and after a fix."""

    start: Location
    before: tuple[str, ...]
    after: tuple[str, ...]

    def hunks(self, context: int) -> Iterator[list[DiffLine]]:
        """Yield each group of changed lines, with `context` unchanged lines on each side."""
        for group in SequenceMatcher(None, self.before, self.after, False).get_grouped_opcodes(context):
            lines = []
            for operation, old_start, old_end, new_start, new_end in group:
                sign = " " if operation == "equal" else "-"
                lines += [
                    DiffLine(sign, self._at(old), self.before[old]) for old in range(old_start, old_end)
                ]
                if operation != "equal":
                    lines += [
                        DiffLine("+", self._at(old_end - 1), new) for new in self.after[new_start:new_end]
                    ]
            yield lines

    def _at(self, position: int) -> Location:
        return self.start._replace(line=self.start.line + position)


@dataclass(frozen=True)
class Fix:
    """A change to the source, with which the launch ran again and had no findings. That does not prove it right."""

    description: str
    changes: tuple[FunctionChange, ...] = field(repr=False)
    kernel: Any = field(repr=False, compare=False)
    """The edited kernel, which `simulate` can run."""
    finding_count: int = field(repr=False)

    @property
    def diff(self) -> str:
        """The change as a unified diff, with paths that are relative to the current folder."""
        parts = []
        for file in dict.fromkeys(change.start.file for change in self.changes):
            changes = [change for change in self.changes if change.start.file == file]
            old = linecache.getlines(file)
            name = changes[0].start.file_name
            parts.append(file_diff(os.path.relpath(name) if Path(name).exists() else name, old, changes))
        return "".join(parts)

    def hunks(self, context: int = 1) -> list[list[DiffLine]]:
        """Return each group of changed lines."""
        return [hunk for change in self.changes for hunk in change.hunks(context)]


class Suggestion(NamedTuple):
    """The result of a search. With no fix, `note` may say what kept the search from finding one."""

    fix: Fix | None = None
    note: str = ""


class LazySuggestion:
    """Runs a search when its result is first wanted. All the findings of a launch share one."""

    def __init__(self, search: Callable[[], Suggestion] | Suggestion = Suggestion) -> None:
        self._search = search

    def get(self) -> Suggestion:
        if callable(self._search):
            self._search = self._search()
        return self._search

    def __reduce__(self) -> Any:  # A search needs the launch's saved arguments, which are never copied.
        return LazySuggestion, ()


def file_diff(name: str, old: Sequence[str], changes: Sequence[FunctionChange]) -> str:
    """Return the unified diff of one file. `old` has its lines with their ends, which new lines imitate."""
    new = list(old)
    for change in sorted(changes, reverse=True):
        first = change.start.line - 1
        original = old[first : first + len(change.before)]
        line_end = "\r\n" if original[0].endswith("\r\n") else "\n"
        kept = dict(zip(change.before, original, strict=True))
        lines = [kept.get(line, line + line_end) for line in change.after]
        lines[:-1] = [line if line.endswith("\n") else line + line_end for line in lines[:-1]]
        new[first : first + len(original)] = lines
    diff = unified_diff(old, new, _quoted(f"a/{name}"), _quoted(f"b/{name}"))
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in diff
    )


def _quoted(path: str) -> str:
    """Return a path as git writes it in a patch."""
    path = path.replace(os.sep, "/")
    escaped = re.sub(r'["\\\x00-\x1f]', lambda match: f"\\{ord(match[0]):03o}", path)
    if escaped != path:
        return f'"{escaped}"'
    return f"{path}\t" if " " in path else path
