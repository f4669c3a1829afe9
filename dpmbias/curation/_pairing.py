"""Which boxes of two labellings of one picture are the same object."""

import numpy as np


def pair_greedily(scores: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair rows with columns one to one, best score first, among the `allowed` pairs.

    Gives each row's column and each column's row, or -1 where there is none.
    """
    rows, columns = np.nonzero(allowed)
    order = np.argsort(-scores[rows, columns], kind="stable")
    return pair_in_order(rows[order], columns[order], scores.shape)


def pair_in_order(
    rows: np.ndarray, columns: np.ndarray, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """As `pair_greedily`, of the allowed pairs, best first."""
    partners, other_partners = (np.full(count, -1) for count in shape)
    for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
        if partners[row] < 0 and other_partners[column] < 0:
            partners[row], other_partners[column] = column, row
    return partners, other_partners
