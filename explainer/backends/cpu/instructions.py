"""Two intrinsics that numba lacks. LLVM compiles them to the best instructions that the processor has."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function, int32_t, voidptr_t
from numba.extending import intrinsic

WORDS_PER_LINE = 8
_WORD = ir.IntType(64)
_LINE = ir.VectorType(_WORD, WORDS_PER_LINE)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(get_or_insert_function(builder.module, signature, name), arguments)


@intrinsic
def common_bits(_typing: Any, one: Any, one_start: Any, other: Any, other_start: Any) -> Any:
    """Count the bits that are set in both arrays, in one cache line of 64-bit words from each start."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        starts = _address(context, builder, one, *values[:2]), _address(context, builder, other, *values[2:])
        lines = (builder.load(builder.bitcast(start, _LINE.as_pointer()), align=8) for start in starts)
        counts = _call(builder, "llvm.ctpop.v8i64", _LINE, builder.and_(*lines))
        return _call(builder, "llvm.vector.reduce.add.v8i64", _WORD, counts)

    return types.uint64(one, types.uint64, other, types.uint64), emit


@intrinsic
def prefetch(_typing: Any, array: Any, _index: Any) -> Any:
    """Start to fetch an element, without waiting for it. An index outside the array does no harm."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *values), voidptr_t)
        for_reading, into_every_cache, as_data = map(int32_t, (0, 3, 1))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, into_every_cache, as_data)

    return types.none(array, types.uint64), emit
