"""The table of `cuda.*`: each name's signature, and what it does."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import types

from explainer.simulator.frontend import arithmetic
from explainer.simulator.frontend.builder import Code, integer
from explainer.simulator.frontend.inference import Name, Namespace
from explainer.simulator.frontend.internals import (
    errors,
    parse_dtype,
    signature,
)
from explainer.simulator.frontend.ir import WARP_SIZE, BasicBlock, Collective, Constant, Declared, Operand
from explainer.simulator.frontend.names import arrays
from explainer.simulator.frontend.names.calls import Call, f4, f8, i4, i8, one_of, pure, u4, u8
from explainer.simulator.frontend.refusals import CompileError, in_words
from explainer.simulator.frontend.values import NOTHING, Value, cast, contiguous, dtype_of, leaves, storage

INTEGERS = types.int8, types.int16, i4, i8, types.uint8, types.uint16, u4, u8
WORDS = i4, u4, i8, u8
SHUFFLED = i4, i8, f4, f8
FULL_MASK = 0xFFFFFFFF


# Where a thread is.


def _position(name: str, axis: int, code: Code) -> Operand:
    return code.at_launch("position", (name, axis), is_uniform=name.endswith("Dim"))


def _grid(combine: Callable[..., Any], *names: str) -> Name:
    def rule(ndim: Any) -> Any:
        if not isinstance(ndim, types.IntegerLiteral) or not 1 <= ndim.literal_value <= 3:
            raise CompileError("a grid has 1, 2 or 3 dimensions, and that number must be a constant")
        return signature(i8 if ndim.literal_value == 1 else types.UniTuple(i8, ndim.literal_value), ndim)

    def behaviour(call: Call) -> Value:
        axes = range(call.types_[0].literal_value)
        parts = tuple(
            call.code.apply(combine, *(_position(name, axis, call.code) for name in names)) for axis in axes
        )
        return parts if len(parts) > 1 else parts[0]

    return Name(rule, behaviour)


def _active_mask(call: Call) -> Value:
    call.code.features.add("activemask")
    return call.code.act("active_mask", None)


# Memory.


def _array_rule(shape: Any, dtype: Any, alignment: Any = None) -> Any:
    lengths = list(shape) if isinstance(shape, types.BaseTuple) else [shape]
    if not all(isinstance(length, types.IntegerLiteral) for length in lengths):
        raise CompileError(
            "the shape of a shared or local array must be made of constants, with no arithmetic or argument in it; "
            "work it out before the kernel, and give it a name"
        )
    try:
        element = parse_dtype(dtype)
    except errors.NumbaError:
        element = None
    if element is None:
        raise CompileError("an array's dtype must be a numba or NumPy type, such as int32 or np.float64")
    return signature(types.Array(element, len(lengths), "C"), shape, dtype, alignment)


def _array(space: str, call: Call) -> Value:
    code, given, dtype = call.code, call.types_[0], dtype_of(call.result.dtype)
    shape = tuple(
        length.literal_value for length in (given if isinstance(given, types.BaseTuple) else [given])
    )
    is_dynamic = space == "shared" and shape == (0,)
    if min(shape, default=1) < 1 and not is_dynamic:
        raise CompileError(f"a {space} array cannot have the shape {shape}")
    alignment = getattr(call.types_[2], "literal_value", None) or _alignment_of(dtype)
    # A shared array is one array wherever its function is called from.
    key = code.statement if space == "shared" else object()
    memory = code.declare(key, Declared(code.variable, space, dtype, shape, alignment=alignment))
    view = contiguous(memory, integer(0), shape, dtype.itemsize)
    if is_dynamic:
        return view._replace(shape=(code.at_launch("dynamic_length", int(memory.value), is_uniform=True),))
    if space == "local":
        own = code.act("declare", None, memory)
        return view._replace(memory=own) if code.is_recursive else view  # Each call has its own.
    return view


def _alignment_of(dtype: np.dtype[Any]) -> int:
    """numba lays a struct out as bytes."""
    return 1 if dtype.fields else dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize


def _breakpoint(call: Call) -> Value:
    call.code.act("breakpoint", None)
    return NOTHING


def _fence(scope: str) -> Name:
    def behaviour(call: Call) -> Value:
        call.code.features.add(f"{scope} fence")
        call.code.act("fence", scope)
        return NOTHING

    return Name(one_of(signature(types.none)), behaviour)


def _atomic(name: str, allowed: tuple[Any, ...], has_index: bool = True) -> Name:
    operation = name if has_index else "cas"
    count = 2 if operation == "cas" else 1

    def rule(*given: Any) -> Any:
        if len(given) != 1 + has_index + count:
            form = ["array", *["index"] * has_index, *["old", "value"][-count:]]
            raise CompileError(f"cuda.atomic.{name} takes ({', '.join(form)})")
        array, index = (each.type if isinstance(each, types.Optional) else each for each in given[:2])
        index = index if has_index else i8
        if not isinstance(array, types.Array):
            raise CompileError(f"cuda.atomic.{name} takes an array and an index, not one of its elements")
        if array.dtype not in allowed:
            raise CompileError(
                f"cuda.atomic.{name} needs an array of {' or '.join(map(str, allowed))}, not of {in_words(array.dtype)}"
            )
        parts = list(index) if isinstance(index, types.BaseTuple) and array.ndim > 1 else [index]
        parts = [part.type if isinstance(part, types.Optional) else part for part in parts]
        if len(parts) != array.ndim or not all(
            isinstance(part, types.Number | types.Boolean | types.IntEnumMember) for part in parts
        ):
            raise CompileError(f"an atomic on {in_words(array)} cannot take the index {in_words(index)}")
        index = i8 if array.ndim == 1 else types.UniTuple(i8, array.ndim)
        return signature(array.dtype, array, *[index] * has_index, *[array.dtype] * count)

    def behaviour(call: Call) -> Value:
        code, (view, *rest) = call.code, call.arguments()
        index, type_ = (rest[0], call.signature.args[1]) if has_index else (integer(0), i8)
        element = arrays.narrow(code, view, index, type_, "atomic")
        site = code.site("atomic", dtype_of(call.result), operation)
        return code.act("atomic", site, element.memory, element.offset, rest[-1], rest[-count])

    return Name(rule, behaviour)


# Barriers and warps.


def _collective(name: str, scope: str, rule: Any) -> Name:
    collective = Collective(name, scope)

    def behaviour(call: Call) -> Value:
        code, operands = call.code, call.arguments()
        if scope == "warp":
            mask = cast(code, operands[0], call.signature.args[0], i8) if operands else integer(-1)
            operands[:1] = [code.apply(operator.and_, mask, integer(FULL_MASK))]
        result = storage(code, call.result)
        results = () if name == "barrier" else tuple(leaves(result))
        code.features |= {f"{scope} barrier"} if collective.orders_memory else set()
        site = code.site("warp" if scope == "warp" else "barrier")
        code.end(
            "collective", BasicBlock(), operands=tuple(operands), results=results, detail=(site, collective)
        )
        return Constant(np.int32(0)) if scope == "grid" else result

    return Name(rule, behaviour)


def _block_vote_rule(predicate: Any) -> Any:
    if isinstance(predicate, types.Boolean):
        raise CompileError("a barrier's vote takes an integer, not a bool; write int32(condition)")
    return signature(i4, i4) if isinstance(predicate, types.Integer) else None


def _warp_vote(name: str, result: Any) -> Name:
    def rule(mask: Any, predicate: Any) -> Any:
        is_valid = isinstance(mask, types.Integer) and isinstance(predicate, types.Integer | types.Boolean)
        return signature(result, i8, types.boolean) if is_valid else None

    return _collective(name, "warp", rule)


def _shuffled(mask: Any, value: Any, amount: Any) -> Any:
    if (value := types.unliteral(value)) not in SHUFFLED:
        raise CompileError(
            f"a shuffle takes int32, int64, float32 or float64, not {in_words(value)}; cast it first"
        )
    return (
        signature(value, i8, value, i8)
        if isinstance(mask, types.Integer) and isinstance(amount, types.Integer)
        else None
    )


def _select_rule(test: Any, if_true: Any, if_false: Any) -> Any:
    type_ = types.unliteral(if_true)
    is_valid = isinstance(test, types.Boolean) and type_ == types.unliteral(if_false)
    return (
        signature(type_, test, type_, type_)
        if is_valid and type_ in (*WORDS, f4, f8, types.int16, types.uint16)
        else None
    )


# The parameters' names are those that a call may use as keywords.
WARP_RULES = {
    "shfl": lambda mask, value, src_lane: _shuffled(mask, value, src_lane),
    "shfl_up": lambda mask, value, delta: _shuffled(mask, value, delta),
    "shfl_down": lambda mask, value, delta: _shuffled(mask, value, delta),
    "shfl_xor": lambda mask, value, lane_mask: _shuffled(mask, value, lane_mask),
    "match_any": one_of(*(signature(i4, i4, each) for each in SHUFFLED)),
    "match_all": one_of(*(signature(types.Tuple([i4, types.boolean]), i4, each) for each in SHUFFLED)),
}
NAMES = {
    **{
        f"cuda.{name}.{letter}": Name(i4, partial(_position, name, axis))
        for name in ("threadIdx", "blockIdx", "blockDim", "gridDim")
        for axis, letter in enumerate("xyz")
    },
    "cuda.laneid": Name(i4, partial(_position, "laneid", 0)),
    "cuda.warpsize": Name(i4, lambda code: Constant(np.int32(WARP_SIZE))),
    "cuda.grid": _grid(
        lambda block, size, thread: np.int64(block) * size + thread, "blockIdx", "blockDim", "threadIdx"
    ),
    "cuda.gridsize": _grid(lambda blocks, size: np.int64(blocks) * size, "gridDim", "blockDim"),
    "cuda.activemask": Name(one_of(signature(u4)), _active_mask),
    "cuda.lanemask_lt": Name(
        one_of(signature(u4)),
        lambda call: call.code.apply(
            lambda lane: np.uint32((1 << np.int64(lane)) - 1), _position("laneid", 0, call.code)
        ),
    ),
    "cuda.shared.array": Name(_array_rule, partial(_array, "shared")),
    "cuda.local.array": Name(_array_rule, partial(_array, "local")),
    "cuda.const.array_like": Name(lambda ndarray: signature(ndarray, ndarray), lambda call: call.values[0]),
    "builtins.breakpoint": Name(one_of(signature(types.none)), _breakpoint),
    "cuda.threadfence": _fence("grid"),
    "cuda.threadfence_system": _fence("grid"),
    "cuda.threadfence_block": _fence("block"),
    **{
        f"cuda.atomic.{name}": _atomic(name, (*WORDS, f4, f8))
        for name in ("add", "sub", "max", "min", "nanmax", "nanmin")
    },
    **{f"cuda.atomic.{name}": _atomic(name, WORDS) for name in ("and_", "or_", "xor", "exch", "cas")},
    **{f"cuda.atomic.{name}": _atomic(name, (u4, u8)) for name in ("inc", "dec")},
    "cuda.atomic.compare_and_swap": _atomic("compare_and_swap", WORDS, has_index=False),
    "cuda.syncthreads": _collective("barrier", "block", one_of(signature(types.none))),
    **{
        f"cuda.syncthreads_{name}": _collective(name, "block", _block_vote_rule)
        for name in ("count", "and", "or")
    },
    "cuda.cg.this_grid": Name(one_of(signature(Namespace("cuda.cg.GridGroup"))), lambda call: NOTHING),
    "cuda.cg.GridGroup.sync": _collective("barrier", "grid", one_of(signature(i4))),
    "cuda.syncwarp": _collective("barrier", "warp", one_of(signature(types.none), signature(types.none, i4))),
    "cuda.ballot_sync": _warp_vote("ballot", i4),
    **{f"cuda.{name}_sync": _warp_vote(name, types.boolean) for name in ("all", "any", "eq")},
    **{f"cuda.{name}_sync": _collective(name, "warp", rule) for name, rule in WARP_RULES.items()},
    "cuda.nanosleep": Name(one_of(signature(types.none, u4)), lambda call: NOTHING),
    "cuda.popc": pure(arithmetic.count_ones, *(signature(type_, type_) for type_ in INTEGERS)),
    "cuda.clz": pure(arithmetic.leading_zeros, *(signature(type_, type_) for type_ in INTEGERS)),
    "cuda.ffs": pure(arithmetic.first_set, *(signature(u4, type_) for type_ in INTEGERS)),
    "cuda.brev": pure(arithmetic.reverse_bits, signature(u4, u4), signature(u8, u8)),
    "cuda.fma": pure(arithmetic.fused_multiply_add, signature(f4, f4, f4, f4), signature(f8, f8, f8, f8)),
    "cuda.cbrt": pure(np.cbrt, signature(f4, f4), signature(f8, f8)),
    "cuda.selp": Name(_select_rule, pure(arithmetic.choose).behaviour),
}
