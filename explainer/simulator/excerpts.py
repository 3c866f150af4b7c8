"""Lay out the source lines that a finding points at, with its labels under them, as a compiler does.

The result is a list of rows. `rendering.py` turns those into text or HTML.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from explainer.base.locations import Location
from explainer.simulator.labels import Frame, Label, as_tuple, format_value, holds_an_array

MOST_VARIABLES = 6
# Of a deeper stack, only this many calls are shown at each end.
CALLS_AT_EACH_END = 2
# Up to this many lines between two labelled lines are shown, and more are left out.
LONGEST_GAP = 3
# A label that would run past this column goes on a row of its own, under its carets.
LAST_COLUMN = 100
# An index is worked out only if it is plain arithmetic on variables, which is quick and has no side effects.
ARITHMETIC = (ast.Name, ast.Load, ast.Constant, ast.Tuple, ast.BinOp, ast.UnaryOp, ast.USub)
OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod, ast.BitAnd, ast.BitOr, ast.BitXor, ast.RShift)


class Row(NamedTuple):
    """One row of an excerpt. `style` is "function", "source", "label" (the first label), or "other" (a later one)."""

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
            is_elsewhere = function.file != labels[0].user_frames[-1].file
            name = "the main program" if function.function == "<module>" else function.function
            rows.append(
                Row("function", f"in {name} ({function.file_name}):" if is_elsewhere else f"in {name}:")
            )
        rows += _rows_of_function(function, remarks_by_line)
    return rows


def _remarks(label: Label, style: str) -> Iterator[tuple[Frame, Remark]]:
    """Yield a remark for each call in a label's stack. Calls inside numba or explainer join the user's line."""
    *callers, last = label.user_frames
    for depth, frame in enumerate(callers):
        called = label.user_frames[depth + 1].function
        left_out = len(label.user_frames) - 2 * CALLS_AT_EACH_END
        if depth == CALLS_AT_EACH_END - 1 and left_out > 1:
            called += f", and {left_out} more calls follow"
        if depth < CALLS_AT_EACH_END or depth >= CALLS_AT_EACH_END + left_out or left_out <= 1:
            yield frame, Remark(style, f"{label.who} calls {called}{_variables(frame)}".strip())
    text = f"{label.who} {label.action}".strip()
    if last is label.stack[-1]:
        yield last, Remark(style, text + _variables(last), _columns(label))
    else:
        hidden = label.stack[label.stack.index(last) + 1]
        yield last, Remark(style, f"{text} inside {hidden.function}{_variables(last)}".strip())


def _variables(frame: Frame) -> str:
    numbers = [
        (name, value) for name, value in dict(frame.used_variables()).items() if not holds_an_array(value)
    ]
    pairs = [f"{name} = {format_value(value)}" for name, value in numbers[:MOST_VARIABLES]]
    return f" ({', '.join(pairs)})" if pairs else ""


def _rows_of_function(function: Location, remarks_by_line: dict[int, list[Remark]]) -> Iterator[Row]:
    code = {
        line: function._replace(line=line).source
        for line in _lines_to_show(function, sorted(remarks_by_line))
    }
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
    """Add short gaps to the labelled lines, and the `if`, `for` or `while` that stands directly above one."""
    lines: set[int] = set(labelled)
    for line in labelled:
        if re.match(r"\s*(if|elif|else|for|while)\b.*:$", function._replace(line=line - 1).code):
            lines.add(line - 1)
    for line in list(lines):
        following = min((other for other in lines if other > line), default=line)
        if following - line <= LONGEST_GAP + 1 and function._replace(line=line).source:
            lines.update(range(line, following))
    return sorted(lines)


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def _columns(label: Label) -> range | None:
    """Return the columns of the element that a label is about, if only one on its line can be meant."""
    source = label.location.source
    if not label.array or not source.isascii() or "\t" in source:
        return None
    name, index = label.alias or (label.array, label.index)
    elements = [
        element for element in _elements_in(source.strip(), label.kind) if ast.unparse(element.value) == name
    ]
    if len(elements) > 1:
        variables = label.stack[-1].variables
        elements = [element for element in elements if _index_of(element, variables) == as_tuple(index)]
    if len(elements) != 1:
        return None
    start = _indent(source)
    return range(start + elements[0].col_offset, start + (elements[0].end_col_offset or 0))


def _elements_in(line: str, kind: str) -> list[ast.Subscript]:
    """Return the indexing expressions of one line that read, or that write. A part of a longer statement has none."""
    statement = re.sub(r"^elif\b", "if  ", line)
    for text in (statement, f"{statement}\n pass"):
        with suppress(SyntaxError):
            nodes = list(ast.walk(ast.parse(text)))
            updated = [node.target for node in nodes if isinstance(node, ast.AugAssign)]
            context = ast.Store if kind == "write" else ast.Load
            elements = [node for node in nodes if isinstance(node, ast.Subscript)]
            return [element for element in elements if isinstance(element.ctx, context) or element in updated]
    return []


def _index_of(element: ast.Subscript, variables: dict[str, object]) -> tuple[object, ...] | None:
    if all(isinstance(node, ARITHMETIC + OPERATORS) for node in ast.walk(element.slice)):
        with suppress(NameError, ArithmeticError, TypeError, ValueError):
            code = compile(ast.Expression(element.slice), "<index>", "eval")
            return as_tuple(eval(code, {"__builtins__": {}}, variables))
    return None
