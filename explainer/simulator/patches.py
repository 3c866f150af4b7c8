"""Join the fixes of a whole program into one patch, for `explainer run --diff`."""

import tokenize
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from explainer.base.locations import Location
from explainer.simulator.diffs import Fix, FunctionChange, file_diff


class Patch(NamedTuple):
    """The bytes of a patch, how many fixes it has, and a sentence about each fix that it lacks."""

    content: bytes
    fix_count: int
    left_out: list[str]


def make_patch(fixes: Iterable[Fix], folder: Path) -> Patch:
    """Return a patch that `git apply` accepts in a folder. Each file keeps its encoding and its line ends."""
    chosen: dict[Location, FunctionChange] = {}
    fix_count, left_out = 0, []
    # Two launches may get different fixes for one function, and the two together were never tested.
    for fix in sorted(dict.fromkeys(fixes), key=lambda fix: -fix.finding_count):
        reasons = [_why_not(change, chosen, folder) for change in fix.changes]
        if reason := next(filter(None, reasons), None):
            left_out.append(f"The patch lacks a fix for {fix.changes[0].start.function}, because {reason}.")
        else:
            chosen |= {change.start: change for change in fix.changes}
            fix_count += 1
    by_file = defaultdict(list)
    for change in chosen.values():
        by_file[(folder / change.start.file).resolve()].append(change)
    content = b""
    for path, changes in by_file.items():
        lines, encoding = _read(path)
        diff = file_diff(str(path.relative_to(folder.resolve())), lines, changes)
        old_name, new_name, hunks = diff.split("\n", 2)
        content += f"{old_name}\n{new_name}\n".encode(errors="surrogateescape") + hunks.encode(encoding)
    return Patch(content, fix_count, left_out)


def _why_not(change: FunctionChange, chosen: dict[Location, FunctionChange], folder: Path) -> str:
    path = (folder / change.start.file).resolve()
    if chosen.get(change.start, change) != change:
        return "it has another fix for the same function. Apply it, and run the program again"
    if not path.is_file() or not path.is_relative_to(folder.resolve()):
        return f"{change.start.file_name} is not a file inside the current folder"
    lines = _read(path)[0][change.start.line - 1 :][: len(change.before)]
    if tuple(line.rstrip("\r\n") for line in lines) != change.before:
        return f"{change.start.file_name} has changed since it ran"
    return ""


def _read(path: Path) -> tuple[list[str], str]:
    """Return a Python file's lines as git sees them, with their ends and any byte order mark, and its encoding."""
    with path.open("rb") as file:
        encoding = tokenize.detect_encoding(file.readline)[0].removesuffix("-sig")
    with path.open(encoding=encoding, newline="\n") as text:
        return text.readlines(), encoding
