"""The Numba type behind `lanes`, and the helpers that write LLVM code for it.

A value is an array of registers. LLVM would take one long vector apart lane by lane unless its width is a power of two.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

REGISTER_BYTES = 32  # AVX2's; at 64, quickshift's parent search runs out of registers
INT32 = ir.IntType(32)

# Callers leave out an intrinsic's first parameter, which Numba's own annotations do not tell a type checker.
intrinsic: Callable[..., Any] = extending.intrinsic


class Lanes(types.Type):
    """Numbers of one `dtype`, as many as fill a count of `registers`."""

    def __init__(self, dtype: Any, registers: int = 1) -> None:
        self.dtype, self.registers, self.per_register = dtype, registers, 8 * REGISTER_BYTES // dtype.bitwidth
        super().__init__(f"Lanes({dtype}, {registers * self.per_register})")

    @property
    def integers(self) -> "Lanes":
        """The type of the same bits as signed integers, and of a comparison: -1 where it holds, and 0 elsewhere."""
        return Lanes(types.Integer.from_bitwidth(self.dtype.bitwidth), self.registers)


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        register = ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.per_register)
        super().__init__(manager, lanes, ir.ArrayType(register, lanes.registers))


def common_type(*operands: Any) -> Lanes | None:
    """The one type of vector among operands that are otherwise scalars, if there is one."""
    vectors = {operand for operand in operands if not isinstance(operand, types.Number)}
    return next((vector for vector in vectors if isinstance(vector, Lanes)), None) if len(vectors) == 1 else None


def registers_of(context: Any, builder: Any, lanes: Lanes, kind: Any, value: Any) -> list[Any]:
    """The registers of a vector, or of a scalar that is converted and repeated to match `lanes`."""
    if isinstance(kind, Lanes):
        return cgutils.unpack_tuple(builder, value, kind.registers)
    empty = context.get_value_type(lanes).element(ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, lanes.dtype), INT32(0))
    return [builder.shuffle_vector(first, empty, ir.VectorType(INT32, lanes.per_register)(None))] * lanes.registers


def lanewise(operation: Callable[..., Any], scalars_as: Lanes | None = None) -> Callable[..., Any]:
    """A code generator that applies `operation(builder, *operands)` to each register.

    Scalar operands take the type `scalars_as`, by default the result's.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = scalars_as or signature.return_type
        operands = [registers_of(context, builder, lanes, *pair) for pair in zip(signature.args, values, strict=True)]
        return cgutils.pack_array(builder, [operation(builder, *each) for each in zip(*operands, strict=True)])

    return generate


def folded(operation: Callable[..., Any]) -> Callable[..., Any]:
    """A code generator that reduces a vector to a scalar, always in the same order."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        register = reduce(lambda a, b: operation(builder, a, b), cgutils.unpack_tuple(builder, values[0]))
        count = register.type.count
        for bit in reversed(range(count.bit_length() - 1)):
            partners = ir.VectorType(INT32, count)([lane ^ (1 << bit) for lane in range(count)])
            register = operation(builder, register, builder.shuffle_vector(register, register, partners))
        return builder.extract_element(register, INT32(0))

    return generate


def addresses(context: Any, builder: Any, lanes: Lanes, signature: Any, values: Any) -> list[Any]:
    """Where each register lies, for a call whose first arguments are an array and an index as `load` takes them."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    if isinstance(index_type, (types.Tuple, types.UniTuple)):
        parts = zip(cgutils.unpack_tuple(builder, values[1]), index_type.types, strict=True)
        index = [context.cast(builder, part, part_type, types.intp) for part, part_type in parts]
        first = cgutils.get_item_pointer(context, builder, array_type, array, index)
    else:
        row = context.cast(builder, values[1], index_type, types.intp)
        first = builder.gep(array.data, [builder.mul(row, row.type(lanes.registers * lanes.per_register))])
    first = builder.bitcast(first, context.get_value_type(lanes).element.as_pointer())
    return [builder.gep(first, [INT32(register)]) for register in range(lanes.registers)]


def smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), b, a)
