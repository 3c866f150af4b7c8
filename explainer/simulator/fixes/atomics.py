"""Edits that turn a read and a write of one element into one atomic operation."""

import ast
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from explainer.simulator.fixes.dependence import BLOCK, BLOCK_AXES, DATA, THREAD, THREAD_AXES, Dependence
from explainer.simulator.fixes.edits import Edit, Problem, possible
from explainer.simulator.fixes.source import (
    CannotEdit,
    Source,
    array_name,
    elements_in,
    is_same,
    names_in,
    nodes_of,
)
from explainer.simulator.fixes.usage import Usage

OPERATIONS = {ast.Add: "add", ast.Sub: "sub", ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor"}
FUNCTIONS = {"builtins.max": "max", "builtins.min": "min"}
# Doing one of these twice gives the same result as doing it once.
REPEATABLE = ("max", "min", "and_", "or_")


class Update(NamedTuple):
    """The statements from `first` to `last` combine `operand` into `element`. `old_value` may name what it held."""

    element: ast.Subscript
    operation: str
    operand: ast.expr
    first: ast.stmt
    last: ast.stmt
    old_value: str = ""


def for_race(problem: Problem) -> Iterator[Edit]:
    """Yield an edit for each side of a race that is an update."""
    steps = dict.fromkeys(stack[-1] for stack in problem.stacks)
    yield from possible(partial(_make_atomic, problem, *step) for step in steps)


def _make_atomic(problem: Problem, code: Dependence, statement: ast.stmt) -> Edit:
    source = code.source
    update = _conditional(source, statement) or _through_a_variable(source, statement)
    update = update or as_update(source, statement)
    if update is None or _repeats_work(problem, code, update):
        raise CannotEdit
    element = update.element
    if array_name(element) in map(array_name, elements_in(update.operand)):  # The operand would still race.
        raise CannotEdit
    index = source.text(element.slice)
    if isinstance(element.slice, ast.Tuple):
        index = f"({', '.join(map(source.text, element.slice.elts))})"
    function = source.spelling(f"cuda.atomic.{update.operation}")
    call = f"{function}({source.text(element.value)}, {index}, {source.text(update.operand)})"
    assignment = f"{update.old_value} = " if update.old_value else ""
    description = f"update {problem.array} with {function}, which reads and writes in one step"
    changed = source.with_text(update.first, assignment + call, update.last)
    return Edit(description, changed, partial(_has_plausible_indices, code, update))


def _has_plausible_indices(code: Dependence, update: Update, usage: Usage) -> bool:
    """Return False if the threads seem to collide because of a wrong index, and not because they share a result."""
    array, index = array_name(update.element), code.of(update.element.slice)
    is_chosen_by_data = (index | code.of_reaching(update.first)) & DATA
    is_chosen_by_position = index & (THREAD | BLOCK) and not is_chosen_by_data
    if is_chosen_by_position and array in usage.shapes and not usage.uses_all_of(array):
        return False  # Threads pile up on some elements, and miss others.
    return usage.divides_its_input()  # Otherwise some input is counted twice.


def as_update(source: Source, statement: Any, old_value: ast.expr | None = None) -> Update | None:
    """Match `a[i] += x`, `a[i] = a[i] + x` and `a[i] = max(a[i], x)`. `old_value` may stand for a[i] on the right."""
    if isinstance(statement, ast.AugAssign) and isinstance(statement.target, ast.Subscript):
        operation = OPERATIONS.get(type(statement.op))
        if operation is None:
            return None
        return Update(statement.target, operation, statement.value, statement, statement)
    if (element := _stored_element(statement)) is None:
        return None
    value = statement.value
    if isinstance(value, ast.BinOp):
        operation, operands = OPERATIONS.get(type(value.op)), [value.left, value.right]
    else:
        operation, operands = FUNCTIONS.get(source.called(value)), getattr(value, "args", [])
    if operation and len(operands) == 2:
        orders = [operands] if operation == "sub" else [operands, operands[::-1]]
        for old, operand in orders:
            if is_same(old, element) or (old_value and is_same(old, old_value)):
                return Update(element, operation, operand, statement, statement)
    return None


def _through_a_variable(source: Source, statement: ast.stmt) -> Update | None:
    """Match `slot = count[0]` followed by `count[0] += 1` or `count[0] = slot + 1`."""
    siblings = source.siblings(statement)
    read = siblings[siblings.index(statement) - 1]
    if statement is siblings[0] or not isinstance(read, ast.Assign):
        return None
    variable = read.targets[0]
    update = as_update(source, statement, variable)
    if not (update and isinstance(variable, ast.Name) and is_same(read.value, update.element)):
        return None
    if variable.id in names_in(update.operand, update.element):
        return None
    return update._replace(first=read, old_value=variable.id)


def _conditional(source: Source, statement: Any) -> Update | None:
    """Match `if x > best[0]: best[0] = x`, and its like for a minimum."""
    branch, element = source.parents[statement], _stored_element(statement)
    if element is None or not isinstance(branch, ast.If) or branch.body != [statement] or branch.orelse:
        return None
    test = branch.test
    if not isinstance(test, ast.Compare) or not isinstance(test.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE):
        return None
    sides = [ast.unparse(side) for side in (test.left, *test.comparators)]
    if isinstance(test.ops[0], ast.Lt | ast.LtE):
        sides.reverse()
    new, old = ast.unparse(statement.value), ast.unparse(element)
    operation = {(new, old): "max", (old, new): "min"}.get(tuple(sides))  # type: ignore[arg-type]
    if operation is None or source.is_elif(branch):
        return None
    return Update(element, operation, statement.value, branch, branch)


def _stored_element(statement: ast.stmt) -> ast.Subscript | None:
    match statement:
        case ast.Assign(targets=[ast.Subscript() as element]):
            return element
    return None


def _repeats_work(problem: Problem, code: Dependence, update: Update) -> bool:
    """Return whether many threads, or many blocks, would make the very same update.

    Then the real mistake is a wrong index or a missing `if`, and an atomic would only count the same thing many times.
    """
    is_constant = not names_in(update.operand)
    if is_constant and not names_in(update.element.slice):  # It is a counter, such as `count[0] += 1`.
        return False
    axes = []  # The update must differ along each of these axes of the launch.
    if update.operation not in REPEATABLE:
        axes += [axis for axis, size in zip(THREAD_AXES, problem.grid.threads, strict=False) if size > 1]
    if not problem.is_in_shared_memory:
        axes += [axis for axis, size in zip(BLOCK_AXES, problem.grid.blocks, strict=False) if size > 1]
    distinct = code.of(update.element) | code.of(update.operand) | code.of_entry
    if is_constant:
        distinct |= code.of_reaching(update.first)
    for branch in code.source.enclosing(update.first)[:-1]:  # `if t == 0:` picks one thread.
        for comparison in nodes_of(ast.Compare, branch.test) if isinstance(branch, ast.If) else ():
            if isinstance(comparison.ops[0], ast.Eq) and not elements_in(comparison):
                distinct |= code.of(comparison)
    return not distinct.issuperset(axes)
