"""Short vectors for Numba kernels, which LLVM turns into the machine's SIMD instructions.

Numba vectorises only innermost loops, so sums over a window would pass through memory at every step. A `Lanes` value
stays in registers. Arithmetic and comparisons work lane by lane, and a scalar operand takes the lanes' type.
Nothing here checks bounds, and these functions can be called only from kernels. Numba notices only changes to a
kernel's own file, so delete the `__pycache__` folders after changing this one.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 8  # one AVX2 register; at 16 the parent search runs out of them

# Callers leave out an intrinsic's first parameter, which Numba's own annotations do not tell a type checker.
intrinsic: Callable[..., Any] = extending.intrinsic


class Lanes(types.Type):
    """The Numba type of `LANES` float32, int32 or boolean values."""

    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), LANES))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The elements from `array[index]` onwards along the last axis, which is contiguous. `index` is a tuple."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=1)

    return Lanes(array.dtype)(array, index), generate


@intrinsic
def load_part(_: Any, array: Any, index: Any, count: Any, otherwise: Any) -> Any:
    """As `load` on float32, but only the first `count` lanes touch memory. The rest are the scalar `otherwise`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        limit = _broadcast(context, builder, values[2], count, types.int32)
        mask = builder.icmp_signed("<", limit.type(list(range(LANES))), limit)
        rest = _broadcast(context, builder, values[3], otherwise, array.dtype)
        arguments = _address(context, builder, signature, values), ir.IntType(32)(1), mask, rest
        function = ir.FunctionType(rest.type, [argument.type for argument in arguments])
        name = f"llvm.masked.load.v{LANES}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, function, name), arguments)

    return Lanes(types.float32)(array, index, count, otherwise), generate


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=1)

    return types.void(array, index, Lanes(array.dtype)), generate


@intrinsic
def fill(_: Any, value: Any) -> Any:
    """One scalar in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _broadcast(context, builder, values[0], value, value)

    return Lanes(value)(value), generate


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """As `numpy.where`. `otherwise` may be a scalar."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(values[0], values[1], _broadcast(context, builder, values[2], otherwise, chosen.dtype))

    return chosen(mask, chosen, otherwise), generate


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    """Whether any lane is true."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.is_not_null(builder, builder.bitcast(values[0], ir.IntType(LANES)))

    return types.boolean(mask), generate


@intrinsic
def reinterpret(_: Any, lanes: Any) -> Any:
    """The bits of float32 lanes as int32, or the reverse."""
    result = Lanes(types.int32 if lanes.dtype == types.float32 else types.float32)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(lanes), generate


@intrinsic
def truncate(_: Any, lanes: Any) -> Any:
    """float32 lanes as int32, rounded towards zero. They must be in range."""
    result = Lanes(types.int32)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fptosi(values[0], context.get_value_type(result))

    return result(lanes), generate


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    parts = zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True)
    index = [context.cast(builder, part, part_type, types.intp) for part, part_type in parts]
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, context.get_value_type(Lanes(array_type.dtype)).as_pointer())


def _broadcast(context: Any, builder: Any, value: Any, value_type: types.Type, dtype: types.Type) -> Any:
    if isinstance(value_type, Lanes):
        return value
    empty = context.get_value_type(Lanes(dtype))(ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, value_type, dtype), ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), LANES)(None))


def _define(function: Callable[..., Any], on_floats: str | None, on_integers: str, comparison: str = "") -> None:
    """Teach Numba `function(lanes, lanes or scalar)`, by the names of llvmlite's builder methods."""

    def result_type(left: Any, right: Any) -> Lanes | None:
        if isinstance(left, Lanes) and (right == left or isinstance(right, types.Number)):
            return Lanes(types.boolean) if comparison else left
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        dtype = signature.args[0].dtype
        operands = values[0], _broadcast(context, builder, values[1], signature.args[1], dtype)
        build = getattr(builder, str(on_floats) if dtype == types.float32 else on_integers)
        return build(comparison, *operands) if comparison else build(*operands)

    type_callable(function)(lambda _: result_type)
    lower_builtin(function, Lanes, types.Any)(generate)


_define(operator.add, "fadd", "add")
_define(operator.sub, "fsub", "sub")
_define(operator.mul, "fmul", "mul")
_define(operator.and_, None, "and_")
_define(operator.lt, "fcmp_ordered", "icmp_signed", "<")
_define(operator.gt, "fcmp_ordered", "icmp_signed", ">")
