"""A Numba type for one row of label costs, held in vector registers.

Numba vectorises long loops only, and a row has some twenty numbers. So its width is made part of its type: a kernel
takes a `shape`, a tuple with one entry for each register, and is compiled once for each width. Rows support + - * with
rows and scalars, and the functions below. LLVM maps them to whatever vectors the processor has.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_jitable, register_model, type_callable

Row = Any
Shape = tuple[int, ...]

REGISTER_BYTES = 32
INT32 = ir.IntType(32)

intrinsic: Any = extending.intrinsic  # Its own annotation keeps the first argument, which callers do not pass.
# For the helpers of kernels: rows stay in registers only if the call disappears.
inlined = register_jitable(forceinline=True, error_model="numpy", fastmath={"contract"})


def padded_width(labels: int, itemsize: int) -> int:
    lanes = REGISTER_BYTES // itemsize
    return math.ceil(labels / lanes) * lanes


def shape_of(array: np.ndarray) -> Shape:
    """The `shape` of the rows of an array whose last axis is padded."""
    return (0,) * (array.shape[-1] * array.itemsize // REGISTER_BYTES)


class RowType(types.Type):
    def __init__(self, dtype: Any, registers: int) -> None:
        self.dtype, self.registers, self.lanes = dtype, registers, 8 * REGISTER_BYTES // dtype.bitwidth
        super().__init__(f"Row({dtype}, {registers})")

    @property
    def vector(self) -> ir.VectorType:
        return ir.VectorType(ir.FloatType() if self.dtype == types.float32 else ir.DoubleType(), self.lanes)


@register_model(RowType)
class RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row: RowType) -> None:
        super().__init__(manager, row, ir.ArrayType(row.vector, row.registers))


def _splat(builder: Any, scalar: Any, lanes: int) -> Any:
    vector = builder.insert_element(ir.VectorType(scalar.type, lanes)(None), scalar, INT32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, lanes)(None))


def _vectors(context: Any, builder: Any, row: RowType, kind: Any, value: Any) -> list[Any]:
    """The registers of a row, or of a scalar repeated to match it."""
    if isinstance(kind, RowType):
        return [builder.extract_value(value, index) for index in range(row.registers)]
    return [_splat(builder, context.cast(builder, value, kind, row.dtype), row.lanes)] * row.registers


def _lanewise(operation: Callable[..., Any]) -> Callable[..., Any]:
    """A code generator that applies `operation(builder, *vectors)` to each register."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row = signature.return_type
        operands = [_vectors(context, builder, row, *pair) for pair in zip(signature.args, values, strict=True)]
        return cgutils.pack_array(builder, [operation(builder, *vectors) for vectors in zip(*operands, strict=True)])

    return generate


def _folded(operation: Callable[..., Any]) -> Callable[..., Any]:
    """A code generator that reduces a row to a scalar, always in the same order."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row = signature.args[0]
        vector = reduce(lambda a, b: operation(builder, a, b), _vectors(context, builder, row, row, values[0]))
        for bit in reversed(range(row.lanes.bit_length() - 1)):
            partners = ir.VectorType(INT32, row.lanes)([lane ^ (1 << bit) for lane in range(row.lanes)])
            vector = operation(builder, vector, builder.shuffle_vector(vector, vector, partners))
        return builder.extract_element(vector, INT32(0))

    return generate


def _add(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b, flags=["contract"])


def _subtract(builder: Any, a: Any, b: Any) -> Any:
    return builder.fsub(a, b, flags=["contract"])


def _multiply(builder: Any, a: Any, b: Any) -> Any:
    return builder.fmul(a, b, flags=["contract"])


def _where_below(builder: Any, a: Any, b: Any, chosen: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), chosen, otherwise)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return _where_below(builder, a, b, a, b)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return _where_below(builder, a, b, b, a)


def _result_type(left: Any, right: Any) -> RowType | None:
    return next((kind for kind in (left, right) if isinstance(kind, RowType)), None)


for _operators, _operation in (
    ((operator.add, operator.iadd), _add),
    ((operator.sub, operator.isub), _subtract),
    ((operator.mul, operator.imul), _multiply),
):
    for _operator in _operators:
        type_callable(_operator)(lambda context: _result_type)
        for _operands in ((RowType, RowType), (RowType, types.Number), (types.Number, RowType)):
            lower_builtin(_operator, *_operands)(_lanewise(_operation))


def _addresses(context: Any, builder: Any, row: RowType, signature: Any, values: Any) -> list[Any]:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    first = builder.gep(builder.bitcast(data, row.vector.as_pointer()), [builder.mul(index, index.type(row.registers))])
    return [builder.gep(first, [INT32(register)]) for register in range(row.registers)]


@intrinsic
def load(typing: Any, array: Any, index: Any, shape: Any) -> Any:
    """Row `index` of a contiguous array, counting over all its leading axes."""
    row = RowType(array.dtype, len(shape))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = _addresses(context, builder, row, signature, values)
        return cgutils.pack_array(builder, [builder.load(address, align=4) for address in addresses])

    return (row(array, index, shape), generate) if array.layout == "C" else None


@intrinsic
def store(typing: Any, array: Any, index: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for register, address in enumerate(_addresses(context, builder, row, signature, values)):
            builder.store(builder.extract_value(values[2], register), address, align=4)

    return (types.void(array, index, row), generate) if array.layout == "C" else None


@intrinsic
def filled(typing: Any, like: Any, value: Any) -> Any:
    return like(like, value), _lanewise(lambda builder, like, value: value)


@intrinsic
def minimum(typing: Any, row: Any, other: Any) -> Any:
    return row(row, other), _lanewise(_smaller)


@intrinsic
def maximum(typing: Any, row: Any, other: Any) -> Any:
    return row(row, other), _lanewise(_larger)


@intrinsic
def where_below(typing: Any, row: Any, limit: Any, chosen: Any, otherwise: Any) -> Any:
    return row(row, limit, chosen, otherwise), _lanewise(_where_below)


@intrinsic
def lowest(typing: Any, row: Any) -> Any:
    return row.dtype(row), _folded(_smaller)


@intrinsic
def total(typing: Any, row: Any) -> Any:
    return row.dtype(row), _folded(_add)


@intrinsic
def positions(typing: Any, row: Any) -> Any:
    """The row 0, 1, 2, ..."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        numbers = np.arange(row.registers * row.lanes, dtype=float).reshape(row.registers, -1).tolist()
        return cgutils.pack_array(builder, [row.vector(lanes) for lanes in numbers])

    return row(row), generate


@inlined
def first_at_most(row: Row, limit: float) -> float:
    """The position of the first number that does not exceed `limit`."""
    return lowest(where_below(filled(row, limit), row, np.inf, positions(row)))


@inlined
def replaced(row: Row, position: float, value: float) -> Row:
    distance = positions(row) - position
    return where_below(distance * distance, 0.5, value, row)


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    """Horner's rule, highest power first."""
    constants = [x.type([coefficient] * x.type.count) for coefficient in coefficients]
    return reduce(lambda result, constant: _add(builder, _multiply(builder, result, x), constant), constants)


def _fitted(function: Callable[..., Any], degree: int, low: float, high: float) -> list[float]:
    """Coefficients of a Chebyshev interpolant, highest power first."""
    series = np.polynomial.Chebyshev.interpolate(function, degree, domain=[low, high])
    return series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()


def _exp2(builder: Any, x: Any) -> Any:
    integers = ir.VectorType(INT32, 8)
    rounder = x.type([1.5 * 2**23] * 8)  # Adding it leaves the nearest whole number in the lowest bits.
    x = _larger(builder, x, x.type([-100.0] * 8))
    shifted = builder.fadd(x, rounder)
    fraction = builder.fsub(x, builder.fsub(shifted, rounder))
    # The range is lopsided so that the fit does not sample 0 / 0.
    power = _polynomial(builder, fraction, [*_fitted(lambda f: (2**f - 1) / f, 4, -0.5, 0.501), 1.0])
    exponent = builder.shl(builder.bitcast(shifted, integers), integers([23] * 8))
    return builder.bitcast(builder.add(builder.bitcast(power, integers), exponent), x.type)


def _log2(builder: Any, x: Any) -> Any:
    integers = ir.VectorType(INT32, 8)
    bits, shift = builder.bitcast(x, integers), integers([23] * 8)
    exponent = builder.ashr(builder.sub(bits, integers([0x3F3504F3] * 8)), shift)  # the bits of sqrt(1 / 2)
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), x.type)
    excess = builder.fsub(mantissa, x.type([1.0] * 8))
    ratio = _polynomial(builder, excess, _fitted(lambda f: np.log2(1 + f) / f, 7, 0.5**0.5 - 1, 2**0.5 - 1))
    return _add(builder, _multiply(builder, ratio, excess), builder.sitofp(exponent, x.type))


@intrinsic
def exp2(typing: Any, row: Any) -> Any:
    """2^x of float32 numbers up to 0, and never less than 2^-100, so never a slow denormal."""
    return row(row), _lanewise(_exp2)


@intrinsic
def log2(typing: Any, row: Any) -> Any:
    """Of positive float32 numbers."""
    return row(row), _lanewise(_log2)
