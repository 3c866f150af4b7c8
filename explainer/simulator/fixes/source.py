"""The text of one function, with the few ways to read and edit it that fixes need.

Edits replace whole lines or single expressions, so the rest keeps its comments and its formatting.
"""

import ast
import builtins
import inspect
import linecache
import tokenize
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import FunctionType, ModuleType
from typing import Any

from numba import cuda

from explainer.simulator.frontend import functions

BARRIER = "cuda.syncthreads"


class CannotEdit(Exception):
    """The code has a form that this edit does not handle, so the edit is not tried."""


@dataclass(frozen=True, eq=False)
class Source:
    """A function's lines, numbered from 1 in `node`. `function` is the original, which says what names mean."""

    function: FunctionType
    lines: tuple[str, ...]

    @classmethod
    def of(cls, function: FunctionType) -> "Source":
        """Return a function's source. Raise CannotEdit if it has none, or if it is not the user's to change."""
        start = functions.first_line(function)
        lines = linecache.getlines(start.file)[start.line - 1 :]
        if start.is_installed or not lines:
            raise CannotEdit
        try:
            source = cls(function, tuple(line.removesuffix("\n") for line in inspect.getblock(lines)))
            is_the_function = isinstance(source.node, ast.FunctionDef) and source.node.name == start.function
        except (SyntaxError, tokenize.TokenError, IndexError):  # The file has changed since it ran.
            raise CannotEdit from None
        if not is_the_function:
            raise CannotEdit
        return source

    # Reading the syntax.

    @cached_property
    def node(self) -> Any:
        is_indented = self.lines[0][:1].isspace()
        with warnings.catch_warnings(action="ignore"):  # Python gave them when the program was loaded.
            tree: Any = ast.parse("\n".join(["if True:" if is_indented else "", *self.lines]))
        ast.increment_lineno(tree, -1)
        return tree.body[0].body[0] if is_indented else tree.body[0]

    @cached_property
    def parents(self) -> dict[ast.AST, Any]:
        return {child: node for node in ast.walk(self.node) for child in ast.iter_child_nodes(node)}

    def statement_at(self, line: int) -> Any:
        """Return the innermost statement that includes a line."""
        found = [node for node in nodes_of(ast.stmt, self.node) if node.lineno <= line <= node.end_lineno]
        return found[-1]

    def enclosing(self, node: ast.AST) -> list[Any]:
        """Return the statements that contain a node, from the outermost to the node itself, without the `def`."""
        if node is self.node:
            return []
        outer = self.enclosing(self.parents[node])
        return [*outer, node] if isinstance(node, ast.stmt) else outer

    def siblings(self, statement: ast.stmt) -> list[Any]:
        """Return the list of statements, such as a loop's body, that holds a statement."""
        parent = self.parents[statement]
        return list(parent.body if statement in parent.body else parent.orelse)

    def following(self, statement: ast.stmt) -> list[Any]:
        """Return the statements that come after one in its list."""
        siblings = self.siblings(statement)
        return siblings[siblings.index(statement) + 1 :]

    def is_elif(self, statement: ast.stmt) -> bool:
        """Return whether a statement is written as `elif`. The syntax tree shows that as an `if` in an `else`."""
        return isinstance(statement, ast.If) and self.lines[statement.lineno - 1].lstrip().startswith("elif ")

    def text(self, node: Any) -> str:
        """Return an expression as the user wrote it, on one line."""
        if node.lineno != node.end_lineno:
            return ast.unparse(node)
        text = self.lines[node.lineno - 1].encode()[node.col_offset : node.end_col_offset].decode()
        return f"({text})" if isinstance(node, ast.NamedExpr) else str(text)

    def indent(self, statement: ast.stmt) -> str:
        """Return the spaces before a statement, which must start its line."""
        before = self.lines[statement.lineno - 1][: statement.col_offset]
        if before.strip():
            raise CannotEdit
        return before

    @property
    def indent_step(self) -> str:
        return self.indent(self.node.body[0]).removeprefix(self.indent(self.node))

    def span(self, statements: Sequence[Any]) -> range:
        """Return the positions in `lines` of some neighbouring statements, and of the comments just above them."""
        start = statements[0].lineno - 1
        while self.lines[start - 1].lstrip().startswith("#"):
            start -= 1
        return range(start, statements[-1].end_lineno)

    def indented(self, statements: Sequence[Any], indent: str) -> list[str]:
        """Return the lines of some neighbouring statements, moved to another depth."""
        old, lines = self.indent(statements[0]), [self.lines[position] for position in self.span(statements)]
        return [
            indent + line[len(old) :] if line.startswith(old) and line.strip() else line for line in lines
        ]

    # What names mean.

    @cached_property
    def outer_names(self) -> dict[str, Any]:
        """The globals and closure variables that the function could use."""
        code, names = self.function.__code__, dict(self.function.__globals__)
        cells = zip(code.co_freevars, self.function.__closure__ or (), strict=True)
        names |= {name: cell.cell_contents for name, cell in cells}
        return {name: value for name, value in names.items() if name not in code.co_varnames}

    def value_of(self, node: ast.AST) -> Any:
        """Return the object behind a global name or a module's member, or None."""
        if isinstance(node, ast.Attribute) and isinstance(owner := self.value_of(node.value), ModuleType):
            return getattr(owner, node.attr, None)
        return self.outer_names.get(node.id) if isinstance(node, ast.Name) else None

    def meaning(self, node: ast.AST) -> str:
        """Return the usual name of something, such as "cuda.threadIdx.x", however it was imported. Otherwise ""."""
        if name := _usual_name(self.value_of(node)):
            return name
        if isinstance(node, ast.Attribute) and (owner := self.meaning(node.value)):
            return f"{owner}.{node.attr}"
        is_builtin = isinstance(node, ast.Name) and hasattr(builtins, node.id)
        if is_builtin and node.id not in (*self.outer_names, *self.function.__code__.co_varnames):  # type: ignore[attr-defined]
            return f"builtins.{ast.unparse(node)}"
        return ""

    def called(self, node: ast.AST) -> str:
        """Return the usual name of the function that an expression or a statement calls, or ""."""
        call = node.value if isinstance(node, ast.Expr) else node
        return self.meaning(call.func) if isinstance(call, ast.Call) else ""

    def spelling(self, usual: str) -> str:
        """Return how to write something such as "cuda.atomic.add" with the names that this function has."""
        used = [self.text(node) for node in ast.walk(self.node) if self.meaning(node) == "cuda"]
        meanings = dict.fromkeys(used, "cuda")
        meanings |= {name: _usual_name(value) for name, value in self.outer_names.items()}
        for name, meaning in meanings.items():
            if f"{usual}.".startswith(f"{meaning}."):
                return name + usual.removeprefix(meaning)
        for name, meaning in meanings.items():
            if meaning == "numba":
                return f"{name}.{usual}"
        raise CannotEdit

    def unused_name(self, name: str) -> str:
        """Return a name for a new variable."""
        taken = {*names_in(self.node), *self.function.__code__.co_varnames}
        while name in taken:
            name = f"new_{name}"
        return name

    # Editing. Each method returns a new Source.

    def with_lines(self, span: range, new: Sequence[str]) -> "Source":
        """Replace some lines. A comment on one of them is kept, on a line of its own if its code has gone."""
        lines, lost = list(new), []
        for comment in self._comments:
            if comment.start[0] - 1 in span and not any(line.endswith(comment.string) for line in lines):
                code = comment.line[: comment.start[1]].rstrip()
                if code and code in lines:
                    lines[lines.index(code)] = comment.line.removesuffix("\n")
                else:
                    lost.append(comment.string)
        indent = "".join(line[: len(line) - len(line.lstrip())] for line in lines[:1])
        lines[:0] = [indent + comment for comment in lost]
        return replace(self, lines=(*self.lines[: span.start], *lines, *self.lines[span.stop :]))

    def with_line_before(self, statement: ast.stmt, code: str) -> "Source":
        position = self.span([statement]).start
        return self.with_lines(range(position, position), [self.indent(statement) + code])

    def with_line_after(self, statement: ast.stmt, code: str) -> "Source":
        position = self.span([statement]).stop
        return self.with_lines(range(position, position), [self.indent(statement) + code])

    def with_own_line(self, statement: ast.stmt) -> tuple["Source", Any]:
        """Write `if c: statement` on two lines. Return the statement too, as it is in the new source."""
        position = statement.lineno - 1
        line = self.lines[position].encode()
        header, rest = line[: statement.col_offset].decode().rstrip(), line[statement.col_offset :].decode()
        if not header.endswith(":"):
            return self, statement
        lines = [header, self.indent(self.parents[statement]) + self.indent_step + rest]
        changed = self.with_lines(range(position, position + 1), lines)
        return changed, changed.statement_at(statement.lineno + 1)

    def with_text(self, first: Any, code: str, last: Any = None) -> "Source":
        """Replace an expression or a statement, or everything from `first` to `last`."""
        last = last or first
        before = self.lines[first.lineno - 1].encode()[: first.col_offset].decode()
        after = self.lines[last.end_lineno - 1].encode()[last.end_col_offset :].decode()
        return self.with_lines(range(first.lineno - 1, last.end_lineno), f"{before}{code}{after}".split("\n"))

    @property
    def _comments(self) -> Iterator[tokenize.TokenInfo]:
        tokens = tokenize.generate_tokens(iter([f"{line}\n" for line in self.lines]).__next__)
        return (token for token in tokens if token.type == tokenize.COMMENT)


def _usual_name(value: Any) -> str:
    """Return "cuda", "numba" or "math" for a module, and a name such as "cuda.grid" for a member of cuda."""
    if value is cuda:
        return "cuda"
    if value is None or isinstance(value, int | float | str | tuple):
        return ""
    member = next((name for name, member in vars(cuda).items() if member is value), None)
    if isinstance(value, ModuleType) and not value.__name__.startswith("numba.cuda."):
        return value.__name__
    return f"cuda.{member}" if member else ""


def nodes_of(kind: Any, *trees: ast.AST) -> list[Any]:
    """Return the nodes of some class in some trees, each tree's outer nodes first."""
    return [node for tree in trees for node in ast.walk(tree) if isinstance(node, kind)]


def names_in(*trees: ast.AST, context: type = ast.expr_context) -> set[str]:
    """Return the names in some trees. With `ast.Store` or `ast.Load`, only those that are assigned, or read."""
    return {node.id for node in nodes_of(ast.Name, *trees) if isinstance(node.ctx, context)}


def array_name(node: ast.AST) -> str:
    """Return the variable that an expression such as `tile[y][x]` starts with."""
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def is_element(node: ast.AST) -> bool:
    """Return whether an expression is an element of an array. `a.shape[0]` is not one."""
    return isinstance(node, ast.Subscript) and getattr(node.value, "attr", "") not in ("shape", "strides")


def elements_in(tree: ast.AST) -> list[Any]:
    """Return the array elements that some code reads or writes."""
    return list(filter(is_element, ast.walk(tree)))


def stores_in(tree: ast.AST) -> list[Any]:
    """Return the array elements that some code writes."""
    return [element for element in elements_in(tree) if isinstance(element.ctx, ast.Store)]


def is_same(one: ast.AST, other: ast.AST) -> bool:
    """Return whether two expressions are the same code."""
    return ast.unparse(one) == ast.unparse(other)
