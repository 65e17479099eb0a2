"""Numba kernels behind the solvers.

After editing rows.py or messages.py, delete __pycache__ here: Numba will not notice.
"""
