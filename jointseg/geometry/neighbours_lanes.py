"""Eight numbers in one SIMD register, as a Numba type.

Numba vectorises only long inner loops, and the tree search has none. LLVM lowers these operations for any processor.
Numba does not notice a change here: delete the cache of neighbours_tree.py after one.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import models, overload, register_model

LANES = 8
intrinsic: Any = extending.intrinsic  # its annotations count the typing context as the caller's argument


class Lanes(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), LANES))


def _emits(signature: Any, emit: Callable[..., ir.Value]) -> tuple[Any, Callable[..., ir.Value]]:
    """What an intrinsic returns, where `emit(builder, *arguments)` writes its instructions."""
    return signature, lambda context, builder, _, arguments: emit(builder, *arguments)


def _row_pointer(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    lanes = context.get_value_type(Lanes(signature.args[0].dtype))
    return builder.gep(builder.bitcast(data, lanes.as_pointer()), [arguments[1]])


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """One row of a contiguous (rows, LANES) array of 4-byte numbers."""
    return Lanes(array.dtype)(array, types.intp), lambda *call: call[1].load(_row_pointer(*call), align=4)


@intrinsic
def store(_: Any, array: Any, row: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _row_pointer(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, Lanes(array.dtype)), generate


@intrinsic
def broadcast(_: Any, number: Any) -> Any:
    def emit(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        first = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _emits(Lanes(number)(number), emit)


@intrinsic
def if_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """In each lane, `then if left < right else otherwise`."""
    signature = then(left, right, then, otherwise)
    return _emits(signature, lambda builder, a, b, x, y: builder.select(builder.fcmp_ordered("<", a, b), x, y))


@intrinsic
def lanes_less(_: Any, left: Any, right: Any) -> Any:
    """A byte with one bit set for each lane in which `left < right`."""
    signature = types.uint8(left, right)
    return _emits(signature, lambda builder, a, b: builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(LANES)))


def _define(operation: Callable[..., Any], instruction: Callable[..., ir.Value]) -> None:
    apply = intrinsic(lambda _, left, right: _emits(left(left, right), instruction))
    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, Lanes) and a == b else None)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
