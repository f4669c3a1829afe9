"""Dataset ids of any hashable type, turned into the solver's numbers."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from dpmbias._errors import InputError


def distinct_ids(datasets: Any, n: int) -> np.ndarray:
    """The distinct ids among those of n samples: sorted if they can be, else as first met."""
    ids = list(dict.fromkeys(_as_list(datasets, n)))
    with suppress(TypeError):
        ids = sorted(ids)
    plain = {type(value) for value in ids} in ({int}, {float}, {str}, {bool})
    if plain and np.array(ids).tolist() == ids:
        return np.array(ids)
    return np.fromiter(ids, dtype=object, count=len(ids))


def id_numbers(datasets: Any, n: int, known: np.ndarray) -> np.ndarray:
    """Each of n samples' position in `known`, or -1 for an id that isn't there."""
    numbers = {value: number for number, value in enumerate(known.tolist())}
    return np.array([numbers.get(value, -1) for value in _as_list(datasets, n)], dtype=np.int64)


def _as_list(datasets: Any, n: int) -> list[Any]:
    if hasattr(datasets, "__array__"):
        array = np.asarray(datasets)
        datasets = (array[:, 0] if array.shape[1:] == (1,) else array).tolist()
    if isinstance(datasets, str | bytes) or not isinstance(datasets, Iterable):
        datasets = [datasets] * n
    ids = [value.item() if isinstance(value, np.generic) else value for value in datasets]
    if len(ids) != n:
        raise InputError(f"datasets has {len(ids)} ids for {n} samples")
    try:
        missing = any(value != value for value in set(ids))
    except TypeError as error:
        raise InputError(f"datasets must hold one hashable id for each sample: {error}") from None
    if missing:
        raise InputError("datasets holds NaN; give every sample an id")
    return ids
