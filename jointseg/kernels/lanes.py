"""Short vectors for Numba kernels, which LLVM turns into the SIMD instructions of any processor.

Numba vectorises only long innermost loops, and sums over a window would pass through memory at every step. A `Lanes`
value stays in registers. + - * < > and, on integers, & work lane by lane, and a scalar operand takes the lanes' type.
Nothing here checks bounds, and these functions can be called only from kernels.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from jointseg.kernels.vector_type import (
    INT32,
    Lanes,
    addresses,
    common_type,
    folded,
    intrinsic,
    lanewise,
    larger,
    registers_of,
    smaller,
)

LANES = Lanes(types.float32).per_register


@intrinsic
def load(_: Any, array: Any, index: Any, shape: Any = None) -> Any:
    """One register from a contiguous array, or one for each entry of the tuple `shape`.

    A tuple `index` names the first element. An integer counts whole vectors from the start of the array.
    """
    lanes = Lanes(array.dtype, 1 if shape is None else len(shape))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = addresses(context, builder, lanes, signature, values)
        return cgutils.pack_array(builder, [builder.load(place, align=1) for place in places])

    return (lanes(array, index, shape or types.none), generate) if array.layout == "C" else None


@intrinsic
def load_part(_: Any, array: Any, index: Any, count: Any, otherwise: Any) -> Any:
    """One register of float32, of which only the first `count` lanes touch memory. The rest are `otherwise`."""
    lanes = Lanes(types.float32)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        [place] = addresses(context, builder, lanes, signature, values)
        [limit] = registers_of(context, builder, lanes.integers, count, values[2])
        [rest] = registers_of(context, builder, lanes, otherwise, values[3])
        arguments = place, INT32(1), builder.icmp_signed("<", limit.type(list(range(LANES))), limit), rest
        function_type = ir.FunctionType(rest.type, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.masked.load.v{LANES}f32")
        return cgutils.pack_array(builder, [builder.call(function, arguments)])

    return lanes(array, index, count, otherwise), generate


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for register, place in enumerate(addresses(context, builder, lanes, signature, values)):
            builder.store(builder.extract_value(values[2], register), place, align=1)

    return (types.void(array, index, lanes), generate) if array.layout == "C" and array.dtype == lanes.dtype else None


@intrinsic
def fill(_: Any, value: Any) -> Any:
    """One register, with a scalar in every lane."""
    return Lanes(value)(value), lanewise(lambda builder, value: value)


@intrinsic
def fill_like(_: Any, like: Any, value: Any) -> Any:
    return like(like, value), lanewise(lambda builder, like, value: value)


@intrinsic
def positions(_: Any, like: Any) -> Any:
    """0, 1, 2, ..."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        numbers = np.arange(like.registers * like.per_register).reshape(like.registers, -1).tolist()
        return cgutils.pack_array(builder, [values[0].type.element(register) for register in numbers])

    return like(like), generate


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """As `numpy.where`. One of `chosen` and `otherwise` may be a scalar."""
    lanes = common_type(chosen, otherwise)
    if lanes is None or mask != lanes.integers:
        return None
    return lanes(mask, chosen, otherwise), lanewise(lambda builder, m, a, b: builder.select(_truths(builder, m), a, b))


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    """Whether a comparison holds in any lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        truths = _truths(builder, reduce(builder.or_, cgutils.unpack_tuple(builder, values[0])))
        return cgutils.is_not_null(builder, builder.bitcast(truths, ir.IntType(mask.per_register)))

    return types.boolean(mask), generate


@intrinsic
def minimum(_: Any, floats: Any, other: Any) -> Any:
    return floats(floats, other), lanewise(smaller)


@intrinsic
def maximum(_: Any, floats: Any, other: Any) -> Any:
    return floats(floats, other), lanewise(larger)


@intrinsic
def lowest(_: Any, floats: Any) -> Any:
    return floats.dtype(floats), folded(smaller)


@intrinsic
def total(_: Any, floats: Any) -> Any:
    return floats.dtype(floats), folded(ir.IRBuilder.fadd)


@intrinsic
def reinterpret(_: Any, lanes: Any) -> Any:
    """The bits of float32 lanes as int32, or the reverse."""
    dtype, element = (types.int32, INT32) if lanes.dtype == types.float32 else (types.float32, ir.FloatType())
    register = ir.VectorType(element, LANES)
    return Lanes(dtype, lanes.registers)(lanes), lanewise(lambda builder, x: builder.bitcast(x, register))


@intrinsic
def truncate(_: Any, floats: Any) -> Any:
    """As integers of the same size, rounded towards zero. They must be in range."""
    return floats.integers(floats), lanewise(lambda builder, x: builder.fptosi(x, _integer_register(floats)))


def _integer_register(lanes: Lanes) -> ir.VectorType:
    return ir.VectorType(ir.IntType(lanes.dtype.bitwidth), lanes.per_register)


def _truths(builder: Any, mask: Any) -> Any:
    return builder.trunc(mask, ir.VectorType(ir.IntType(1), mask.type.count))


def _define(function: Callable[..., Any], on_floats: str | None, on_integers: str, comparison: str = "") -> None:
    """Teach Numba an operator, by the names of llvmlite's builder methods."""

    def result_type(left: Any, right: Any) -> Lanes | None:
        lanes = common_type(left, right)
        return lanes.integers if lanes and comparison else lanes

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes: Any = common_type(*signature.args)
        build = getattr(builder, str(on_floats) if isinstance(lanes.dtype, types.Float) else on_integers)

        def operation(builder: Any, a: Any, b: Any) -> Any:
            return builder.sext(build(comparison, a, b), _integer_register(lanes)) if comparison else build(a, b)

        return lanewise(operation, lanes)(context, builder, signature, values)

    type_callable(function)(lambda _: result_type)
    for operands in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(function, *operands)(generate)


_define(operator.add, "fadd", "add")
_define(operator.iadd, "fadd", "add")
_define(operator.sub, "fsub", "sub")
_define(operator.isub, "fsub", "sub")
_define(operator.mul, "fmul", "mul")
_define(operator.imul, "fmul", "mul")
_define(operator.and_, None, "and_")
_define(operator.lt, "fcmp_ordered", "icmp_signed", "<")
_define(operator.gt, "fcmp_ordered", "icmp_signed", ">")
