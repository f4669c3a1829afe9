"""The preprocessing of Gong's and Fernando's code, applied to one domain at a time."""

import numpy as np
from numpy.typing import ArrayLike

from dpmbias._errors import InputError
from dpmbias.adaptation._checks import as_features


def standardize(X: ArrayLike, *, histograms: bool = False) -> np.ndarray:
    """Give every column of one domain mean 0 and deviation 1. Constant columns become zero.

    Parameters
    ----------
    X : array_like of shape (n, D)
        The domain's rows.
    histograms : bool, default False
        First divide each row by its sum.

    Returns
    -------
    float64 ndarray of shape (n, D)
        The standardised rows.
    """
    X = as_features("X", X)
    if len(X) < 2:
        raise InputError("a domain needs two or more rows to be standardised")
    if histograms:
        if X.min() < 0:
            raise InputError("the features have negative values, so they are not histograms")
        totals = X.sum(axis=1, keepdims=True)
        X = X / np.where(totals > 0, totals, 1)
    deviation = X.std(axis=0)
    varies = deviation > 1e-12 * np.abs(X).max(axis=0)
    return (X - X.mean(axis=0)) / np.where(varies, deviation, np.inf)
