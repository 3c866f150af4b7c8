"""Edits for a grid that is larger than its data: guard the grid index, and fill the shared elements that it skips.

Only a plain grid index into a global array is guarded. Any other index that is out of bounds is more likely to be
wrong, and a guard would only hide that.
"""

import ast
from collections.abc import Iterator
from functools import partial
from itertools import takewhile
from typing import Any

from explainer.simulator.fixes import branches
from explainer.simulator.fixes.edits import Edit, Problem, possible
from explainer.simulator.fixes.source import CannotEdit, Source, array_name, elements_in, names_in, nodes_of
from explainer.simulator.fixes.usage import Usage

STRICTER = {ast.LtE: "<", ast.Gt: ">="}


def for_out_of_bounds(problem: Problem) -> Iterator[Edit]:
    """Yield edits that keep the threads beyond the end of an array away from it."""
    (code, statement), *calls = problem.stacks[0]
    source, shapes = code.source, problem.usage.shapes
    limits = _limits(source, statement, problem.array, shapes)
    if calls or not limits:
        return

    def is_sound(usage: Usage) -> bool:
        return usage.uses_all_of(problem.array) and usage.covers(problem.usage)

    for test in nodes_of(ast.Compare, source.node):
        if len(test.ops) == 1 and type(test.ops[0]) in STRICTER and ast.unparse(test.left) in limits:
            index, limit = source.text(test.left), source.text(test.comparators[0])
            stricter = f"{index} {STRICTER[type(test.ops[0])]} {limit}"
            description = f"test `{stricter}`, because the last index is one less than the length"
            yield Edit(description, source.with_text(test, stricter), is_sound)

    def guard(statements: list[Any]) -> Edit:
        if _indexes_a_longer_array_elsewhere(source, statements, problem.array, shapes):
            raise CannotEdit
        condition = " and ".join(f"{index} < {limit}" for index, limit in limits.items())
        description = f"add the guard `{condition}`, because the grid is larger than {problem.array}"
        lines = branches.guarded(source, condition, statements, source.indent(statements[0]))
        return Edit(description, source.with_lines(source.span(statements), lines), is_sound)

    yield from possible(partial(guard, statements) for statements in _extents(source, statement, limits))


def _extents(source: Source, statement: ast.stmt, limits: dict[str, str]) -> Iterator[list[Any]]:
    """Yield what a guard might enclose: everything up to the next barrier, or else only the one statement."""

    def can_be_guarded(node: ast.stmt) -> bool:
        return not branches.barriers_in(source, node) and not names_in(node, context=ast.Store) & set(limits)

    outermost = next(filter(can_be_guarded, source.enclosing(statement)), None)
    if outermost is None or source.is_elif(outermost):
        return
    statements = [outermost, *takewhile(can_be_guarded, source.following(outermost))]
    while branches.is_harmless(source, statements[-1]) and len(statements) > 1:
        statements.pop()
    yield statements
    yield [outermost]


def _limits(source: Source, tree: ast.AST, array: str, shapes: dict[str, tuple[int, ...]]) -> dict[str, str]:
    """Return each plain grid index into an array, with the expression for the length of its axis."""
    return {
        index: f"{array}.size" if len(shapes[array]) == 1 else f"{array}.shape[{axis}]"
        for name, axis, index in _grid_indices(source, tree, shapes)
        if name == array
    }


def _grid_indices(
    source: Source, tree: ast.AST, shapes: dict[str, tuple[int, ...]]
) -> Iterator[tuple[str, int, str]]:
    """Yield the array, the axis and the index, wherever some code indexes a global array by a plain grid index."""
    for element in nodes_of(ast.Subscript, tree):
        indices: list[ast.expr] = []
        while isinstance(element, ast.Subscript):  # `a[y][x]` is the same as `a[y, x]`.
            indices[:0] = element.slice.elts if isinstance(element.slice, ast.Tuple) else [element.slice]
            element = element.value
        if isinstance(element, ast.Name) and len(indices) <= len(shapes.get(element.id, ())):
            for axis, index in enumerate(indices):
                if _is_grid_index(source, index):
                    yield element.id, axis, ast.unparse(index)


def _indexes_a_longer_array_elsewhere(
    source: Source, guarded: list[Any], array: str, shapes: dict[str, tuple[int, ...]]
) -> bool:
    """Return whether code outside the guard uses the same grid index in a longer array.

    If so, the grid fits that other array, and this one probably needs another index, such as blockIdx.x.
    """
    lengths, elsewhere = {}, []
    for statement in nodes_of(ast.Assign | ast.AugAssign | ast.Expr, source.node):
        for name, axis, index in _grid_indices(source, statement, shapes):
            if name == array:
                lengths[index] = shapes[name][axis]
            elif not set(guarded) & set(source.enclosing(statement)):
                elsewhere.append((index, shapes[name][axis]))
    return any(length > lengths.get(index, length) for index, length in elsewhere)


def _is_grid_index(source: Source, index: ast.expr) -> bool:
    """Return whether it is `cuda.grid(...)` or `blockIdx.x * blockDim.x + threadIdx.x`, perhaps through variables."""
    value = _definition(source, index)
    if source.called(value) == "cuda.grid":
        return True
    if not (isinstance(value, ast.BinOp) and isinstance(value.op, ast.Add)):
        return False
    terms = [_definition(source, term) for term in (value.left, value.right)]
    for thread, product in (terms, terms[::-1]):
        if isinstance(product, ast.BinOp) and isinstance(product.op, ast.Mult):
            factors = [
                source.meaning(_definition(source, factor)) for factor in (product.left, product.right)
            ]
            for axis in "xyz":
                if source.meaning(thread) == f"cuda.threadIdx.{axis}" and f"cuda.blockIdx.{axis}" in factors:
                    return True
    return False


def _definition(source: Source, node: ast.expr) -> ast.expr:
    """Return the expression that a variable stands for, if it is assigned only once."""
    stores = [name for name in nodes_of(ast.Name, source.node) if isinstance(name.ctx, ast.Store)]
    stores = [name for name in stores if name.id == getattr(node, "id", None)]
    if len(stores) != 1 or not isinstance(assignment := source.enclosing(stores[0])[-1], ast.Assign):
        return node
    target, value = source.parents[stores[0]], assignment.value
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        return value.elts[target.elts.index(stores[0])]
    return value


def for_uninitialised_read(problem: Problem) -> Iterator[Edit]:
    """Yield edits that give an `else` to `if i < n: s[t] = x[i]`, with a value that does not affect a reduction."""
    source = problem.stacks[0][0].code.source
    if problem.is_in_shared_memory:
        yield from possible(
            partial(_fill, problem, source, branch) for branch in nodes_of(ast.If, source.node)
        )


def _fill(problem: Problem, source: Source, branch: ast.If) -> Edit:
    stores = [node for node in branch.body if isinstance(node, ast.Assign)]
    stores = [node for node in stores if isinstance(node.targets[0], ast.Subscript)]
    stores = [node for node in stores if array_name(node.targets[0]) == problem.array]
    if branch.orelse or len(stores) != 1:
        raise CannotEdit
    target, value = stores[0].targets[0], stores[0].value
    indices = list(_grid_indices(source, branch, problem.usage.shapes))
    is_guard = any(index in map(ast.unparse, nodes_of(ast.expr, branch.test)) for _, _, index in indices)
    if not is_guard or not all(problem.usage.uses_all_of(array) for array, _, _ in indices):
        raise CannotEdit
    operations = _reducing_operations(source, problem.array)
    if operations == {"sum"}:
        neutral, reason = "0", "which does not change the sum"
    elif operations == {"extreme"} and isinstance(value, ast.Subscript) and len(indices) == 1:
        array = source.text(value.value)
        neutral = f"{array}[{array}.size - 1]"
        reason = "which repeats an element and so changes no maximum or minimum"
    else:
        raise CannotEdit
    indent, end = source.indent(branch), source.span([branch]).stop
    lines = [f"{indent}else:", f"{indent}{source.indent_step}{source.text(target)} = {neutral}"]
    description = f"let the threads beyond the data store {neutral}, {reason}"
    changed = source.with_lines(range(end, end), lines)
    # A reduction that drops a value has a wrong index, and that is why it read an empty element.
    return Edit(description, changed, lambda usage: problem.array not in usage.abandoned)


def _reducing_operations(source: Source, array: str) -> set[str]:
    """Return what the kernel does with the values that it reads from an array: "sum", "extreme" or "other"."""
    operations = set()
    for element in elements_in(source.node):
        parent, statement = source.parents[element], source.enclosing(element)[-1]
        if array_name(element) != array or isinstance(element.ctx, ast.Store):
            continue
        is_addition = isinstance(getattr(parent, "op", None), ast.Add)
        is_in_place = isinstance(statement, ast.Assign) and array_name(statement.targets[0]) == array
        if source.called(parent) in ("builtins.max", "builtins.min"):
            operations.add("extreme")
        elif is_addition and (parent is statement or (is_in_place and parent is statement.value)):
            operations.add("sum")
        elif isinstance(parent, ast.Compare) and _copies_a_side(source.parents[parent], parent):
            operations.add("extreme")
        elif not isinstance(parent, ast.Assign) and not source.called(parent).startswith("cuda.atomic"):
            operations.add("other")
    return operations


def _copies_a_side(branch: ast.AST, test: ast.Compare) -> bool:
    """Return whether it is `if a > b: b = a`, which keeps a maximum or a minimum."""
    match branch:
        case ast.If(body=[ast.Assign(targets=[target], value=value)]):
            compared = {ast.unparse(side) for side in (test.left, *test.comparators)}
            return compared == {ast.unparse(target), ast.unparse(value)}
    return False
