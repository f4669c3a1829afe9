"""Pairs of 64-bit hashes that differ in few bits, with bounded work for each hash.

The hashes are sorted under several orders of their bits, and each is set against its next few
neighbours (Charikar, 2002).
"""

from collections.abc import Iterator

import numpy as np


def near_hashes(
    hashes: np.ndarray, orders: int, neighbours: int, most_different: int
) -> Iterator[np.ndarray]:
    """Batches (k, 2) of positions in `hashes` (n,). A pair may come again."""
    rng = np.random.default_rng(0)
    words = hashes.view(np.uint16).reshape(-1, 4).T.copy()
    # A hash's position goes in the low bits of its key: sorting is far quicker than argsort.
    spare = np.uint64((1 << len(hashes).bit_length()) - 1)
    for _ in range(orders):
        keys = np.zeros(len(hashes), np.uint64)
        for word, places in zip(words, rng.permutation(64).reshape(4, 16), strict=True):
            keys |= _spread(places)[word]
        keys &= ~spare
        keys |= np.arange(len(hashes), dtype=np.uint64)
        keys.sort()
        order = (keys & spare).view(np.int64)
        ordered = hashes[order]
        for step in range(1, neighbours + 1):
            distances = np.bitwise_count(ordered[:-step] ^ ordered[step:])
            close = np.flatnonzero(distances <= most_different)
            yield np.column_stack([order[close], order[close + step]])


def _spread(places: np.ndarray) -> np.ndarray:
    """Each 16-bit word with its bits moved to `places`."""
    table = np.zeros(1, np.uint64)
    for place in places.tolist():
        table = np.concatenate([table, table | np.uint64(1 << place)])
    return table
