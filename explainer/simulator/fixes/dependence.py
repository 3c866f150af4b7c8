"""Work out from a function's code which of threadIdx and blockIdx each value and each branch depends on.

A trial shows only what happens with one input. This holds for every input: if the way to a barrier does not depend on
threadIdx, all the threads of a block reach it. When in doubt, a value is taken to depend on threadIdx.
"""

import ast
import inspect
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, TypeAlias

from explainer.simulator.fixes.source import BARRIER, Source, array_name, is_element, nodes_of
from explainer.simulator.frontend import functions

Axes: TypeAlias = frozenset[str]
THREAD_AXES = ("threadIdx.x", "threadIdx.y", "threadIdx.z")
BLOCK_AXES = ("blockIdx.x", "blockIdx.y", "blockIdx.z")
THREAD, BLOCK, NOTHING = frozenset(THREAD_AXES), frozenset(BLOCK_AXES), frozenset[str]()
DATA = frozenset({"data"})  # This stands beside the axes, for a value that comes from an array.
# These give each thread its own result, even from the same arguments.
PER_THREAD = ("cuda.laneid", "cuda.lanemask", "cuda.local", "cuda.atomic", "cuda.shfl", "cuda.activemask")
PER_WARP = ("cuda.all_sync", "cuda.any_sync", "cuda.eq_sync", "cuda.ballot_sync", "cuda.match", "cuda.cg")
LOOPS = (ast.For, ast.While)


class Dependence:
    """The analysis of one function. For a device function, `caller` is that of the function that calls it."""

    def __init__(self, source: Source, caller: "Dependence | None" = None) -> None:
        self.source, self.caller = source, caller
        self._of_name: dict[str, Axes] = defaultdict(frozenset)
        self.of_entry = NOTHING
        """What decides whether a thread calls this function."""
        if caller:
            self._take_arguments(caller)
        known = None
        while known != self._of_name:  # Each round can only add axes, so this ends.
            known = dict(self._of_name)
            for node in ast.walk(source.node):
                self._follow(node)

    def of(self, node: ast.AST) -> Axes:
        """Return the axes that an expression's value depends on."""
        meaning = self.source.meaning(node)
        if meaning.startswith(("cuda.threadIdx", "cuda.blockIdx")):
            return frozenset(axis for axis in THREAD | BLOCK if f"cuda.{axis}".startswith(meaning))
        if meaning.startswith(PER_THREAD + PER_WARP):
            return THREAD
        if isinstance(node, ast.Name):
            return self._of_name.get(node.id, NOTHING)
        inside = NOTHING.union(*map(self.of, ast.iter_child_nodes(node)))
        if self.source.called(node) == "cuda.grid":
            return NOTHING.union(*self._of_grid(node))
        if self.source.called(node).startswith(BARRIER):
            return inside - THREAD
        if isinstance(node, ast.Call) and self.device_function(node):
            return THREAD | BLOCK | DATA
        return inside | DATA if is_element(node) else inside

    def of_branch(self, statement: ast.AST) -> Axes:
        """Return what decides which threads run the body of an `if` or a loop, and how often."""
        if isinstance(statement, ast.If):
            return self.of(statement.test)
        if not isinstance(statement, LOOPS):
            return NOTHING
        axes = self.of(statement.iter if isinstance(statement, ast.For) else statement.test)
        for jump in nodes_of(ast.Break | ast.Continue | ast.Return, statement):
            outer = self.source.enclosing(jump)
            inside = outer[outer.index(statement) + 1 : -1]
            if isinstance(jump, ast.Return) or not any(isinstance(node, LOOPS) for node in inside):
                axes = axes.union(*map(self.of_branch, inside))
        return axes

    def of_branches_around(self, node: ast.AST) -> Axes:
        """Return what the `if` statements and loops around a statement depend on."""
        return NOTHING.union(*map(self.of_branch, self.source.enclosing(node)[:-1]))

    def of_reaching(self, node: Any) -> Axes:
        """Return what decides whether a thread reaches a statement, including any `return` above it."""
        returns = [jump for jump in nodes_of(ast.Return, self.source.node) if jump.lineno < node.lineno]
        return self.of_entry.union(*map(self.of_branches_around, [node, *returns]))

    def device_function(self, call: ast.Call) -> Any:
        """Return the Python function behind a call of a device function, or None."""
        value = self.source.value_of(call.func)
        return functions.python_function(value) if functions.is_device_function(value) else None

    def _of_grid(self, call: Any) -> list[Axes]:
        dimensions = getattr(call.args[0], "value", 3) if call.args else 3
        return [frozenset(pair) for pair in zip(THREAD_AXES, BLOCK_AXES, strict=True)][:dimensions]

    def _take_arguments(self, caller: "Dependence") -> None:
        parameters = list(inspect.signature(self.source.function).parameters)
        for call in nodes_of(ast.Call, caller.source.node):
            if caller.device_function(call) is self.source.function:
                self.of_entry |= caller.of_reaching(call)
                keywords = [(keyword.arg, keyword.value) for keyword in call.keywords]
                for name, argument in (*zip(parameters, call.args, strict=False), *keywords):
                    self._of_name[name] |= caller.of(argument)

    def _follow(self, node: ast.AST) -> None:
        for target, axes in self._assignments(node):
            axes |= self.of_branches_around(node)
            if isinstance(target, ast.Name):
                self._of_name[target.id] |= axes
            elif array_name(target) in self.source.function.__code__.co_varnames[self._parameter_count :]:
                # All the threads of a block see the same shared array, whichever of them wrote it.
                self._of_name[array_name(target)] |= (axes | self.of(target)) - THREAD

    @property
    def _parameter_count(self) -> int:
        return self.source.function.__code__.co_argcount

    def _assignments(self, node: Any) -> Iterator[tuple[ast.AST, Axes]]:
        if isinstance(node, ast.Assign):
            for target in node.targets:
                yield from self._unpacked(target, node.value)
        elif isinstance(node, ast.AugAssign | ast.AnnAssign | ast.NamedExpr) and node.value:
            yield node.target, self.of(node.value)
        elif isinstance(node, ast.For):
            yield from ((name, self.of_branch(node)) for name in nodes_of(ast.Name, node.target))
        elif isinstance(node, ast.Call) and node.args and self.source.called(node).startswith("cuda.atomic"):
            yield ast.Subscript(node.args[0], ast.Constant(0)), self.of(node)

    def _unpacked(self, target: ast.AST, value: ast.AST) -> Iterator[tuple[ast.AST, Axes]]:
        if not isinstance(target, ast.Tuple | ast.List):
            yield target, self.of(value)
        elif self.source.called(value) == "cuda.grid":
            yield from zip(target.elts, self._of_grid(value), strict=False)
        else:
            values = value.elts if isinstance(value, ast.Tuple) else [value] * len(target.elts)
            for inner_target, inner_value in zip(target.elts, values, strict=False):
                yield from self._unpacked(inner_target, inner_value)
