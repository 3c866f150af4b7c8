"""Translate a kernel from numba's typed IR into our own, which `ir.py` describes.

numba's IR is a set of labelled blocks of simple statements, such as `$4 = a[i]`, where `$` marks a temporary. It
is in static single assignment (SSA) form: each variable is assigned by only one statement, so `x = 0; x += 1` uses
two variables, `x` and `x.1`. Where two paths join, `x.2 = phi(x, x.1)` takes the one from the path that was taken.

The translator visits each statement once, and remembers which operands hold each variable (see `values.py`).

- For an operator or a built-in function, its entry in `names/` emits the instructions.
- A phi gets its own registers, and each block that jumps to it first copies a value into them.
- A device function is inlined: its body is translated again for each call. Only a recursive one is really called.
"""

import linecache
import operator
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
from numba import types

from explainer.base.locations import Location
from explainer.simulator.frontend import functions, values
from explainer.simulator.frontend.builder import TRUE, ZERO, Builder
from explainer.simulator.frontend.float64 import Float64Operation, is_float64_arithmetic
from explainer.simulator.frontend.inference import Callee, Namespace, TypedFunction
from explainer.simulator.frontend.internals import compute_cfg_from_blocks, ir
from explainer.simulator.frontend.ir import BasicBlock, Immediate, Program, Register, Variable
from explainer.simulator.frontend.names import arrays, sequences
from explainer.simulator.frontend.names.calls import Call
from explainer.simulator.frontend.names.table import context
from explainer.simulator.frontend.program import finish
from explainer.simulator.frontend.refusals import CompileError, NotRunnable, Unsupported, in_words
from explainer.simulator.frontend.values import NOTHING, TypedValue, Value, cast, new_registers, operands_of


def translate(function: Any, argument_types: tuple[Any, ...], is_debugged: bool = False) -> Program:
    """Return a kernel's program for these argument types. Raise CompileError or Unsupported if it has none."""
    builder = Builder(functions.first_line(function), is_debugged)
    with context().session():
        try:
            typed = context().typed(function, argument_types)
            if typed.signature.return_type != types.none:
                location = builder.location._replace(line=_line_that_returns_a_value(typed))
                raise CompileError("a kernel cannot return a value; write the result to an array", location)
            positions = count()
            arguments = [_kernel_argument(builder, type_, positions) for type_ in argument_types]
            _Translator(builder, typed, arguments).inline(caller=None)
        except NotRunnable as error:
            error.location = error.location or builder.location
            raise
    return finish(builder)


def _line_that_returns_a_value(typed: TypedFunction) -> int:
    ends = [block.terminator for block in typed.blocks.values() if isinstance(block.terminator, ir.Return)]
    return int(next((end for end in ends if typed.types[end.value.name] != types.none), ends[0]).loc.line)


def _kernel_argument(builder: Builder, type_: Any, positions: Iterator[int]) -> Value:
    """Return one argument. Its numbers and memories are taken in the order in which `arguments.bind` lists them."""
    if isinstance(type_, types.BaseTuple):
        return tuple(_kernel_argument(builder, member, positions) for member in type_)
    if type_ == types.none:
        return NOTHING
    values.dtype_of(type_.dtype if isinstance(type_, types.Array) else type_)  # Reject an unsupported type.
    if not isinstance(type_, types.Array | types.Record):
        return builder.launch_value("argument", next(positions))
    memory = Immediate(np.int64(builder.array_argument_count), is_memory=True)
    builder.array_argument_count += 1
    axes = types.UniTuple(types.int64, getattr(type_, "ndim", 0))
    shape, strides = _kernel_argument(builder, axes, positions), _kernel_argument(builder, axes, positions)
    return values.ArrayView(memory, ZERO, shape, strides)


def _source_name(variable: Any) -> str:
    """Return a variable's name without its SSA version: `x` for `x.1`."""
    return str(variable.name).split(".")[0]


def _has_exact_line(statement: Any) -> bool:
    """Return whether a statement comes from the line that it names. Those that numba adds name a line nearby."""
    match statement:
        case ir.Jump(loc=place):
            return linecache.getline(place.filename, place.line).split()[:1] in (["break"], ["continue"])
        case ir.Del() | ir.Assign(value=ir.Arg() | ir.Expr(op="phi")):
            return False
        case ir.Assign(value=ir.Var(), target=target):
            return not target.name.startswith("$phi")
    return True


class _Translator:
    """Translates the body of one function, for one call of it."""

    def __init__(self, builder: Builder, typed: TypedFunction, arguments: Sequence[Value]) -> None:
        self.builder, self.typed, self.arguments = builder, typed, arguments
        self.source = typed.function.__code__
        # The simulator's own device functions get no marks, so their work is reported on the user's line.
        self.is_user_code = not functions.is_ours(self.source.co_filename)
        self.user_variables = (
            {*self.source.co_varnames, *self.source.co_cellvars} if self.is_user_code else ()
        )
        self.variables: dict[str, Value] = {}
        self.blocks = {label: BasicBlock() for label in compute_cfg_from_blocks(typed.blocks).topo_order()}
        self.returns: list[tuple[BasicBlock, Value]] = []
        self.loop_exit: BasicBlock | None = None  # Set by a `for` loop's iternext, for the branch after it.

    def inline(self, caller: Location | None) -> Value:
        """Emit the function's body at the builder's current position, and return its result."""
        builder, call_location = self.builder, self.builder.location
        start = functions.first_line(self.typed.function)._replace(caller=caller)
        for label in self.blocks:
            for phi in self._phis(label):
                self.variables[phi.target.name] = new_registers(builder, self._type(phi.target))
        if self.is_user_code:
            builder.sources[self.source] = None
            builder.mark("frame", start)
        builder.end("jump", self.blocks[min(self.blocks)])
        for label in self.blocks:
            self._block(label, start)
        result = self._join_returns(start)
        builder.location = call_location
        return result

    def _block(self, label: int, start: Location) -> None:
        self.builder.block = self.blocks[label]
        marked_line = None
        for statement in self.typed.blocks[label].body:
            if self.is_user_code:
                self.builder.location = start._replace(line=statement.loc.line)
                if statement.loc.line != marked_line and _has_exact_line(statement):
                    self.builder.mark("line", self.builder.location)
                    marked_line = statement.loc.line
            self._statement(statement, label)

    def _join_returns(self, start: Location) -> Value:
        """Make every `return` jump to one new block, where the caller continues. Return the function's result."""
        builder, after = self.builder, BasicBlock()
        if len(self.returns) == 1:
            result = self.returns[0][1]
        else:
            result = new_registers(builder, self.typed.signature.return_type)
        for block, value in self.returns:
            builder.block = block
            if value is not result:
                builder.copy(operands_of(result), operands_of(value))
            if self.is_user_code:
                builder.mark("leave", start)
            builder.end("jump", after)
        builder.block = after
        return result

    def _type(self, variable: Any) -> Any:
        return self.typed.types[variable.name]

    def _read(self, variable: Any) -> TypedValue:
        return TypedValue(self.variables[variable.name], self._type(variable))

    def _apply(self, function: Any, *variables: Any) -> TypedValue:
        return invoke(self.builder, function, *map(self._read, variables))

    def _phis(self, label: int) -> list[Any]:
        assignments = self.typed.blocks[label].find_insts(ir.Assign)
        return [phi for phi in assignments if isinstance(phi.value, ir.Expr) and phi.value.op == "phi"]

    def _statement(self, statement: Any, label: int) -> None:
        builder = self.builder
        match statement:
            case ir.Assign(value=ir.Expr(op="phi")) | ir.Del():
                pass
            case ir.Assign():
                self._assign(statement, label)
            case ir.StaticSetItem(target=target, index=key) | ir.SetAttr(target=target, attr=key) if (
                isinstance(self._type(target), types.Record)
            ):
                arrays.set_field(builder, self._read(target), key, self._read(statement.value))
            case ir.SetItem(index=index) | ir.StaticSetItem(index_var=index):
                self._apply(operator.setitem, statement.target, index, statement.value)
            case ir.SetAttr(target=target):
                raise CompileError(f"{statement.attr} of {in_words(self._type(target))} cannot be assigned")
            case ir.Print():
                invoke(builder, print, *self._positional_arguments(statement))
            case ir.Jump():
                self._jump(label, statement.target)
            case ir.Branch():
                self._branch(statement, label)
            case ir.Return():
                result = cast(builder, self._read(statement.value), self.typed.signature.return_type)
                self.returns.append((builder.block, result))
            case ir.StaticRaise():
                builder.end("exit", detail=(builder.site(), statement.exc_class, statement.exc_args or ()))
            case ir.DynamicRaise():
                raise CompileError("an exception in a kernel can have only constants as its arguments")
            case _:
                raise Unsupported(f"this kind of statement ({type(statement).__name__})")

    def _assign(self, statement: Any, label: int) -> None:
        builder, name, type_ = self.builder, _source_name(statement.target), self._type(statement.target)
        builder.statement_id, builder.array_name = id(statement), self._array_name(statement.target, label)
        value = cast(builder, self._expression(statement.value, type_), type_)
        self.variables[statement.target.name] = value
        varies = isinstance(value, Register) and not value.is_uniform
        if varies and self.is_user_code and is_float64_arithmetic(self.typed, statement):
            builder.mark("float64", Float64Operation(builder.location, self.typed, statement))
        if name in self.user_variables and (form := values.form_of(TypedValue(value, type_))):
            builder.mark("variable", Variable(name, builder.location, form), *operands_of(value))

    def _array_name(self, variable: Any, label: int) -> str:
        """Return the name of the user's variable that gets this value, directly or from a temporary."""
        if not variable.is_temp:
            return _source_name(variable)
        for copy in self.typed.blocks[label].find_insts(ir.Assign):
            if (
                isinstance(copy.value, ir.Var)
                and copy.value.name == variable.name
                and not copy.target.is_temp
            ):
                return _source_name(copy.target)
        return "array"

    def _branch(self, statement: Any, label: int) -> None:
        builder = self.builder
        if self.loop_exit:
            if_true, if_false, self.loop_exit = builder.block, self.loop_exit, None
        else:
            if_true, if_false = BasicBlock(), BasicBlock()
            condition = self._apply(bool, statement.cond).value
            if isinstance(condition, Immediate):
                builder.end("jump", if_true if condition.value else if_false)
            else:
                builder.end("branch", if_true, if_false, operands=(condition,))
        for block, to_label in ((if_true, statement.truebr), (if_false, statement.falsebr)):
            builder.block = block
            self._jump(label, to_label)

    def _jump(self, from_label: int, to_label: int) -> None:
        """End the current block with a jump, after copying values into the phis of the block that it jumps to."""
        targets: list[Any] = []
        sources: list[Any] = []
        for phi in self._phis(to_label):
            incoming, current = self._incoming_value(phi, from_label), self.variables[phi.target.name]
            if isinstance(incoming, values.IteratorState):
                if current not in (NOTHING, incoming):
                    raise Unsupported("a variable that holds different iterators on different paths")
                self.variables[phi.target.name] = incoming
            elif incoming != NOTHING:
                targets.extend(operands_of(current))
                sources.extend(operands_of(incoming))
        self.builder.copy(targets, sources)
        self.builder.end("jump", self.blocks[to_label])

    def _incoming_value(self, phi: Any, from_label: int) -> Value:
        """Return the value that a phi takes on the path from one block."""
        variable = dict(zip(phi.value.incoming_blocks, phi.value.incoming_values, strict=True)).get(
            from_label
        )
        if isinstance(variable, ir.Var) and variable.name in self.variables:
            return cast(self.builder, self._read(variable), self._type(phi.target))
        name, registers = _source_name(phi.target), self.variables[phi.target.name]
        if name not in self.user_variables or isinstance(registers, values.IteratorState):
            return NOTHING
        # The variable has no value on this path. numba gives it zeros, and we also mark them as undefined.
        origin = self.builder.origin(f"the thread never assigned {name}")
        return values.zeros_like(self.builder, registers, origin)

    def _expression(self, expression: Any, wanted: Any) -> TypedValue:
        """Translate the right side of an assignment. `wanted` is the type of the variable on its left."""
        builder = self.builder
        match expression:
            case ir.Arg(index=index):
                return TypedValue(self.arguments[index], self.typed.signature.args[index])
            case ir.Const() | ir.Global() | ir.FreeVar():
                name = getattr(expression, "name", "constant")
                return TypedValue(_global_value(builder, expression.value, name, wanted), wanted)
            case ir.Var():
                return self._read(expression)
        match expression.op:
            case "binop" | "inplace_binop":
                return self._apply(expression.fn, expression.lhs, expression.rhs)
            case "unary":
                return self._apply(expression.fn, expression.value)
            case "getitem":
                return self._apply(operator.getitem, expression.value, expression.index)
            case "static_getitem":
                return self._constant_index(expression, wanted)
            case "getattr":
                owner = self._read(expression.value)
                type_ = context().resolve_getattr(owner.type, expression.attr)
                return TypedValue(_attribute(builder, owner, expression.attr, type_), type_)
            case "call":
                keywords = {name: self._read(variable) for name, variable in expression.kws}
                arguments = self._positional_arguments(expression)
                return _call(builder, self._read(expression.func), arguments, keywords)
            case "build_tuple":
                return _pack(list(map(self._read, expression.items)))
            case "null" | "undef":
                return TypedValue(new_registers(builder, wanted), wanted)
            case "cast":
                return self._read(expression.value)
            case "getiter":
                return TypedValue(sequences.iterate(builder, self._read(expression.value)), wanted)
            case "iternext":
                # This gives the pair (item, whether there is one), and numba branches at the end of the block.
                # We branch first, because a thread that has no next item must not load one.
                iterator, self.loop_exit = self._read(expression.value).value, BasicBlock()
                builder.for_loop_headers.add(builder.block)
                has_next = sequences.has_next(builder, iterator)
                builder.end("branch", BasicBlock(), self.loop_exit, operands=(has_next,))
                return TypedValue((sequences.take_next(builder, iterator), TRUE), wanted)
            case "pair_first":
                pair = self._read(expression.value)
                return TypedValue(pair.value[0], pair.type.first_type)
            case "pair_second":
                return TypedValue(TRUE, types.boolean)
            case "exhaust_iter":  # As in `a, b = value`.
                packed = self._read(expression.value)
                if isinstance(packed.type, types.BaseTuple):
                    return packed
                return TypedValue(sequences.unpack(builder, packed, expression.count), wanted)
        raise Unsupported(f"this kind of expression ({expression.op})")

    def _constant_index(self, expression: Any, wanted: Any) -> TypedValue:
        """Translate `container[index]` for an index that is known at compile time."""
        container, index = self._read(expression.value), expression.index
        if isinstance(container.type, types.BaseTuple) and isinstance(index, int):
            return container.members()[index]
        if isinstance(container.type, types.BaseTuple) and isinstance(index, slice):
            return _pack(container.members()[index])
        if isinstance(container.type, types.EnumClass):
            member = container.type.instance_class[index]
            return TypedValue(values.constant(self.builder, member, wanted), wanted)
        if isinstance(index, str) or isinstance(container.type, types.Record):
            name = arrays.field_name(container.type, index)
            type_ = context().resolve_static_getitem(container.type, name).return_type
            return TypedValue(arrays.get_field(self.builder, container, name, type_), type_)
        return self._apply(operator.getitem, expression.value, expression.index_var)

    def _positional_arguments(self, call: Any) -> list[TypedValue]:
        starred = self._read(call.vararg).members() if call.vararg else []
        return [*map(self._read, call.args), *starred]


def _pack(members: Sequence[TypedValue], make_type: Any = types.Tuple) -> TypedValue:
    """Return a tuple of these values."""
    return TypedValue(tuple(value for value, _ in members), make_type([type_ for _, type_ in members]))


def _global_value(builder: Builder, value: Any, name: str, type_: Any) -> Value:
    """Return a literal, a global or a module's member. It is a constant, unless it is one like cuda.laneid."""
    builtin = context().builtin_for(value)
    if builtin and isinstance(builtin.type_rule, types.Type):
        return builtin.emit(builder)
    return values.constant(builder, value, type_, name)


def _attribute(builder: Builder, owner: TypedValue, name: str, result_type: Any) -> Value:
    value, type_ = owner = values.not_none(builder, owner)
    if isinstance(result_type, Callee):  # A method's value is the object that it belongs to.
        return NOTHING if result_type.this is None else value
    if isinstance(type_, Namespace):
        builtin = context().names.get(f"{type_.name}.{name}")
        return builtin.emit(builder) if builtin else NOTHING
    if isinstance(type_, types.Module | types.EnumClass):
        python_object = type_.pymod if isinstance(type_, types.Module) else type_.instance_class
        return _global_value(builder, getattr(python_object, name), name, result_type)
    if isinstance(value, values.ArrayView):
        return arrays.attribute(builder, owner, name, result_type)
    if isinstance(type_, types.BaseNamedTuple):
        return value[type_.fields.index(name)]
    if isinstance(type_, types.RangeType):
        return value[("start", "stop", "step").index(name)]
    if isinstance(type_, values.NUMBERS) and name in ("real", "imag", "value"):
        return value if name == "value" else builder.compute(operator.attrgetter(name), value)
    if isinstance(result_type, types.NumberClass | types.DType | types.StringLiteral):
        return NOTHING
    raise Unsupported(f"{name} of {in_words(type_)}")


def invoke(builder: Builder, function: Any, *arguments: TypedValue) -> TypedValue:
    """Translate a call of a Python function or operator, such as `bool` or `operator.add`."""
    return _call(builder, TypedValue(NOTHING, context().type_of(function, function.__name__)), arguments, {})


def _call(
    builder: Builder,
    function: TypedValue,
    arguments: Sequence[TypedValue],
    keywords: Mapping[str, TypedValue],
) -> TypedValue:
    callee = function.type
    argument_types = tuple(argument.type for argument in arguments)
    keyword_types = {name: argument.type for name, argument in keywords.items()}
    if isinstance(callee, types.NumberClass):  # As in int32(x).
        return TypedValue(cast(builder, arguments[0], callee.instance_type), callee.instance_type)
    if isinstance(callee, types.NamedTupleClass):
        type_ = context().resolve_function_type(callee, argument_types, keyword_types).return_type
        members = _pack([*arguments, *(keywords[name] for name in type_.fields if name in keywords)])
        return TypedValue(cast(builder, members, type_), type_)
    if isinstance(callee, types.ExceptionClass):
        return TypedValue(NOTHING, types.ExceptionInstance(callee.exc_class))
    if not isinstance(callee, Callee):
        raise Unsupported(f"a call of {in_words(callee)}")
    resolved = context().resolve(callee, argument_types, keyword_types)
    builtin = context().names.get(callee.name)
    if callee.this is not None:
        arguments = [TypedValue(function.value, callee.this), *arguments]
    if builtin and not isinstance(resolved, TypedFunction):
        arguments = functions.match_arguments("", builtin.type_rule, arguments, keywords, _omitted)
        return TypedValue(builtin.emit(Call(builder, arguments, resolved, invoke)), resolved.return_type)
    arguments = functions.match_arguments("", resolved.function, arguments, keywords, _omitted, _pack)
    converted = [cast(builder, *pair) for pair in zip(arguments, resolved.signature.args, strict=True)]
    was_debugged = builder.is_debugged
    if not builtin:
        builder.is_debugged = bool(functions.options_of(callee.target).get("debug"))
    if resolved.is_recursive:
        result = _call_recursive(builder, resolved, converted)
    else:
        result = _Translator(builder, resolved, converted).inline(builder.location)
    builder.is_debugged = was_debugged
    if not functions.is_ours(resolved.function.__code__.co_filename):
        builder.mark("resume", builder.location)
    return TypedValue(result, resolved.signature.return_type)


def _omitted(default: Any) -> TypedValue:
    return TypedValue(NOTHING, types.Omitted(default))


def _call_recursive(builder: Builder, typed: TypedFunction, arguments: Sequence[Value]) -> Value:
    """Emit a real call, because a recursive function cannot be inlined. Its body is translated at the first call."""
    key, result_type = (typed.function, typed.signature.args), typed.signature.return_type
    if key not in builder.recursive_functions:
        outer = builder.block, builder.features, builder.is_recursive
        builder.block, builder.features, builder.is_recursive = BasicBlock(), set(), True
        parameters = new_registers(builder, types.Tuple(typed.signature.args))
        returned = operands_of(new_registers(builder, result_type))
        builder.recursive_functions[key] = builder.block, operands_of(parameters), returned
        value = _Translator(builder, typed, parameters).inline(builder.location)
        builder.end("return", operands=operands_of(value), results=returned)
        features = builder.features
        if features & {"warp barrier", "block barrier", "grid barrier"}:
            raise Unsupported("a barrier in a recursive function")
        builder.block, builder.features, builder.is_recursive = outer
        builder.features |= features
    entry, parameters, returned = builder.recursive_functions[key]
    result = new_registers(builder, result_type)
    # The engine copies the second half of `results`, which `return` assigns, to the first half.
    results, operands = operands_of(result) + returned, operands_of(tuple(arguments))
    builder.end("call", BasicBlock(), entry, operands=operands, results=results, detail=parameters)
    return result
