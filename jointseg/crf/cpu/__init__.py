"""Numba kernels behind the solvers."""
