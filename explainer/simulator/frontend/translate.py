"""From numba's typed IR to our own. A device function becomes part of its caller."""

import linecache
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numba import types

from explainer.base.locations import Location
from explainer.simulator.frontend import functions
from explainer.simulator.frontend.builder import Code, integer
from explainer.simulator.frontend.inference import Callee, Namespace, Typed
from explainer.simulator.frontend.internals import (
    compute_cfg_from_blocks,
    ir,
)
from explainer.simulator.frontend.ir import BasicBlock, Constant, Program, Variable
from explainer.simulator.frontend.names import arrays, sequences
from explainer.simulator.frontend.names.calls import Call
from explainer.simulator.frontend.names.table import context
from explainer.simulator.frontend.program import finish
from explainer.simulator.frontend.refusals import CompileError, NotRunnable, Unsupported, in_words
from explainer.simulator.frontend.values import (
    NOTHING,
    NUMBERS,
    Value,
    View,
    Walk,
    cast,
    constant,
    described,
    dtype_of,
    leaves,
    storage,
)


def translate(function: Any, types_: tuple[Any, ...], is_debugged: bool = False) -> Program:
    """Return the program of a kernel for these argument types, or raise NotRunnable."""
    source = function.__code__
    code = Code(Location(source.co_filename, source.co_name, source.co_firstlineno))
    code.is_debugged = is_debugged
    with context().session():
        try:
            typed = context().typed(function, types_)
            if typed.signature.return_type != types.none:
                code.location = code.location._replace(line=_line_of_a_result(typed))
                raise CompileError("a kernel cannot return a value; it writes its results to an array")
            positions = iter(range(1 << 30))
            _Function(code, typed, {}).inline([_parameter(code, type_, positions) for type_ in types_], None)
        except NotRunnable as failure:
            failure.location = failure.location or code.location
            raise
    return finish(code)


def _line_of_a_result(typed: Typed) -> int:
    ends = [block.terminator for block in typed.blocks.values() if isinstance(block.terminator, ir.Return)]
    return int(min(ends, key=lambda end: typed.types[end.value.name] == types.none).loc.line)


def _is_work(statement: Any) -> bool:
    """Return whether a statement is the doing of its line. The rest carry the number of some line nearby."""
    match statement:
        case ir.Jump(loc=place):
            return linecache.getline(place.filename, place.line).split()[:1] in (["break"], ["continue"])
        case ir.Del() | ir.Assign(value=ir.Arg() | ir.Expr(op="phi")):
            return False
        case ir.Assign(value=ir.Var(), target=target):
            return not target.name.startswith("$phi")
    return True


def _field_name(record: Any, key: str | int) -> str:
    return key if isinstance(key, str) else list(record.fields)[key]


def _parameter(code: Code, type_: Any, positions: Iterator[int]) -> Value:
    """Return an argument, whose numbers and arrays come in the order that `arguments.bind` gives them."""
    if isinstance(type_, types.BaseTuple):
        return tuple(_parameter(code, part, positions) for part in type_)
    if isinstance(type_, types.Array | types.Record):
        dtype_of(getattr(type_, "dtype", type_) if isinstance(type_, types.Array) else type_)
        code.arguments += 1
        shape, strides = (
            tuple(_parameter(code, types.int64, positions) for _ in range(getattr(type_, "ndim", 0)))
            for _ in range(2)
        )
        return View(Constant(np.int64(code.arguments - 1), is_memory=True), integer(0), shape, strides)
    if type_ == types.none:
        return NOTHING
    dtype_of(type_)
    return code.at_launch("argument", next(positions), is_uniform=True)


@dataclass
class _Function:
    """One use of a typed function. A variable is assigned once, so it is simply a name for a value."""

    code: Code
    typed: Typed
    routines: dict[Any, tuple[BasicBlock, Value, Value]]
    """The entry, the parameters and the result of each recursive function."""
    values: dict[str, Value] = field(default_factory=dict)
    blocks: dict[int, BasicBlock] = field(default_factory=dict)
    returns: list[tuple[BasicBlock, Value]] = field(default_factory=list)
    arguments: Sequence[Value] = ()
    loop_exit: BasicBlock | None = None
    variables: set[str] = field(default_factory=set)
    """The names that the user gave. The simulator's own functions have none."""

    def inline(self, arguments: Sequence[Value], caller: Location | None) -> Value:
        """Write the function where the code has got to, and return its result."""
        code, before = self.code, self.code.location
        self.arguments, source = arguments, self.typed.function.__code__
        graph = compute_cfg_from_blocks(self.typed.blocks)
        self.blocks = {label: BasicBlock() for label in graph.topo_order()}
        for label in self.blocks:
            for phi in self._phis(label):
                self.values[phi.target.name] = storage(code, self._type(phi.target))
        if is_users := not functions.is_ours(source.co_filename):
            self.variables = {*source.co_varnames, *source.co_cellvars}
            code.sources[source] = None
            code.mark(
                "frame", start := Location(source.co_filename, source.co_name, source.co_firstlineno, caller)
            )
        code.end("jump", self.blocks[min(self.blocks)])
        for label, code.block in self.blocks.items():
            marked = None
            for statement in self.typed.blocks[label].body:
                if is_users:
                    code.location = Location(source.co_filename, source.co_name, statement.loc.line, caller)
                    if code.location != marked and _is_work(statement):
                        code.mark("line", marked := code.location)
                self._statement(statement, label)
        after = BasicBlock()
        result = (
            self.returns[0][1] if len(self.returns) == 1 else storage(code, self.typed.signature.return_type)
        )
        for code.block, value in self.returns:
            if value is not result:
                code.move(list(leaves(result)), list(leaves(value)))
            if is_users:
                code.mark("leave", start)
            code.end("jump", after)
        code.block, code.location = after, before
        return result

    def _type(self, variable: Any) -> Any:
        return self.typed.types[variable.name]

    def _given(self, *variables: Any) -> tuple[list[Value], list[Any]]:
        return [self.values[each.name] for each in variables], [self._type(each) for each in variables]

    def _phis(self, label: int) -> list[Any]:
        assignments = self.typed.blocks[label].find_insts(ir.Assign)
        return [each for each in assignments if isinstance(each.value, ir.Expr) and each.value.op == "phi"]

    def _statement(self, statement: Any, label: int) -> None:
        code = self.code
        match statement:
            case ir.Assign(value=ir.Expr(op="phi")) | ir.Del():
                pass
            case ir.Assign(target=target):
                code.statement, code.variable = id(statement), self._users_name(target, label)
                value, type_ = self._expression(statement.value, self._type(target))
                self.values[target.name] = value = cast(code, value, type_, self._type(target))
                name = target.name.split(".")[0]
                if name in self.variables and (shown := described(value, self._type(target))):
                    code.mark("variable", Variable(name, code.location, shown[0]), *shown[1])
            case ir.SetItem(index=index) | ir.StaticSetItem(index_var=index):
                if isinstance(self._type(statement.target), types.Record) and isinstance(
                    statement, ir.StaticSetItem
                ):
                    self._set_field(statement, statement.index)
                else:
                    self.invoke(operator.setitem, *self._given(statement.target, index, statement.value))
            case ir.SetAttr() if isinstance(self._type(statement.target), types.Record):
                self._set_field(statement, statement.attr)
            case ir.SetAttr():
                raise CompileError(
                    f"{statement.attr} of {in_words(self._type(statement.target))} cannot be assigned"
                )
            case ir.Print():
                self.invoke(print, *self._spread(statement))
            case ir.Jump():
                self._go(label, statement.target)
            case ir.Branch():
                self._branch(statement, label)
            case ir.Return():
                (value,), (type_,) = self._given(statement.value)
                result = cast(code, value, type_, self.typed.signature.return_type)
                self.returns.append((code.block, result))
            case ir.StaticRaise():
                code.end("exit", detail=(code.site(), statement.exc_class, statement.exc_args or ()))
            case ir.DynamicRaise():
                raise CompileError("an exception in a kernel can carry only constants")
            case _:
                raise Unsupported(f"this kind of statement ({type(statement).__name__})")

    def _set_field(self, statement: Any, name: str | int) -> None:
        (view, value), (record, type_) = self._given(statement.target, statement.value)
        arrays.set_item(
            self.code, view, record, NOTHING, types.literal(_field_name(record, name)), value, type_
        )

    def _users_name(self, variable: Any, label: int) -> str:
        """Return the name of the first variable of the user's that gets this value."""
        names = [variable.name]
        if variable.is_temp:
            copies = self.typed.blocks[label].find_insts(ir.Assign)
            names += [
                each.target.name
                for each in copies
                if isinstance(each.value, ir.Var) and each.value.name == variable.name
            ]
        return next((name.split(".")[0] for name in names if not name.startswith("$")), "array")

    def _branch(self, statement: Any, label: int) -> None:
        code = self.code
        if self.loop_exit:
            arms, self.loop_exit = [code.block, self.loop_exit], None
        else:
            condition, arms = self.invoke(bool, *self._given(statement.cond))[0], [BasicBlock(), BasicBlock()]
            if isinstance(condition, Constant):
                code.end("jump", arms[not condition.value])
            else:
                code.end("branch", *arms, operands=(condition,))
        for code.block, target in zip(arms, (statement.truebr, statement.falsebr), strict=True):
            self._go(label, target)

    def _go(self, label: int, target: int) -> None:
        """End a block by going to another, and give that one's phis their values on the way."""
        targets: list[Any] = []
        sources: list[Any] = []
        for phi in self._phis(target):
            incoming = dict(zip(phi.value.incoming_blocks, phi.value.incoming_values, strict=True)).get(label)
            if not isinstance(incoming, ir.Var) or incoming.name not in self.values:
                name, held = phi.target.name.split(".")[0], self.values[phi.target.name]
                if name in self.variables and not isinstance(held, Walk):  # Compiled code gives it zeros.
                    origin = self.code.origin(f"the thread never assigned {name}")
                    targets += leaves(held)
                    sources += [
                        Constant(self.code.zeros[each.number], origin=origin) for each in leaves(held)
                    ]
                continue
            value = cast(self.code, self.values[incoming.name], self._type(incoming), self._type(phi.target))
            if isinstance(value, Walk):
                if self.values[phi.target.name] not in (NOTHING, value):
                    raise Unsupported("a variable that holds one iterator or another")
                self.values[phi.target.name] = value
            elif value != NOTHING:
                targets += leaves(self.values[phi.target.name])
                sources += leaves(value)
        self.code.move(targets, sources)
        self.code.end("jump", self.blocks[target])

    def _expression(self, expression: Any, wanted: Any) -> tuple[Value, Any]:
        """Return a value and its type. `wanted` is the type of the variable that gets it."""
        code = self.code
        match expression:
            case ir.Arg(index=index):
                return self.arguments[index], self.typed.signature.args[index]
            case ir.Const() | ir.Global() | ir.FreeVar():
                return self._named(expression.value, getattr(expression, "name", ""), wanted), wanted
            case ir.Var():
                return self.values[expression.name], self._type(expression)
        match expression.op:
            case "binop" | "inplace_binop":
                return self.invoke(expression.fn, *self._given(expression.lhs, expression.rhs))
            case "unary":
                return self.invoke(expression.fn, *self._given(expression.value))
            case "call":
                names, variables = [name for name, _ in expression.kws], [each for _, each in expression.kws]
                keywords = [dict(zip(names, column, strict=True)) for column in self._given(*variables)]
                callee = self.values[expression.func.name], self._type(expression.func)
                return self._call(*callee, *self._spread(expression), *keywords)
            case "build_tuple":
                values, types_ = self._given(*expression.items)
                return tuple(values), types.Tuple(types_)
            case "null" | "undef":
                return storage(code, wanted), wanted
        (value,), (type_,) = self._given(expression.value)
        match expression.op:
            case "cast":
                return value, type_
            case "getattr":
                found = context().resolve_getattr(type_, expression.attr)
                return self._attribute(value, type_, expression.attr, found), found
            case "static_getitem" if isinstance(type_, types.BaseTuple) and isinstance(
                expression.index, int | slice
            ):
                found = type_.types[expression.index]
                return value[expression.index], types.Tuple(found) if isinstance(found, tuple) else found
            case "static_getitem" if isinstance(type_, types.EnumClass):
                return constant(code, type_.instance_class[expression.index], wanted), wanted
            case "static_getitem" if isinstance(expression.index, str) or isinstance(type_, types.Record):
                name = _field_name(type_, expression.index)
                found = context().resolve_static_getitem(type_, name).return_type
                return arrays.get_item(code, value, type_, NOTHING, types.literal(name), found), found
            case "static_getitem" | "getitem":
                index = expression.index if expression.op == "getitem" else expression.index_var
                return self.invoke(operator.getitem, *self._given(expression.value, index))
            case "getiter":
                return sequences.walk(code, value, type_), wanted
            case "iternext":
                # The rest of the block takes the item, so only threads that have one may run it.
                body, self.loop_exit = BasicBlock(), BasicBlock()
                code.counted_loops.add(code.block)
                code.end("branch", body, self.loop_exit, operands=(sequences.has_next(code, value),))
                return (sequences.take_next(code, value), Constant(np.True_)), wanted
            case "pair_first" | "pair_second":
                return (
                    (value[0], type_.first_type)
                    if expression.op == "pair_first"
                    else (value[1], type_.second_type)
                )
            case "exhaust_iter":
                found = type_ if isinstance(type_, types.BaseTuple) else wanted
                return sequences.unpack(code, value, type_, expression.count), found
        raise Unsupported(f"this kind of expression ({expression.op})")

    def _spread(self, call: Any) -> tuple[list[Value], list[Any]]:
        """Return a call's positional arguments, with any `*args` among them."""
        values, types_ = self._given(*call.args)
        if call.vararg:
            return [*values, *self.values[call.vararg.name]], [*types_, *self._type(call.vararg)]
        return values, types_

    def _named(self, value: Any, name: str, type_: Any) -> Value:
        entry = context().entry_of(value)
        if entry and isinstance(entry.rule, types.Type):
            return entry.behaviour(self.code)
        return constant(self.code, value, type_, name or "constant")

    def _attribute(self, value: Value, type_: Any, name: str, found: Any) -> Value:
        code = self.code
        if isinstance(type_, types.Optional):
            value, type_ = cast(code, value, type_, type_.type), type_.type
        if isinstance(found, Callee):
            return NOTHING if found.this is None else value
        if isinstance(type_, Namespace):
            entry = context().names.get(f"{type_.name}.{name}")
            return entry.behaviour(code) if entry else NOTHING
        if isinstance(type_, types.Module | types.EnumClass):
            owner = type_.pymod if isinstance(type_, types.Module) else type_.instance_class
            return self._named(getattr(owner, name), name, found)
        if isinstance(value, View):
            return arrays.attribute(code, value, type_, name, found)
        if isinstance(type_, types.BaseNamedTuple):
            return value[type_.fields.index(name)]
        if isinstance(type_, types.RangeType):
            return value[("start", "stop", "step").index(name)]
        if isinstance(type_, NUMBERS) and name in ("real", "imag", "value"):
            return value if name == "value" else code.apply(operator.attrgetter(name), value)
        if isinstance(found, types.NumberClass | types.DType | types.StringLiteral):
            return NOTHING
        raise Unsupported(f"{name} of {in_words(type_)}")

    def invoke(self, function: Any, values: Sequence[Value], types_: Sequence[Any]) -> tuple[Value, Any]:
        """Write a call of a function or an operator, and return its value and its type."""
        return self._call(NOTHING, context().type_of(function, function.__name__), values, types_, {}, {})

    def _call(
        self, owner: Value, callee: Any, values: Sequence[Value], types_: Sequence[Any],
        named_values: Mapping[str, Value], named_types: Mapping[str, Any],
    ) -> tuple[Value, Any]:  # fmt: skip
        code = self.code
        if isinstance(callee, types.NumberClass):
            return cast(code, values[0], types_[0], callee.instance_type), callee.instance_type
        if isinstance(callee, types.NamedTupleClass):
            found = context().resolve_function_type(callee, tuple(types_), dict(named_types)).return_type
            order = [name for name in found.fields if name in named_values]
            pairs = zip(
                [*values, *map(named_values.get, order)],
                [*types_, *map(named_types.get, order)],
                found,
                strict=True,
            )
            return tuple(cast(code, *each) for each in pairs), found
        if isinstance(callee, types.ExceptionClass):
            return NOTHING, types.ExceptionInstance(callee.exc_class)
        if not isinstance(callee, Callee):
            raise Unsupported(f"a call of {in_words(callee)}")
        resolved = context().resolve(callee, types_, named_types)
        if callee.this is not None:
            values, types_ = [owner, *values], [callee.this, *types_]
        entry = context().names.get(callee.name)
        parameters = resolved.function if isinstance(resolved, Typed) else entry.rule if entry else None
        if parameters:
            is_packed = isinstance(resolved, Typed)
            values = functions.fold(
                "", parameters, values, named_values, lambda _: NOTHING, tuple if is_packed else None
            )
            types_ = functions.fold(
                "",
                parameters,
                types_,
                named_types,
                types.Omitted,
                types.StarArgTuple.from_types if is_packed else None,
            )
        else:
            values, types_ = [*values, *named_values.values()], [*types_, *named_types.values()]
        if not isinstance(resolved, Typed):
            assert entry is not None
            return entry.behaviour(Call(code, values, types_, resolved, self.invoke)), resolved.return_type
        arguments = [
            each[0] if each[1] == each[2] else cast(code, *each)
            for each in zip(values, types_, resolved.signature.args, strict=True)
        ]
        function = _Function(code, resolved, self.routines)
        was_debugged = code.is_debugged
        if entry is None:
            code.is_debugged = bool(functions.options_of(callee.target).get("debug"))
        result = (
            function.recurse(arguments)
            if resolved.is_recursive
            else function.inline(arguments, code.location)
        )
        code.is_debugged = was_debugged
        if not functions.is_ours(resolved.function.__code__.co_filename):
            code.mark("resume", code.location)
        return result, resolved.signature.return_type

    def recurse(self, arguments: Sequence[Value]) -> Value:
        """Write a real call, since the function calls itself. Its body is written once."""
        code, key = self.code, (self.typed.function, self.typed.signature.args)
        if key not in self.routines:
            caller = code.block
            code.block = entry = BasicBlock()
            parameters = tuple(storage(code, type_) for type_ in self.typed.signature.args)
            self.routines[key] = entry, parameters, storage(code, self.typed.signature.return_type)
            features, was_recursive, code.features, code.is_recursive = (
                code.features,
                code.is_recursive,
                set(),
                True,
            )
            value, code.is_recursive = self.inline(parameters, code.location), was_recursive
            if any(feature.endswith("barrier") for feature in code.features):
                raise Unsupported("a barrier in a function that calls itself")
            code.end("return", operands=tuple(leaves(value)), results=tuple(leaves(self.routines[key][2])))
            code.block, code.features = caller, code.features | features
        entry, parameters, returned = self.routines[key]
        result = storage(code, self.typed.signature.return_type)
        results = (*leaves(result), *leaves(returned))
        code.end(
            "call",
            BasicBlock(),
            entry,
            operands=tuple(leaves(tuple(arguments))),
            results=results,
            detail=tuple(leaves(parameters)),
        )
        return result
