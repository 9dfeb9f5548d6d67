"""Eight floats as one value in numba, so that all of a voxel's channels take one instruction.

numba vectorises only long loops by itself. `load` gives such a value, which has +, - and *, also
with a float32 on the left.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8
_VECTOR, _INDEX = ir.VectorType(ir.FloatType(), WIDTH), ir.IntType(32)
_FAST = ("fast",)


class _Lanes(types.Type):
    pass


_LANES = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, WIDTH)(order))


def _define(symbol: Any, instruction: str) -> None:
    type_callable(symbol)(
        lambda context: (
            lambda a, b: _LANES if b == _LANES and a in (_LANES, types.float32) else None
        )
    )

    @lower_builtin(symbol, _LANES, _LANES)
    @lower_builtin(symbol, types.float32, _LANES)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = values
        if signature.args[0] != _LANES:
            left = _shuffled(builder, builder.insert_element(right, left, _INDEX(0)), [0] * WIDTH)
        return getattr(builder, instruction)(left, right, flags=_FAST)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


def _row(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Points into a contiguous float32 array that is seen as (rows, 8). Nothing checks the row."""
    kind = signature.args[0]
    assert kind.dtype == types.float32 and kind.layout == "C"
    data = context.make_array(kind)(context, builder, values[0]).data
    first = builder.gep(data, [builder.mul(values[1], values[1].type(WIDTH))])
    return builder.bitcast(first, _VECTOR.as_pointer())


@intrinsic
def load(context: Any, array: Any, row: Any) -> Any:
    def lower(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(_row(context, builder, *call), align=4)

    return _LANES(array, row), lower


@intrinsic
def store(context: Any, array: Any, row: Any, lanes: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _row(context, builder, signature, values), align=4)

    return types.void(array, row, lanes), lower


@intrinsic
def prefetch(context: Any, array: Any, row: Any) -> Any:
    """Ask for a row that will soon be loaded. One beyond the array does no harm."""

    def lower(context: Any, builder: Any, *call: Any) -> None:
        place = builder.bitcast(_row(context, builder, *call), ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [place.type, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [place, _INDEX(0), _INDEX(3), _INDEX(1)])

    return types.void(array, row), lower


@intrinsic
def total(context: Any, lanes: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = values[0]
        for half in (4, 2, 1):
            other = _shuffled(builder, vector, [n ^ half for n in range(WIDTH)])
            vector = builder.fadd(vector, other, flags=_FAST)
        return builder.extract_element(vector, _INDEX(0))

    return types.float32(lanes), lower


@intrinsic
def last(context: Any, lanes: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(values[0], _INDEX(WIDTH - 1))

    return types.float32(lanes), lower
