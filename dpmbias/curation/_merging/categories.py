"""The classes of a merged dataset: their ids, and one list of keypoints for each."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dpmbias._errors import InputError
from dpmbias.curation._label_map import LabelMap
from dpmbias.data import KEYPOINTS, Annotations, Category, Dataset, mirror_order, object_column


class MergedCategories:
    """The wanted classes of a `LabelMap`, with what the datasets say of each.

    Where datasets name a class's keypoints differently, it gets them all, the first one's first.
    """

    def __init__(self, datasets: Sequence[Dataset], label_map: LabelMap, *, keep_ids: bool) -> None:
        self._positions: dict[tuple[str, int], list[int]] = {}
        self._counts: dict[int, int] = {}
        stated: dict[int, dict[str, Mapping[str, Any]]] = defaultdict(dict)
        for dataset in datasets:
            fields = dataset.load_report.category_fields
            for label, number in zip(fields, label_map.named(fields), strict=True):
                if number is not None:
                    stated[number].setdefault(dataset.name, fields[label])
        counts = _keypoint_counts(datasets, label_map)
        ids = _shared_ids(datasets, label_map) if keep_ids else {}
        self.categories = []
        for number in label_map.wanted:
            name, merged = label_map.classes[number].name, dict[str, Any]()
            for fields in stated[number].values():
                merged = {**fields, **merged}
            if counts[number]:
                names = self._join_keypoints(number, name, counts[number], stated[number])
                if names and names != merged.get("keypoints"):
                    merged = {key: merged[key] for key in merged.keys() - {"flip_idx"}}
                    merged["keypoints"] = names
            self.categories.append(Category(name, ids.get(number), merged))

    def _join_keypoints(
        self, number: int, name: str, counts: dict[str, int], stated: dict[str, Mapping[str, Any]]
    ) -> list[str]:
        """The names of the class's keypoints. Nameless ones must be as many as all the others."""
        joined: dict[str, tuple[int, str]] = {}
        for dataset in sorted(counts, key=lambda dataset: dataset not in stated):
            own = stated.get(dataset, {}).get("keypoints")
            keys = (
                [re.sub(r"[\W_]", "", str(it).lower()) for it in own]
                if isinstance(own, list)
                else []
            )
            if own and len(set(keys)) == counts[dataset] and not "".join(keys).isdecimal():
                self._positions[dataset, number] = [
                    joined.setdefault(key, (len(joined), its_name))[0]
                    for key, its_name in zip(keys, own, strict=True)
                ]
        self._counts[number] = len(joined) or next(iter(counts.values()))
        for dataset, count in counts.items():
            if (dataset, number) not in self._positions and count != self._counts[number]:
                raise InputError(
                    f"{dataset}: gives {name!r} {count} keypoints with no names, and others "
                    f"give it {self._counts[number]}; name them, so that they can be matched"
                )
        return [its_name for _, its_name in joined.values()]

    def with_joined_keypoints(
        self, objects: Annotations, numbers: Sequence[int], dataset: str
    ) -> Annotations:
        """One dataset's objects, of the classes `numbers`, with keypoints in the merged order."""
        if KEYPOINTS not in objects.data:
            return objects
        column = []
        for points, number in zip(objects.data[KEYPOINTS], numbers, strict=True):
            positions = self._positions.get((dataset, number))
            if points is None or positions is None:
                column.append(points)
            else:
                column.append(np.zeros((self._counts[number], points.shape[1])))
                column[-1][positions[: len(points)]] = points
        return objects.replace(data=objects.data | {KEYPOINTS: object_column(column)})

    def mirrored(self, objects: Annotations, numbers: Sequence[int]) -> Annotations:
        """Objects that came through a mirror, whose left keypoints are now the right ones."""
        if KEYPOINTS not in objects.data:
            return objects
        column = []
        for points, number in zip(objects.data[KEYPOINTS], numbers, strict=True):
            is_merged = 0 <= number < len(self.categories)
            order = mirror_order(self.categories[number].fields) if is_merged else None
            fits = points is not None and order and len(order) == len(points)
            column.append(points[list(order or ())] if fits else points)
        return objects.replace(data=objects.data | {KEYPOINTS: object_column(column)})


def _keypoint_counts(datasets: Sequence[Dataset], label_map: LabelMap) -> dict[int, dict[str, int]]:
    """By class and dataset, the most keypoints that an object has."""
    counts: dict[int, dict[str, int]] = defaultdict(dict)
    for sample in (sample for dataset in datasets for sample in dataset):
        if (column := sample.annotations.data.get(KEYPOINTS)) is not None:
            for points, number in zip(column, label_map.of(sample).tolist(), strict=True):
                if points is not None:
                    most = counts[number].get(sample.dataset, 0)
                    counts[number][sample.dataset] = max(most, len(points))
    return counts


def _shared_ids(datasets: Sequence[Dataset], label_map: LabelMap) -> dict[int, int]:
    """By class, its id in the sources, if all are COCO files and none contradicts another."""
    pairs = set()
    for dataset in datasets:
        if not (ids := dataset.load_report.category_ids):
            return {}
        pairs |= set(zip(label_map.named(ids.values()), ids, strict=True))
    shared = {
        number: id for number, id in sorted(pairs, key=lambda it: it[1]) if number is not None
    }
    return shared if len(datasets) == 1 or len(pairs) == len(set(shared.values())) else {}
