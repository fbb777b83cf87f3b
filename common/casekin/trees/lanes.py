"""Sixteen float32 values that kernels treat as one number.

Numba vectorises only loops that it judges long enough, and then keeps their sums in memory.
With this type a tile of sixteen boxes is tested in registers, on any processor that LLVM knows.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, tiles: Any, tile: Any, axis: Any) -> Any:
    """Read `tiles[tile, axis, :]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(tiles)(context, builder, args[0])
        indices = [context.cast(builder, args[i], signature.args[i], types.intp) for i in (1, 2)]
        indices.append(context.get_constant(types.intp, 0))
        first = cgutils.get_item_pointer(context, builder, tiles, array, indices)
        return builder.load(builder.bitcast(first, _VECTOR.as_pointer()), align=4)

    return _lanes(tiles, tile, axis), emit


@intrinsic  # type: ignore[untyped-decorator]
def spread(_: Any, value: Any) -> Any:
    """Put one number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _lanes(types.float32), emit


@intrinsic  # type: ignore[untyped-decorator]
def lane(_: Any, values: Any, index: Any) -> Any:
    return types.float32(_lanes, types.intp), lambda _, ops, __, args: ops.extract_element(*args)


@intrinsic  # type: ignore[untyped-decorator]
def root(_: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        sqrt = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f32")
        return builder.call(sqrt, args)

    return _lanes(_lanes), emit


@intrinsic  # type: ignore[untyped-decorator]
def larger(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return _lanes(_lanes, _lanes), emit


@intrinsic  # type: ignore[untyped-decorator]
def at_most(_: Any, values: Any, limit: Any) -> Any:
    """Return an integer with bit i set where lane i does not exceed its limit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered("<=", *args), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(_lanes, _lanes), emit


def _define(symbol: Any, instruction: str) -> None:
    @intrinsic  # type: ignore[untyped-decorator]
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=["contract"])

        return _lanes(_lanes, _lanes), emit

    def choose(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if left == right == _lanes else None

    overload(symbol, strict=False)(choose)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
