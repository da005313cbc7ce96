"""The loss of one row, in the form that both solvers minimise for both objectives.

With ``s`` the inner product of the row ``x`` and an entry's row of the other side::

    sum over entries of (weight * s^2 - 2 * pull * s)  +  x' G x  -  2 * linear . x

``weight * (target - s)^2`` is this with ``pull = weight * target``, less a constant.
"""

from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr


class Term(NamedTuple):
    """Entries against one other side."""

    indptr: Array
    columns: Array
    values: Array
    other: Array
    """The factors or codes that ``columns`` index."""
    coefficients: Array
    """float32 (2, 2). An entry's (weight, pull) is ``coefficients @ (1, value)``."""


def term(entries: Csr, other: Array, coefficients: Array) -> Term:
    values = np.ascontiguousarray(entries.values, np.float32)  # the solver reads them as vectors
    return Term(
        entries.indptr, entries.columns, values, other, np.asarray(coefficients, np.float32)
    )


def padded(terms: list[Term]) -> tuple[Term, ...]:
    """With empty terms up to a multiple of three, so that the solvers are seldom compiled again."""
    empty = terms[0]._replace(indptr=np.zeros_like(terms[0].indptr))
    return *terms, *[empty] * (-len(terms) % 3)
