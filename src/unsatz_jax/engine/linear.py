"""Linear algebra on one small matrix per lane, with lanes last. LAPACK cannot be called inside a kernel."""

import jax.numpy as jnp
from jax import Array, lax

from unsatz_jax.engine.runtime import row


def factor(matrix: Array) -> Array:
    """Gauss-Jordan elimination of [n, n, lane] matrices. Column k of the result is that column at step k.

    There is no pivoting. The callers' matrices are positive definite, or come as near to the identity as
    needed when a step is shortened.
    """
    index = jnp.arange(len(matrix))[:, None]

    def eliminate(k: Array, matrix: Array) -> Array:
        return jnp.where(index > k, _eliminated(matrix, row(matrix, k, axis=1), k), matrix)

    factors: Array = lax.fori_loop(0, len(matrix), eliminate, matrix)
    return factors


def solve(factors: Array, right: Array) -> Array:
    """Solve for right sides of the shape [n, column, lane]."""
    solution: Array = lax.fori_loop(
        0, len(factors), lambda k, right: _eliminated(right, row(factors, k, axis=1), k), right
    )
    return solution


def _eliminated(rows: Array, column: Array, k: Array) -> Array:
    pivot_row = row(rows, k) / row(column, k)
    return jnp.where(jnp.arange(len(rows))[:, None, None] == k, pivot_row, rows - column[:, None] * pivot_row)
