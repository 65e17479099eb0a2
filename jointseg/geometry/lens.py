"""Lens distortion, as OpenCV defines it, on the normalised coordinates x = X / Z and y = Y / Z."""

import math
from functools import lru_cache

import torch
from numpy.polynomial import Polynomial
from torch import Tensor

Coefficients = tuple[float, ...]

COEFFICIENT_NAMES = {
    "pinhole": (),
    "plumb_bob": ("k1", "k2", "p1", "p2", "k3"),
    "rational": ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"),
    "equidistant": ("k1", "k2", "k3", "k4"),
}
_NEWTON_STEPS = 12


def distort(x: Tensor, y: Tensor, lens: str, coefficients: Coefficients) -> tuple[Tensor, Tensor]:
    """Where the lens puts the rays (x, y, 1). x, y and both results are (P,)."""
    if lens == "pinhole":
        return x, y
    squared = x * x + y * y
    if lens == "equidistant":
        radius = squared.sqrt().clamp_min(1e-12)
        angle = radius.atan()
        scale = angle * _series(angle * angle, coefficients) / radius
        return x * scale, y * scale
    numerator, denominator, (p1, p2) = _terms(coefficients)
    scale = _series(squared, numerator) / _series(squared, denominator) + 2 * (p1 * y + p2 * x)
    return x * scale + p2 * squared, y * scale + p1 * squared


def undistort(x: Tensor, y: Tensor, lens: str, coefficients: Coefficients) -> tuple[Tensor, Tensor]:
    """The inverse of `distort`, by Newton's method: NaN where no ray lands. x, y and both results are (P,)."""
    if lens == "pinhole":
        return x, y
    target = torch.stack([x, y]).double()
    limit = fold_radius(lens, coefficients)

    def image_of(rays: Tensor) -> Tensor:  # (2, P) -> (2, P)
        return torch.stack(distort(rays[0], rays[1], lens, coefficients))

    # Start from a table of the radial curve, so that Newton's method cannot settle on the folded branch.
    radii = torch.linspace(0, 0.9999 * math.atan(limit), 1024, dtype=torch.float64, device=x.device).tan()
    radial = coefficients if lens == "equidistant" else (*coefficients[:2], 0.0, 0.0, *coefficients[4:])
    table, _ = distort(radii, torch.zeros_like(radii), lens, radial)
    radius = target[0].hypot(target[1]).clamp_min(1e-12)
    rays = target * radii[(torch.searchsorted(table, radius) - 1).clamp_min(0)] / radius

    step = 1e-7
    nudges = step * torch.eye(2, dtype=torch.float64, device=x.device)[:, :, None]
    for _ in range(_NEWTON_STEPS):
        here = image_of(rays)
        error = target - here
        if not (error.abs() > 1e-9).any():
            break
        (a, c), (b, d) = ((image_of(rays + nudge) - here) / step for nudge in nudges)
        rays = rays + torch.stack([d * error[0] - b * error[1], a * error[1] - c * error[0]]) / (a * d - b * c)
    found = ((image_of(rays) - target).abs().amax(0) < 1e-6) & (rays[0].hypot(rays[1]) < limit)
    rays = rays.where(found, torch.nan).to(x.dtype)
    return rays[0], rays[1]


@lru_cache(maxsize=64)
def fold_radius(lens: str, coefficients: Coefficients) -> float:
    """The undistorted radius beyond which the polynomial turns back, and folds rays into the image again."""
    numerator, denominator = (coefficients, ()) if lens == "equidistant" else _terms(coefficients)[:2]
    top, bottom, squared = Polynomial([1, *numerator]), Polynomial([1, *denominator]), Polynomial([0, 1])
    top, bottom = _without_common_roots(top, bottom)
    slope = top * bottom + 2 * squared * (top.deriv() * bottom - top * bottom.deriv())  # of r * top / bottom
    turn = math.sqrt(min(_positive_roots(slope) + _positive_roots(bottom), default=math.inf))
    if lens == "equidistant":  # its polynomial is in the angle
        return math.tan(turn) if turn < math.pi / 2 else math.inf
    return turn


def _without_common_roots(top: Polynomial, bottom: Polynomial) -> tuple[Polynomial, Polynomial]:
    """A rational lens is often fitted with a pole right beside a zero: a thin ring of error, and not a fold."""
    for pole in _positive_roots(bottom):
        if zeros := [zero for zero in _positive_roots(top) if math.isclose(zero, pole, rel_tol=1e-3)]:
            top, bottom = top // Polynomial([1, -1 / zeros[0]]), bottom // Polynomial([1, -1 / pole])
    return top, bottom


def _positive_roots(polynomial: Polynomial) -> list[float]:
    roots = polynomial.trim().roots().astype(complex).tolist()
    return [root.real for root in roots if root.real > 0 and abs(root.imag) < 1e-9]


def _terms(coefficients: Coefficients) -> tuple[Coefficients, Coefficients, Coefficients]:
    """OpenCV's list as the radial numerator, the radial denominator and the two tangential terms."""
    return (*coefficients[:2], *coefficients[4:5]), coefficients[5:], (*coefficients[2:4], 0.0, 0.0)[:2]


def _series(value: Tensor, coefficients: Coefficients) -> Tensor | float:
    """1 + c[0] * value + c[1] * value^2 + ..., for a (P,) value."""
    total: Tensor | float = 0.0
    for coefficient in reversed(coefficients):
        total = (total + coefficient) * value
    return total + 1
