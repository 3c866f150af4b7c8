"""Edits that add a barrier, split a statement around one, or move one to where every thread reaches it."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import takewhile

from explainer.simulator.fixes import branches
from explainer.simulator.fixes.atomics import as_update
from explainer.simulator.fixes.dependence import BLOCK, LOOPS, THREAD, Dependence
from explainer.simulator.fixes.edits import Edit, Problem, Step, possible
from explainer.simulator.fixes.source import (
    BARRIER,
    CannotEdit,
    Source,
    array_name,
    elements_in,
    is_element,
    names_in,
    nodes_of,
    stores_in,
)
from explainer.simulator.fixes.usage import Usage


def for_race(problem: Problem) -> Iterator[Edit]:
    """Yield edits that put a barrier between the two accesses of a race within a block."""
    if problem.spans_blocks:
        return
    for later, earlier in zip(*problem.stacks, strict=False):
        yield from possible(_attempts(problem, earlier, later))
        if later.statement is not earlier.statement:  # From here inward, they are in different calls.
            break


def _attempts(problem: Problem, earlier: Step, later: Step) -> Iterator[Callable[[], Edit]]:
    code, source = later.code, later.code.source

    # If a store is overwritten before anybody reads it, the real mistake is a wrong index.
    def keeps_every_store(usage: Usage) -> bool:
        return problem.array not in usage.overwritten

    # A tree reduction races with itself only if an index is wrong, and then it drops some of its partial results.
    def uses_every_step(usage: Usage) -> bool:
        return keeps_every_store(usage) and problem.array not in usage.abandoned

    def edit(
        description: str,
        change: Callable[[str], Source],
        is_sound: Callable[[Usage], bool] = keeps_every_store,
    ) -> Edit:
        changed = change(f"{source.spelling(BARRIER)}()")
        uniform = branches.with_uniform_barriers(changed, code.caller)
        if uniform is not changed:
            description += ", outside the `if` so that every thread reaches it"
        return Edit(description, uniform, is_sound)

    if earlier.code is not code:
        return
    for statement in nodes_of(ast.Expr, source.node):
        if source.meaning(statement.value) == BARRIER:
            description = "call the barrier, which does nothing without its parentheses"
            yield partial(edit, description, partial(source.with_text, statement))
    between = f"add a barrier between the two uses of {problem.array}"
    outer_earlier, outer_later = source.enclosing(earlier.statement), source.enclosing(later.statement)
    pairs = list(zip(outer_earlier, outer_later, strict=False))
    for first, second in pairs:
        if second in source.following(first):
            # People put a barrier after all the stores, such as those of a halo, even where an earlier place works.
            in_between = source.following(first)[: source.following(first).index(second)]
            stores = [node for node in in_between if problem.array in map(array_name, stores_in(node))]
            for statement in (*stores[-1:], first):
                yield partial(edit, between, partial(source.with_line_after, statement))
            yield partial(edit, between, partial(source.with_line_before, second))
    # Otherwise the earlier access is from an earlier iteration of some loop. The innermost loop is tried first.
    for depth, (loop, other) in reversed(list(enumerate(pairs[:-1]))):
        if loop is other and isinstance(loop, LOOPS):
            first, second = pairs[depth + 1]
            at_end = "add a barrier at the end of the loop body"
            yield partial(edit, at_end, partial(source.with_line_after, loop.body[-1]))
            yield partial(edit, "add a barrier inside the loop", partial(source.with_line_after, first))
            yield partial(edit, "add a barrier inside the loop", partial(source.with_line_before, second))
    if earlier.statement is later.statement and _is_a_parallel_step(source, later.statement):
        description = f"read {problem.array} into a variable, and write it only after a barrier"
        yield partial(edit, description, partial(_split, source, later.statement), uses_every_step)


def _is_a_parallel_step(source: Source, statement: ast.stmt) -> bool:
    """Return whether each thread seems to compute its own element from the old values, as in a scan or a stencil."""
    loops = [outer for outer in source.enclosing(statement) if isinstance(outer, LOOPS)]
    if loops:
        # If the element changes with the iteration, it is a tree, whose steps overlap only if an index is wrong.
        return not names_in(*stores_in(statement)) & names_in(loops[-1], context=ast.Store)
    # Outside a loop, `x[t] += x[t - 1]` is a sequential running total. It needs a scan, and not a barrier.
    update = as_update(source, statement)
    if update is None or update.operation == "sub" or not is_element(update.operand):
        return True
    return array_name(update.operand) != array_name(update.element)


def _split(source: Source, statement: ast.stmt, barrier: str) -> Source:
    """Turn `s[t] += s[t - k]` into `value = s[t - k]`, a barrier, and `s[t] += value`."""
    source, statement = source.with_own_line(statement)
    if not isinstance(statement, ast.Assign | ast.AugAssign) or not elements_in(statement.value):
        raise CannotEdit
    name = source.unused_name("value")
    indent, position = source.indent(statement), source.span([statement]).start
    lines = [f"{indent}{name} = {source.text(statement.value)}", indent + barrier]
    return source.with_text(statement.value, name).with_lines(range(position, position), lines)


def for_divergent_barrier(problem: Problem) -> Iterator[Edit]:
    """Yield edits after which every thread reaches a barrier that only some did."""
    code, statement = problem.stacks[0][-1]
    moves = _guard_only_the_start, _cut_branches, _move_after_loop
    yield from possible(partial(move, code, statement, problem.usage) for move in moves)


def _cut_branches(code: Dependence, statement: ast.stmt, _before: Usage) -> Edit:
    uniform = branches.with_uniform_barriers(code.source, code.caller)
    if code.of_branches_around(statement) & THREAD:
        return Edit("move the barrier out of the `if`, so that every thread reaches it", uniform)
    # The threads that returned may also have had output to write, as in a transpose. This edit does not give it back.
    description = "use an `if` in place of the early return, so that every thread reaches the barrier"
    return Edit(description, uniform, Usage.fills_its_outputs)


def _guard_only_the_start(code: Dependence, _statement: ast.stmt, before: Usage) -> Edit:
    """Let the threads that returned skip only the code before the first barrier, if the rest is about the block."""
    source, branch = code.source, branches.early_return(code)
    rest = source.following(branch)
    start = list(takewhile(lambda node: not branches.barriers_in(source, node), rest))
    indices = {name for name in names_in(branch.test) if code.of(ast.Name(name)) & THREAD}
    for name in names_in(*start, context=ast.Store):  # These may be computed from the grid index.
        if code.of(ast.Name(name)) & THREAD and code.of(ast.Name(name)) & BLOCK:
            indices.add(name)
    if not start or names_in(*rest[len(start) :]) & indices:
        raise CannotEdit
    indent, lines = source.indent(branch), []
    # Variables that do not depend on the thread's element are needed by every thread.
    while start and branches.is_harmless(source, start[0]):
        lines += source.indented([start.pop(0)], indent)
    while start and branches.is_harmless(source, start[-1]):
        start.pop()
    if not start:
        raise CannotEdit
    lines += branches.guarded(source, branches.negated(source, branch.test), start, indent)
    changed = source.with_lines(range(branch.lineno - 1, start[-1].end_lineno), lines)
    return Edit(
        "use an `if` in place of the early return, so that every thread reaches the barrier",
        branches.with_uniform_barriers(changed, code.caller),
        lambda usage: usage.fills_its_outputs() and usage.atomics == before.atomics,
    )


def _move_after_loop(code: Dependence, statement: ast.stmt, _before: Usage) -> Edit:
    source = code.source
    loop = source.parents[statement]
    is_last = isinstance(loop, LOOPS) and len(loop.body) > 1 and loop.body[-1] is statement
    if not (is_last and source.called(statement) == BARRIER and code.of_branch(loop) & THREAD):
        raise CannotEdit
    span, moved = source.span([statement]), source.indented([statement], source.indent(loop))
    changed = replace(source, lines=(*source.lines[: span.start], *moved, *source.lines[span.stop :]))
    description = "move the barrier to after the loop, which some threads leave sooner than others"
    return Edit(description, branches.with_uniform_barriers(changed, code.caller))
