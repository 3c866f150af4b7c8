"""Rewrite a function so that every thread of a block reaches each of its barriers.

An `if` that only some threads enter is cut around its barriers. An early `return` is first turned into such an `if`.

    if t < n:                       if t < n:
        s[t] = a[t]                     s[t] = a[t]
        cuda.syncthreads()    ──▶   cuda.syncthreads()
        a[t] = s[n - 1 - t]         if t < n:
                                        a[t] = s[n - 1 - t]
"""

import ast
from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest
from typing import Any

from explainer.simulator.fixes.dependence import THREAD, Dependence
from explainer.simulator.fixes.source import (
    BARRIER,
    CannotEdit,
    Source,
    array_name,
    elements_in,
    names_in,
    nodes_of,
    stores_in,
)

OPPOSITES = {ast.Lt: ">=", ast.LtE: ">", ast.Gt: "<=", ast.GtE: "<", ast.Eq: "!=", ast.NotEq: "=="}
# A call of one of these changes nothing, and gives a thread the same result each time.
PURE_CALLS = ("builtins.", "math.", "cuda.grid", "cuda.shared.array")
MOST_CUTS = 8


def with_uniform_barriers(source: Source, caller: Dependence | None) -> Source:
    """Return a function in which no barrier depends on threadIdx. Raise CannotEdit if cuts cannot achieve that."""
    for _ in range(MOST_CUTS):
        code = Dependence(source, caller)
        barrier = next(
            (call for call in barriers_in(source, source.node) if code.of_reaching(call) & THREAD), None
        )
        if barrier is None:
            return source
        branches = [node for node in source.enclosing(barrier)[:-1] if code.of_branch(node) & THREAD]
        if not branches:
            source = _without_return(source, early_return(code))
        elif isinstance(branches[-1], ast.If):
            source = _cut(source, branches[-1])
        else:  # A loop cannot be cut, but it may depend on threadIdx only because of an `if` around it.
            source = _cut(source, branches[0])
    raise CannotEdit


def barriers_in(source: Source, *trees: ast.AST) -> list[Any]:
    """Return the calls of cuda.syncthreads and its variants."""
    return [call for call in nodes_of(ast.Call, *trees) if source.called(call).startswith(BARRIER)]


def early_return(code: Dependence) -> ast.If:
    """Return the first `if ...: return` at the top level of a function that only some threads take."""
    for node in code.source.node.body:
        is_lone_branch = isinstance(node, ast.If) and not node.orelse and len(node.body) == 1
        is_bare_return = is_lone_branch and isinstance(node.body[0], ast.Return) and not node.body[0].value
        if is_bare_return and code.of(node.test) & THREAD and code.source.following(node):
            return node  # type: ignore[no-any-return]
    raise CannotEdit


def negated(source: Source, test: Any) -> str:
    """Return the opposite of a condition, as a person would write it."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return source.text(test.operand)
    if isinstance(test, ast.BoolOp) and all(isinstance(value, ast.Compare) for value in test.values):
        word = " and " if isinstance(test.op, ast.Or) else " or "
        return word.join(negated(source, value) for value in test.values)
    # A float from memory may be NaN, for which a comparison and its opposite are both false.
    if isinstance(test, ast.Compare) and len(test.ops) == 1 and not elements_in(test):
        left, right = source.text(test.left), source.text(test.comparators[0])
        opposite = f"{left} {OPPOSITES.get(type(test.ops[0]))} {right}"
        if type(test.ops[0]) in OPPOSITES and not nodes_of(ast.BoolOp | ast.IfExp, test):
            return opposite
    return f"not ({source.text(test)})"


def is_harmless(source: Source, statement: ast.stmt) -> bool:
    """Return whether a statement only computes a variable, so that any thread may run it."""
    is_assignment = isinstance(statement, ast.Assign | ast.AugAssign)
    return is_assignment and not elements_in(statement) and _has_only_pure_calls(source, statement)


def guarded(source: Source, condition: str, statements: Sequence[Any], indent: str) -> list[str]:
    """Return the lines of some statements under a condition. It joins that of a lone `if`, where that is simple."""
    first = statements[0]
    is_lone_if = len(statements) == 1 and isinstance(first, ast.If) and not first.orelse
    if not is_lone_if or nodes_of(ast.Or | ast.IfExp | ast.NamedExpr, first.test, ast.parse(condition)):
        return _inside(source, f"if {condition}:", statements, indent)
    lines, header = source.indented(statements, indent), first.lineno - 1 - source.span(statements).start
    old_condition = lines[header].lstrip().removeprefix("if").lstrip()
    lines[header] = f"{indent}if {condition} and {old_condition}"
    return lines


def _inside(source: Source, header: str, statements: Sequence[ast.stmt], indent: str) -> list[str]:
    return [indent + header, *source.indented(statements, indent + source.indent_step)]


def _has_only_pure_calls(source: Source, tree: ast.AST) -> bool:
    return all(source.called(call).startswith(PURE_CALLS) for call in nodes_of(ast.Call, tree))


def _without_return(source: Source, branch: ast.If) -> Source:
    rest = source.following(branch)
    lines = guarded(source, negated(source, branch.test), rest, source.indent(branch))
    return source.with_lines(range(branch.lineno - 1, rest[-1].end_lineno), lines)


def _cut(source: Source, branch: Any) -> Source:
    if not isinstance(branch, ast.If) or source.is_elif(branch):
        raise CannotEdit
    *start, last = branch.body
    is_tested_once = source.called(last) == BARRIER and not barriers_in(source, *start, *branch.orelse)
    if not is_tested_once and not _can_be_tested_again(source, branch):
        raise CannotEdit
    lines = list(_Cutter(source, branch).lines())
    return source.with_lines(range(branch.lineno - 1, source.span([branch]).stop), lines)


def _can_be_tested_again(source: Source, branch: ast.If) -> bool:
    """Return whether the condition of an `if` would give the same answer at any point in its body."""
    changed = names_in(branch, context=ast.Store)
    changed_arrays = set(map(array_name, stores_in(source.node)))
    for call in nodes_of(ast.Call, source.node):
        if not source.called(call).startswith(PURE_CALLS):  # An atomic or a device function may store too.
            changed_arrays |= set(map(array_name, call.args))
    if names_in(branch.test) & changed or set(map(array_name, elements_in(branch.test))) & changed_arrays:
        return False
    return _has_only_pure_calls(source, branch.test)


class _Cutter:
    """Writes the lines that replace one `if`."""

    def __init__(self, source: Source, branch: ast.If) -> None:
        self._source, self._branch = source, branch
        self._condition, self._opposite = source.text(branch.test), negated(source, branch.test)
        self._control_variables = self._find_control_variables()

    def lines(self) -> Iterator[str]:
        source, branch, indent = self._source, self._branch, self._source.indent(self._branch)
        if not branch.orelse:
            yield from self._guard_parts(branch.body, self._condition, indent)
            return
        if source.is_elif(branch.orelse[0]):
            raise CannotEdit
        # With an `else`, the parts before the first barrier go together, then those before the second, and so on.
        nothing: tuple[list[ast.stmt], Any] = [], None
        parts = zip_longest(self._split(branch.body), self._split(branch.orelse), fillvalue=nothing)
        for (body, barrier), (orelse, other_barrier) in parts:
            if body:
                yield from _inside(source, f"if {self._condition}:", body, indent)
            if body and orelse:
                yield from _inside(source, "else:", orelse, indent)
            elif orelse:
                yield from guarded(source, self._opposite, orelse, indent)
            if barrier or other_barrier:
                yield from source.indented([barrier or other_barrier], indent)

    def _split(self, statements: Sequence[ast.stmt]) -> Iterator[tuple[list[ast.stmt], Any]]:
        """Yield the statements up to each barrier with that barrier, and then the rest with None."""
        part: list[ast.stmt] = []
        for statement in statements:
            if self._source.called(statement) == BARRIER:
                yield part, statement
                part = []
            elif barriers_in(self._source, statement):
                raise CannotEdit
            else:
                part.append(statement)
        yield part, None

    def _guard_parts(self, statements: Sequence[Any], condition: str, indent: str) -> Iterator[str]:
        source = self._source
        for is_for_all, group in groupby(statements, self._is_for_all_threads):
            part = list(group)
            if not is_for_all:
                yield from guarded(source, condition, part, indent)
                continue
            for statement in part:
                if source.called(statement) == BARRIER or is_harmless(source, statement):
                    yield from source.indented([statement], indent)
                elif isinstance(statement, ast.For | ast.While | ast.If) and not statement.orelse:
                    header_length = source.span(statement.body).start - source.span([statement]).start
                    yield from source.indented([statement], indent)[:header_length]
                    yield from self._guard_parts(statement.body, condition, indent + source.indent_step)
                else:
                    raise CannotEdit

    def _is_for_all_threads(self, statement: ast.stmt) -> bool:
        is_control = names_in(statement, context=ast.Store) & self._control_variables
        return bool(
            barriers_in(self._source, statement) or (is_control and is_harmless(self._source, statement))
        )

    def _find_control_variables(self) -> set[str]:
        """Return the variables that steer the loops around the barriers. Every thread must now compute those."""
        source, names = self._source, set[str]()
        for node in nodes_of(ast.For | ast.While | ast.If, *self._branch.body):
            if barriers_in(source, node):
                names |= names_in(node.iter if isinstance(node, ast.For) else node.test)
        for statement in reversed(nodes_of(ast.Assign | ast.AugAssign, self._branch)):
            if names_in(statement, context=ast.Store) & names:
                names |= names_in(statement)
        names &= names_in(self._branch, context=ast.Store)
        later = [
            node for node in nodes_of(ast.Name, source.node) if node.lineno > source.span([self._branch]).stop
        ]
        if names & names_in(*later, context=ast.Load):
            raise CannotEdit
        return names
