"""The names under `cuda`: thread positions, shared and local arrays, atomics, barriers and warp functions."""

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numba import float32, float64, int32, int64, types, uint32, uint64

from explainer.simulator.frontend import arithmetic, values
from explainer.simulator.frontend.builder import ZERO, Builder, integer
from explainer.simulator.frontend.inference import Builtin, Namespace
from explainer.simulator.frontend.internals import errors, parse_dtype, signature
from explainer.simulator.frontend.ir import (
    WARP_SIZE,
    BasicBlock,
    Collective,
    DeclaredArray,
    Immediate,
    Numbers,
)
from explainer.simulator.frontend.names import arrays
from explainer.simulator.frontend.names.calls import Call, one_of, pure
from explainer.simulator.frontend.refusals import CompileError, in_words, member_types
from explainer.simulator.frontend.values import NOTHING, TypedValue, Value, cast, dtype_of

INTEGERS = types.int8, types.int16, int32, int64, types.uint8, types.uint16, uint32, uint64
ATOMIC_INTEGERS = int32, uint32, int64, uint64
FLOATS = float32, float64
SHUFFLE_TYPES = int32, int64, *FLOATS
FULL_MASK = 0xFFFFFFFF
NO_ARGUMENTS = one_of(signature(types.none))


# A thread's position.


def _per_axis(combine: Callable[..., Numbers], *names: str) -> Builtin:
    """Return the entry for cuda.grid or cuda.gridsize, which combine the named positions on each axis."""

    def type_rule(ndim: Any) -> Any:
        if not isinstance(ndim, types.IntegerLiteral) or not 1 <= ndim.literal_value <= 3:
            raise CompileError("a grid has 1, 2 or 3 dimensions, and that number must be a constant")
        return signature(
            int64 if ndim.literal_value == 1 else types.UniTuple(int64, ndim.literal_value), ndim
        )

    def emit(call: Call) -> Value:
        results = []
        for axis in range(call.arguments[0].type.literal_value):
            results.append(
                call.builder.compute(combine, *(call.builder.position(name, axis) for name in names))
            )
        return tuple(results) if len(results) > 1 else results[0]

    return Builtin(type_rule, emit)


def _global_index(block: Numbers, block_size: Numbers, thread: Numbers) -> Numbers:
    return np.int64(block) * block_size + thread


def _active_mask(call: Call) -> Value:
    call.builder.features.add("activemask")
    return call.builder.emit("active_mask", None)


def _lower_lanes_mask(call: Call) -> Value:
    lane = call.builder.position("laneid")
    return call.builder.compute(lambda lane: np.uint32((1 << np.int64(lane)) - 1), lane)


# Memory.


def _array_rule(shape: Any, dtype: Any, alignment: Any = None) -> Any:
    lengths = member_types(shape)
    if not all(isinstance(length, types.IntegerLiteral) for length in lengths):
        raise CompileError(
            "the shape of a shared or local array must be made of constants, with no arithmetic or argument in it; "
            "compute it outside the kernel, and store it in a variable there"
        )
    with suppress(errors.NumbaError):
        if (element_type := parse_dtype(dtype)) is not None:
            return signature(types.Array(element_type, len(lengths), "C"), shape, dtype, alignment)
    raise CompileError("an array's dtype must be a numba or NumPy type, such as int32 or np.float64")


def _declare_array(space: str, call: Call) -> Value:
    builder, dtype = call.builder, dtype_of(call.result_type.dtype)
    shape = tuple(length.literal_value for length in member_types(call.arguments[0].type))
    alignment = getattr(call.arguments[2].type, "literal_value", None) or _default_alignment(dtype)
    array = DeclaredArray(builder.array_name, space, dtype, shape, alignment=alignment)
    if min(shape, default=1) < 1 and not array.is_dynamic:
        raise CompileError(f"a {space} array cannot have the shape {shape}")
    # All calls of a device function use the same shared array, but each has its own local array.
    memory = builder.declare(builder.statement_id if space == "shared" else object(), array)
    view = values.contiguous(memory, ZERO, shape, dtype.itemsize)
    if array.is_dynamic:
        return view._replace(shape=(builder.launch_value("dynamic_length", int(memory.value)),))
    if space == "local":
        memory_at_this_depth = builder.emit("declare", None, memory)
        return view._replace(memory=memory_at_this_depth) if builder.is_recursive else view
    return view


def _default_alignment(dtype: np.dtype[Any]) -> int:
    if dtype.fields:
        return 1  # numba declares a struct as an array of bytes.
    return dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize


def _breakpoint(call: Call) -> Value:
    call.builder.emit("breakpoint", None)
    return NOTHING


def _fence(scope: str, call: Call) -> Value:
    call.builder.features.add(f"{scope} fence")
    call.builder.emit("fence", scope)
    return NOTHING


def _without_none(type_: Any) -> Any:
    return type_.type if isinstance(type_, types.Optional) else type_


def _atomic(name: str, allowed: tuple[Any, ...], parameters: str = "array, index, value") -> Builtin:
    parameter_names = parameters.split(", ")

    def type_rule(*given: Any) -> Any:
        if len(given) != len(parameter_names):
            raise CompileError(f"cuda.atomic.{name} takes ({parameters})")
        array = _without_none(given[0])
        index = _without_none(given[1]) if "index" in parameter_names else int64
        if not isinstance(array, types.Array):
            raise CompileError(f"cuda.atomic.{name} takes an array and an index, not one of its elements")
        if array.dtype not in allowed:
            wanted = " or ".join(map(str, allowed))
            raise CompileError(
                f"cuda.atomic.{name} needs an array of {wanted}, not of {in_words(array.dtype)}"
            )
        indices = map(_without_none, member_types(index) if array.ndim > 1 else [index])
        are_numbers = [
            isinstance(part, types.Number | types.Boolean | types.IntEnumMember) for part in indices
        ]
        if len(are_numbers) != array.ndim or not all(are_numbers):
            raise CompileError(f"an atomic on {in_words(array)} cannot take the index {in_words(index)}")
        index = int64 if array.ndim == 1 else types.UniTuple(int64, array.ndim)
        wanted_types = {"array": array, "index": index, "old": array.dtype, "value": array.dtype}
        return signature(array.dtype, *map(wanted_types.get, parameter_names))

    def emit(call: Call) -> Value:
        builder, given = call.builder, dict(zip(parameter_names, call.converted(), strict=True))
        index = (
            TypedValue(given["index"], call.signature.args[1])
            if "index" in given
            else TypedValue(ZERO, int64)
        )
        element = arrays.select(builder, given["array"], index, "atomic")
        site = builder.site("atomic", dtype_of(call.result_type), "cas" if "old" in given else name)
        value = given["value"]
        return builder.emit("atomic", site, element.memory, element.offset, value, given.get("old", value))

    return Builtin(type_rule, emit)


# Barriers and warp functions. Each ends its basic block, because threads have to wait for each other there.


def _collective(name: str, scope: str, type_rule: Any) -> Builtin:
    collective = Collective(name, scope)

    def emit(call: Call) -> Value:
        builder, operands = call.builder, call.converted()
        if scope == "warp":
            mask = (
                cast(builder, TypedValue(operands[0], call.signature.args[0]), int64)
                if operands
                else integer(-1)
            )
            operands[:1] = [builder.compute(operator.and_, mask, integer(FULL_MASK))]
        if collective.orders_memory:
            builder.features.add(f"{scope} barrier")
        result = values.new_registers(builder, call.result_type)
        results = () if name == "barrier" else values.operands_of(result)
        detail = builder.site("warp" if scope == "warp" else "barrier"), collective
        builder.end("collective", BasicBlock(), operands=tuple(operands), results=results, detail=detail)
        return Immediate(np.int32(0)) if scope == "grid" else result

    return Builtin(type_rule, emit)


def _block_vote_rule(predicate: Any) -> Any:
    if isinstance(predicate, types.Boolean):
        raise CompileError("this barrier's predicate must be an integer, not a bool; write int32(condition)")
    return signature(int32, int32) if isinstance(predicate, types.Integer) else None


def _warp_vote(name: str, result_type: Any) -> Builtin:
    def type_rule(mask: Any, predicate: Any) -> Any:
        is_valid = isinstance(mask, types.Integer) and isinstance(predicate, types.Integer | types.Boolean)
        return signature(result_type, int64, types.boolean) if is_valid else None

    return _collective(name, "warp", type_rule)


def _shuffle_rule(mask: Any, value: Any, lane: Any) -> Any:
    value = types.unliteral(value)
    if value not in SHUFFLE_TYPES:
        raise CompileError(
            f"a shuffle takes int32, int64, float32 or float64, not {in_words(value)}; cast it first"
        )
    is_valid = isinstance(mask, types.Integer) and isinstance(lane, types.Integer)
    return signature(value, int64, value, int64) if is_valid else None


def _select_rule(test: Any, if_true: Any, if_false: Any) -> Any:
    type_ = types.unliteral(if_true)
    is_allowed = type_ in (*ATOMIC_INTEGERS, *FLOATS, types.int16, types.uint16)
    is_valid = is_allowed and isinstance(test, types.Boolean) and type_ == types.unliteral(if_false)
    return signature(type_, test, type_, type_) if is_valid else None


# The lambdas give the parameters the names that a call may use as keywords.
WARP_RULES = {
    "shfl": lambda mask, value, src_lane: _shuffle_rule(mask, value, src_lane),
    "shfl_up": lambda mask, value, delta: _shuffle_rule(mask, value, delta),
    "shfl_down": lambda mask, value, delta: _shuffle_rule(mask, value, delta),
    "shfl_xor": lambda mask, value, lane_mask: _shuffle_rule(mask, value, lane_mask),
    "match_any": one_of(*(signature(int32, int32, type_) for type_ in SHUFFLE_TYPES)),
    "match_all": one_of(
        *(signature(types.Tuple([int32, types.boolean]), int32, type_) for type_ in SHUFFLE_TYPES)
    ),
}
ATOMIC_TYPES = {
    **dict.fromkeys(("add", "sub", "max", "min", "nanmax", "nanmin"), (*ATOMIC_INTEGERS, *FLOATS)),
    **dict.fromkeys(("and_", "or_", "xor", "exch"), ATOMIC_INTEGERS),
    **dict.fromkeys(("inc", "dec"), (uint32, uint64)),
}
NAMES = {
    **{
        f"cuda.{name}.{letter}": Builtin(int32, partial(Builder.position, name=name, axis=axis))
        for name in ("threadIdx", "blockIdx", "blockDim", "gridDim")
        for axis, letter in enumerate("xyz")
    },
    "cuda.laneid": Builtin(int32, lambda builder: builder.position("laneid")),
    "cuda.warpsize": Builtin(int32, lambda builder: Immediate(np.int32(WARP_SIZE))),
    "cuda.grid": _per_axis(_global_index, "blockIdx", "blockDim", "threadIdx"),
    "cuda.gridsize": _per_axis(lambda blocks, size: np.int64(blocks) * size, "gridDim", "blockDim"),
    "cuda.activemask": Builtin(one_of(signature(uint32)), _active_mask),
    "cuda.lanemask_lt": Builtin(one_of(signature(uint32)), _lower_lanes_mask),
    "cuda.shared.array": Builtin(_array_rule, partial(_declare_array, "shared")),
    "cuda.local.array": Builtin(_array_rule, partial(_declare_array, "local")),
    "cuda.const.array_like": Builtin(
        lambda ndarray: signature(ndarray, ndarray), lambda call: call.converted()[0]
    ),
    "builtins.breakpoint": Builtin(NO_ARGUMENTS, _breakpoint),
    "cuda.threadfence": Builtin(NO_ARGUMENTS, partial(_fence, "grid")),
    "cuda.threadfence_system": Builtin(NO_ARGUMENTS, partial(_fence, "grid")),
    "cuda.threadfence_block": Builtin(NO_ARGUMENTS, partial(_fence, "block")),
    **{f"cuda.atomic.{name}": _atomic(name, allowed) for name, allowed in ATOMIC_TYPES.items()},
    "cuda.atomic.cas": _atomic("cas", ATOMIC_INTEGERS, "array, index, old, value"),
    "cuda.atomic.compare_and_swap": _atomic("compare_and_swap", ATOMIC_INTEGERS, "array, old, value"),
    "cuda.syncthreads": _collective("barrier", "block", NO_ARGUMENTS),
    "cuda.syncthreads_count": _collective("count", "block", _block_vote_rule),
    "cuda.syncthreads_and": _collective("and", "block", _block_vote_rule),
    "cuda.syncthreads_or": _collective("or", "block", _block_vote_rule),
    "cuda.cg.this_grid": Builtin(one_of(signature(Namespace("cuda.cg.GridGroup"))), lambda call: NOTHING),
    "cuda.cg.GridGroup.sync": _collective("barrier", "grid", one_of(signature(int32))),
    "cuda.syncwarp": _collective(
        "barrier", "warp", one_of(signature(types.none), signature(types.none, int32))
    ),
    "cuda.ballot_sync": _warp_vote("ballot", int32),
    **{f"cuda.{name}_sync": _warp_vote(name, types.boolean) for name in ("all", "any", "eq")},
    **{f"cuda.{name}_sync": _collective(name, "warp", type_rule) for name, type_rule in WARP_RULES.items()},
    "cuda.nanosleep": Builtin(one_of(signature(types.none, uint32)), lambda call: NOTHING),
    "cuda.popc": pure(arithmetic.count_ones, *(signature(type_, type_) for type_ in INTEGERS)),
    "cuda.clz": pure(arithmetic.leading_zeros, *(signature(type_, type_) for type_ in INTEGERS)),
    "cuda.ffs": pure(arithmetic.first_set, *(signature(uint32, type_) for type_ in INTEGERS)),
    "cuda.brev": pure(arithmetic.reverse_bits, signature(uint32, uint32), signature(uint64, uint64)),
    "cuda.fma": pure(
        arithmetic.fused_multiply_add, *(signature(type_, type_, type_, type_) for type_ in FLOATS)
    ),
    "cuda.cbrt": pure(np.cbrt, signature(float32, float32), signature(float64, float64)),
    "cuda.selp": Builtin(_select_rule, pure(arithmetic.choose).emit),
}
