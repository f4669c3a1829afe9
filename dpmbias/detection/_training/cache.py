"""The training examples: positives, and negatives within a limit in bytes."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from dpmbias._errors import InputError
from dpmbias.detection._mixture import INTERCEPT_FEATURE, Mixture
from dpmbias.features import compact, score_windows, whole_windows
from dpmbias.svm import Rows

# Well past the margin of 1. Dropping windows as soon as they clear that makes the weights swing
# from round to round, since each image gives only its worst few.
_EASY_MARGIN = 2.0
_KEPT_PER_SUPPORT_VECTOR = 4  # negatives
_FEWEST_SUPPORT_VECTORS = 1000  # A component counts as having at least these.
_ENTRY = np.dtype(
    [
        ("component", np.int64),
        ("dataset", np.int64),
        ("image", np.int64),
        ("key", np.int64),  # identifies a window within its image
        ("margin", np.float64),  # the smaller of those under w_vw and w_i
        ("duals", np.float64, 2),
    ]
)


@dataclass(frozen=True, eq=False)
class Negatives:
    """Windows found in one image."""

    cells: np.ndarray
    components: np.ndarray
    keys: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True, eq=False)
class Examples:
    """The cache as the solver takes it, positives first."""

    rows: Rows
    y: np.ndarray
    datasets: np.ndarray
    sample_weight: np.ndarray
    duals: np.ndarray
    images: np.ndarray


class Cache:
    """One block of bytes: negatives from its start up to the limit, and positives after them.

    Each example stores only its own component's cells. Half of the limit at most is carried from
    round to round; in the rest, a round's new windows compete by hardness.
    """

    def __init__(
        self, mixture: Mixture, limit: int, datasets: np.ndarray, images: np.ndarray
    ) -> None:
        self._mixture, self._limit = mixture, limit
        try:
            size = limit + len(datasets) * int(mixture.lengths.max())
            self._block: np.ndarray = np.empty(size, mixture.features.byte_type)
        except MemoryError:
            raise InputError(f"there is no memory for a cache of {limit >> 20} MB") from None
        self._positives = np.zeros(len(datasets), _ENTRY)
        self._positives["dataset"], self._positives["image"] = datasets, images
        self._kept = np.zeros(0, _ENTRY)
        self._new = np.zeros(0, _ENTRY)
        self._unlisted: list[tuple] = []  # Entries are made in bulk, since workers wait on `add`.
        self.used = 0

    def set_positives(self, cells: np.ndarray, components: np.ndarray) -> None:
        self._block[self._limit : self._limit + len(cells)] = cells
        self._positives["component"] = components

    def known_keys(self, images: Iterable[int]) -> dict[int, np.ndarray]:
        """The windows that these images already have here, if any, sorted."""
        its = self._kept[["image", "key"]][np.isin(self._kept["image"], list(images))]
        order = np.lexsort((its["key"], its["image"]))
        numbers, firsts = np.unique(its["image"][order], return_index=True)
        return dict(zip(numbers.tolist(), np.split(its["key"][order], firsts)[1:], strict=True))

    def add(self, found: Negatives, dataset: int, image: int) -> None:
        """Add windows, given hardest first. A full cache drops the easiest of this round's."""
        if not len(found.keys):
            return
        cells, components, keys, scores = found.cells, found.components, found.keys, found.scores
        if self.used + len(cells) > self._limit:
            self._make_room()
            ends = np.cumsum(np.r_[0, self._mixture.lengths[components]])
            count = ends.searchsorted(self._limit - self.used, side="right") - 1
            components, keys, scores = components[:count], keys[:count], scores[:count]
            cells = cells[: ends[count]]
        self._block[self.used : self.used + len(cells)] = cells
        self.used += len(cells)
        self._unlisted.append((components, keys, scores, dataset, image))

    def _take_new(self) -> np.ndarray:
        """The entries of this round's windows."""
        new, self._new = self._new, self._new[:0].copy()
        if not self._unlisted:
            return new
        components, keys, scores, datasets, images = zip(*self._unlisted, strict=True)
        self._unlisted.clear()
        counts = [len(each) for each in keys]
        entries = np.zeros(sum(counts), _ENTRY)
        entries["dataset"], entries["image"] = np.repeat([datasets, images], counts, axis=1)
        entries["component"], entries["key"] = np.concatenate(components), np.concatenate(keys)
        entries["margin"] = -np.concatenate(scores)
        return np.concatenate([new, entries])

    def examples(self, positive_weight: float) -> Examples:
        """End the round's mining, and give everything to be solved."""
        self._kept = np.concatenate([self._kept, self._take_new()])
        entries = np.concatenate([self._positives, self._kept])
        starts = np.r_[self._limit + self._starts(self._positives), self._starts(self._kept)]
        lengths = self._mixture.lengths[entries["component"]]
        offsets = self._mixture.offsets[entries["component"]]
        size, scale = self._mixture.size, self._mixture.features.byte_scale
        rows = Rows(self._block, starts, lengths, offsets, size, scale, INTERCEPT_FEATURE)
        y = np.repeat([1.0, -1.0], [len(self._positives), len(self._kept)])
        weights = np.where(y > 0, positive_weight, 1.0)
        columns = (entries[name].copy() for name in ("duals", "image"))
        return Examples(rows, y, entries["dataset"].copy(), weights, *columns)

    def positive_responses(self, vector: np.ndarray) -> np.ndarray:
        """Each positive's product with its template in `vector`."""
        starts = self._limit + self._starts(self._positives)
        responses = np.empty(len(starts))
        for component, template in enumerate(self._mixture.templates(vector)):
            which = self._positives["component"] == component
            windows = whole_windows(starts[which], template.shape)
            responses[which] = score_windows(self._block, windows, template)[:, 0]
        return responses

    def remember(self, duals: np.ndarray, margins: np.ndarray) -> None:
        """Keep the solution for `examples()`, as the next one's start. Both are n × k."""
        count = len(self._positives)
        self._positives["duals"], self._kept["duals"] = duals[:count], duals[count:]
        self._kept["margin"] = margins[count:].min(axis=1)

    def evict_easy_negatives(self) -> None:
        """Keep the support vectors and, within half the limit, the hardest of the rest.

        Each component's negatives are ranked apart. A weak template scores every window near the
        margin, and its windows would otherwise push out all that hold a strong one in check.
        """
        entries = self._kept
        supports = np.count_nonzero(entries["duals"], axis=1) > 0
        ranks = np.empty(len(entries))  # in multiples of the component's support vectors
        for component in range(len(self._mixture.shapes)):
            its = np.flatnonzero(entries["component"] == component)
            order = its[np.argsort(entries["margin"][its], kind="stable")]
            ranks[order] = np.arange(len(its)) / max(supports[its].sum(), _FEWEST_SUPPORT_VECTORS)
        hard = supports | ((entries["margin"] < _EASY_MARGIN) & (ranks < _KEPT_PER_SUPPORT_VECTOR))
        keep = hard & self._fitting(entries, ranks, self._limit // 2)
        self._kept = self._compact(entries, keep, 0)

    def _make_room(self) -> None:
        new = self._take_new()
        start = int(self._lengths(self._kept).sum())
        keep = self._fitting(new, new["margin"], (self._limit - start) * 3 // 4)
        self._new = self._compact(new, keep, start)

    def _fitting(self, entries: np.ndarray, ranks: np.ndarray, room: int) -> np.ndarray:
        """Which entries fit in `room` bytes, lowest rank first."""
        order = np.argsort(ranks, kind="stable")
        fits = np.empty(len(entries), bool)
        fits[order] = np.cumsum(self._lengths(entries)[order]) <= room
        return fits

    def _compact(self, entries: np.ndarray, keep: np.ndarray, start: int) -> np.ndarray:
        lengths = self._lengths(entries)[keep]
        compact(self._block[start:], self._starts(entries)[keep], lengths)
        self.used = start + int(lengths.sum())
        return entries[keep]

    def _lengths(self, entries: np.ndarray) -> np.ndarray:
        return self._mixture.lengths[entries["component"]]

    def _starts(self, entries: np.ndarray) -> np.ndarray:
        lengths = self._lengths(entries)
        return lengths.cumsum() - lengths
