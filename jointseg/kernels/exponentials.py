"""Powers and logarithms of float32 `Lanes`, by polynomials."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir

from jointseg.kernels.lanes import LANES
from jointseg.kernels.vector_type import INT32, intrinsic, lanewise, larger


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    """Horner's rule, highest power first."""
    constants = [x.type([coefficient] * x.type.count) for coefficient in coefficients]
    return reduce(lambda result, constant: builder.fadd(builder.fmul(result, x), constant), constants)


def _fitted(function: Callable[..., Any], degree: int, low: float, high: float) -> list[float]:
    """Coefficients of a Chebyshev interpolant, highest power first."""
    series = np.polynomial.Chebyshev.interpolate(function, degree, domain=[low, high])
    return series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()


def _exp2(builder: Any, x: Any) -> Any:
    integers = ir.VectorType(INT32, LANES)
    rounder = x.type([1.5 * 2**23] * LANES)  # Adding it leaves the nearest whole number in the lowest bits.
    x = larger(builder, x, x.type([-100.0] * LANES))
    shifted = builder.fadd(x, rounder)
    fraction = builder.fsub(x, builder.fsub(shifted, rounder))
    # The range is lopsided so that the fit does not sample 0 / 0.
    power = _polynomial(builder, fraction, [*_fitted(lambda f: (2**f - 1) / f, 4, -0.5, 0.501), 1.0])
    exponent = builder.shl(builder.bitcast(shifted, integers), integers([23] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(power, integers), exponent), x.type)


def _log2(builder: Any, x: Any) -> Any:
    integers = ir.VectorType(INT32, LANES)
    bits, shift = builder.bitcast(x, integers), integers([23] * LANES)
    exponent = builder.ashr(builder.sub(bits, integers([0x3F3504F3] * LANES)), shift)  # the bits of sqrt(1 / 2)
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), x.type)
    excess = builder.fsub(mantissa, x.type([1.0] * LANES))
    ratio = _polynomial(builder, excess, _fitted(lambda f: np.log2(1 + f) / f, 7, 0.5**0.5 - 1, 2**0.5 - 1))
    return builder.fadd(builder.fmul(ratio, excess), builder.sitofp(exponent, x.type))


@intrinsic
def exp2(_: Any, lanes: Any) -> Any:
    """2^x of float32 numbers up to 0, and never less than 2^-100, so never a slow denormal."""
    return lanes(lanes), lanewise(_exp2)


@intrinsic
def log2(_: Any, lanes: Any) -> Any:
    """Of positive float32 numbers."""
    return lanes(lanes), lanewise(_log2)
