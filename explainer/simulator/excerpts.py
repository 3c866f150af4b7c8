"""Lay out the source lines that a finding points at, with its labels under them, as a compiler does.

The result is a list of rows. `rendering.py` turns those into text or HTML.
"""

import ast
import linecache
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from explainer.base.locations import Location
from explainer.simulator.diffs import Fix
from explainer.simulator.labels import Frame, Label, as_tuple

TAB_SIZE = 4
DIFF_STYLES = {" ": "source", "+": "added", "-": "removed"}
# Of a deeper stack, only this many calls are shown at each end.
CALLS_AT_EACH_END = 2
# The most lines that are shown between two labelled lines, or on each side of one in a long statement.
CONTEXT_LINES = 3
# A label that would run past this column goes on a row of its own, under its carets.
LAST_COLUMN = 100
# An index is worked out only if it is plain arithmetic on variables, which is quick and has no side effects.
ARITHMETIC = (ast.Name, ast.Load, ast.Constant, ast.Tuple, ast.BinOp, ast.UnaryOp, ast.USub)
OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod, ast.BitAnd, ast.BitOr, ast.BitXor, ast.RShift)


class Row(NamedTuple):
    """One row of an excerpt.

    `style` is "function", "source", "label" (the first label), "other" (a later one), "added" or "removed".
    """

    style: str
    text: str
    margin: str = ""


class Remark(NamedTuple):
    """What to write under a line, and which of its columns to underline."""

    style: str
    text: str
    columns: range | None = None


def excerpt(labels: Sequence[Label]) -> list[Row]:
    """Return the rows for some labels, function by function, from the kernel inward."""
    functions: dict[Location, dict[int, list[Remark]]] = defaultdict(lambda: defaultdict(list))
    for number, label in enumerate(labels):
        for frame, remark in _remarks(label, "other" if number else "label"):
            remarks = functions[Location(frame.file, frame.function, 0)][frame.line]
            if remark not in remarks:
                remarks.append(remark)
    rows = []
    for function, remarks_by_line in functions.items():
        if len(functions) > 1:
            name = "the main program" if function.function == "<module>" else function.function
            if function.file != labels[0].user_frames[-1].file:
                name += f" ({function.file_name})"
            rows.append(Row("function", f"in {name}:"))
        rows += _rows_of_function(function, remarks_by_line)
    return rows


def diff_excerpt(fix: Fix) -> list[Row]:
    """Return the rows for the lines that a fix changes, with their old numbers."""
    rows = []
    for change in fix.changes:
        if len(fix.changes) > 1:
            rows.append(Row("function", f"in {change.start.function}:"))
        hunks = list(change.hunks(context=1))
        texts = [line.text.expandtabs(TAB_SIZE) for hunk in hunks for line in hunk]
        indent = min(_indent(text) for text in texts if text.strip())
        for hunk in hunks:
            if hunk is not hunks[0]:
                rows.append(Row("source", "", "..."))
            for sign, location, text in hunk:
                margin = "" if sign == "+" else str(location.line)
                rows.append(Row(DIFF_STYLES[sign], text.expandtabs(TAB_SIZE)[indent:], margin))
    return rows


def _remarks(label: Label, style: str) -> Iterator[tuple[Frame, Remark]]:
    """Yield a remark for each call in a label's stack. Calls inside numba or explainer join the user's line."""
    frames = label.user_frames
    left_out = range(CALLS_AT_EACH_END, len(frames) - CALLS_AT_EACH_END)
    for depth, frame in enumerate(frames[:-1]):
        text = f"{label.who} calls {frames[depth + 1].function}{frame.values_in_words()}"
        if len(left_out) > 1 and depth in left_out:
            continue
        if len(left_out) > 1 and depth + 1 in left_out:
            text += f", and {len(left_out)} more calls follow"
        yield frame, Remark(style, text.strip())
    last, text = frames[-1], f"{label.who} {label.action}".strip()
    if last is label.stack[-1]:
        yield last, Remark(style, text + last.values_in_words(), _columns(label))
    else:
        hidden = label.stack[label.stack.index(last) + 1]
        yield last, Remark(style, f"{text} inside {hidden.function}{last.values_in_words()}".strip())


def _rows_of_function(function: Location, remarks_by_line: dict[int, list[Remark]]) -> Iterator[Row]:
    lines = _lines_to_show(function, list(remarks_by_line))
    code = {line: function._replace(line=line).source.expandtabs(TAB_SIZE) for line in lines}
    indent = min((_indent(text) for text in code.values() if text), default=0)
    previous = None
    for line, text in code.items():
        if previous is not None and line > previous + 1:
            yield Row("source", "", "...")
        previous = line
        if not text and line in remarks_by_line:
            yield Row("source", "(the source is not available)", str(line))
        else:
            yield Row("source", text[indent:], str(line))
        margin = " " * max(0, _indent(text) - indent)
        for remark in remarks_by_line.get(line, ()):
            yield from _rows_of_remark(remark, margin, indent)


def _rows_of_remark(remark: Remark, margin: str, removed_indent: int) -> Iterator[Row]:
    if remark.columns:
        carets = " " * (remark.columns.start - removed_indent) + "^" * len(remark.columns)
        if len(carets) + len(remark.text) < LAST_COLUMN:
            yield Row(remark.style, f"{carets} {remark.text}")
            return
        yield Row(remark.style, carets)
    if remark.text:
        yield Row(remark.style, margin + remark.text)


def _lines_to_show(function: Location, labelled: list[int]) -> list[int]:
    """Return the labelled lines, the rest of their statements, an `if` or a loop just above one, and short gaps."""
    lines = set(labelled)
    for line in labelled:
        nodes = _syntax_at(function._replace(line=line))
        first = max(line - CONTEXT_LINES, min((node.lineno for node in nodes), default=line))
        last = min(line + CONTEXT_LINES, max((node.end_lineno for node in nodes), default=line))
        if re.match(r"\s*(if|elif|else|for|while)\b.*[:(]$", function._replace(line=first - 1).code):
            first -= 1
        lines.update(range(first, last + 1))
    for line, following in pairwise(sorted(lines)):
        if following - line <= CONTEXT_LINES + 1 and function._replace(line=line).source:
            lines.update(range(line, following))
    return sorted(lines)


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def _columns(label: Label) -> range | None:
    """Return the columns of the element that a label is about, if only one on its line can be meant."""
    source = label.location.source
    # An atomic is given the array and the index separately. Other alphabets have letters of unknown width.
    if not label.array or label.kind == "atomic" or not source.isascii():
        return None
    name, index = label.alias or (label.array, label.index)
    indices = {element: _index_of(element, label.stack[-1].variables) for element in _elements(label, name)}
    matching = [element for element in indices if indices[element] == as_tuple(index)]
    candidates = matching or [element for element in indices if indices[element] is None]
    if len(candidates) != 1:
        return None
    before, including = source[: candidates[0].col_offset], source[: candidates[0].end_col_offset]
    return range(len(before.expandtabs(TAB_SIZE)), len(including.expandtabs(TAB_SIZE)))


def _elements(label: Label, array: str) -> Iterator[ast.Subscript]:
    """Yield the expressions within a label's line that index an array, and that read or write as the label does."""
    nodes = _syntax_at(label.location)
    updated = [node.target for node in nodes if isinstance(node, ast.AugAssign)]
    context = ast.Store if label.kind == "write" else ast.Load
    for node in nodes:
        is_element = isinstance(node, ast.Subscript) and ast.unparse(node.value) == array
        if (
            is_element
            and node.lineno == node.end_lineno
            and (isinstance(node.ctx, context) or node in updated)
        ):
            yield node


def _syntax_at(location: Location) -> list[Any]:
    """Return the expressions, assignments and `return` statements that lie at least partly on a line."""
    return _syntax_by_line("".join(linecache.getlines(location.file))).get(location.line, [])


@lru_cache(maxsize=16)
def _syntax_by_line(source: str) -> dict[int, list[Any]]:
    nodes = defaultdict(list)
    # The file may have changed since it ran. Python gave its warnings about the source at that time.
    with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.expr | ast.Assign | ast.AugAssign | ast.Return):
                for line in range(node.lineno, (node.end_lineno or 0) + 1):
                    nodes[line].append(node)
    return nodes


def _index_of(element: ast.Subscript, variables: dict[str, object]) -> tuple[object, ...] | None:
    """Return the value of an element's index, or None if it cannot be worked out."""
    if all(isinstance(node, ARITHMETIC + OPERATORS) for node in ast.walk(element.slice)):
        with suppress(NameError, ArithmeticError, TypeError, ValueError):
            code = compile(ast.Expression(element.slice), "<index>", "eval")
            return as_tuple(eval(code, {"__builtins__": {}}, variables))
    return None
