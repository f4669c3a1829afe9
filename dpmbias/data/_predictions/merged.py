"""From the images of a merged set back to those of its sources, through manifest.csv."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from dpmbias._errors import InputError
from dpmbias.data._classes import ClassSpec
from dpmbias.data._dataset import Dataset
from dpmbias.data._detections import Detections
from dpmbias.data._formats.csv_header import read_records
from dpmbias.data._parsers import read_head
from dpmbias.data._predictions.images import Images
from dpmbias.data._predictions.results import Results
from dpmbias.data._sample import Sample
from dpmbias.data._selection import NameIndex

_FILE = "manifest.csv"
_COLUMNS = ("dataset", "path", "status", "split", "output")
_LEVELS_UP = 4  # folders above the predictions, or above an image, that may be the merged set
_SAME_BOX = 1.5  # pixels by which writing a box may move a side


def manifest_at(path: str) -> str | None:
    """The manifest that a path is, or that a folder holds."""
    file = os.path.join(path, _FILE) if os.path.isdir(path) else path
    lines = read_head(file).casefold().splitlines() if os.path.isfile(file) else []
    has_header = any(all(column in line for column in _COLUMNS) for line in lines)
    return file if has_header else None


class Manifest:
    """The rows of a merge's kept images."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._rows = []
        for line, row in read_records(path, "output", plain=True):
            if row.get("status", "").strip().lower() != "kept":
                continue
            if missing := [column for column in _COLUMNS if column not in row]:
                raise InputError(f"{path}, line {line}: has no {missing[0]!r}")
            self._rows.append(row)

    def count_named(self, names: Sequence[str]) -> int:
        """How many of these are names of the merged images."""
        index = NameIndex([row["output"] for row in self._rows])
        return sum(bool(index.find(name, flags=False)) for name in names)

    def sources(self, dataset: Dataset) -> dict[str, Sample]:
        """The dataset's sample behind each merged file that came from it."""
        samples = list(dataset)
        by_path = {_as_written(os.path.realpath(s.path)): s for s in samples if s.path}
        paths = (os.path.realpath(row["path"].replace("\0", "")) for row in self._rows)
        pairs = zip(self._rows, paths, strict=True)
        if found := {row["output"]: by_path[path] for row, path in pairs if path in by_path}:
            return found
        # The dataset has moved since.
        by_name = {_as_written(sample.name): sample for sample in samples}
        for row in self._rows:
            if row["dataset"].removeprefix("'") == dataset.name:
                parts = row["path"].replace("\\", "/").split("/")
                endings = ("/".join(parts[start:]) for start in range(len(parts)))
                if name := next((ending for ending in endings if ending in by_name), None):
                    found[row["output"]] = by_name[name]
        return found

    def merged_set(self, datasets: Sequence[Dataset]) -> Dataset:
        """The merged dataset; if only its manifest is here, its sources under their new names."""
        from dpmbias.data._reading.load import read_dataset

        folder = os.path.dirname(os.path.abspath(self.path))
        if any(os.path.isfile(os.path.join(folder, row["output"])) for row in self._rows):
            return read_dataset(folder)
        sources = {output: s for dataset in datasets for output, s in self.sources(dataset).items()}
        rows = [row for row in self._rows if row["output"] in sources]
        splits = defaultdict(list)
        for position, row in enumerate(rows):
            splits[row["split"]].append(position)
        samples = [sources[row["output"]].replace(name=row["output"], id=None) for row in rows]
        return Dataset(samples, name="the merged set", splits=splits)

    def mapped_back(
        self, found: Mapping[Sample, Detections], dataset: Dataset
    ) -> dict[Sample, Detections]:
        """The detections in the dataset's own images, under its own words for their classes."""
        sources = self.sources(dataset)
        outputs = {_as_written(merged.name): merged for merged in found}
        pairs = {source: outputs[name] for name, source in sources.items() if name in outputs}
        renamed = _source_words(pairs, dataset)
        mapped = {}
        for source in dataset:
            if source in pairs:
                its = found[pairs[source]]
                labels = [renamed.get(label, label) for label in its.labels.tolist()]
                mapped[source] = its.replace(labels=np.array(labels, str))
        return mapped


def _as_written(name: str) -> str:
    """A name as the manifest has it, where bytes that are no UTF-8 are escaped."""
    return name.encode(errors="backslashreplace").decode()


def _source_words(pairs: Mapping[Sample, Sample], dataset: Dataset) -> dict[str, str]:
    """The dataset's label for each merged class that it has under one other name."""
    unknown = {label for merged in pairs.values() for label in merged.labels}
    unknown = {label for label in unknown if label and not dataset.knows(ClassSpec((label,)))}
    became: dict[str | None, Counter] = defaultdict(Counter)
    for source, merged in pairs.items():
        if not unknown.isdisjoint(merged.labels):
            is_same = (np.abs(merged.boxes[:, None] - source.boxes) <= _SAME_BOX).all(axis=2)
            for new, old in zip(*np.nonzero(is_same), strict=True):
                became[merged.labels[new]][source.labels[old]] += 1
    words = {new: next(iter(old)) for new, old in became.items() if len(old) == 1}
    return {new: old for new, old in words.items() if new and new in unknown and old}


def find_manifest(results: Results, datasets: Sequence[Dataset]) -> Manifest | None:
    """The manifest of a merge of these datasets, if the predictions are of its images.

    They are if it has more of their names than the datasets have. Ids match no name, so results
    that are kept in a merged folder are taken to be of it.
    """
    around = list(dict.fromkeys(_manifests_around(results)))
    beside = [file for file in _manifests_beside(results, datasets) if file not in around]
    if not around and not beside:
        return None
    own = len({image for dataset in datasets for image in Images(dataset).named(results.images)})
    if own == len(results.images):
        return None
    counts = {}
    for file in dict.fromkeys(around + beside):
        with suppress(InputError):
            manifest = Manifest(file)
            count = manifest.count_named(results.images)
            fits = count > own or (count == own and file in around and results.naming == "ids")
            if fits and any(map(manifest.sources, datasets)):
                counts[manifest] = file in around, count
    best = [manifest for manifest, count in counts.items() if count == max(counts.values())]
    if best[1:]:
        ways = " or ".join(f"{results.path}@{os.path.dirname(it.path)}" for it in best)
        raise InputError(f"{results.path}: may be of several merged sets; give {ways}")
    return best[0] if best else None


def _manifests_around(results: Results) -> Iterator[str]:
    """Those above the predictions, and above the first image if they give its path."""
    paths = [results.path]
    if results.naming == "paths":
        paths.append(results.images[0].replace("\0", ""))
    for path in map(Path, map(os.path.abspath, paths)):
        for folder in (path, *path.parents[:_LEVELS_UP]):
            if os.path.isdir(folder) and (file := manifest_at(str(folder))):
                yield file


def _manifests_beside(results: Results, datasets: Sequence[Dataset]) -> Iterator[str]:
    """Those in the folders next to the predictions, to their folder and to the datasets."""
    roots = filter(None, (dataset.load_report.root for dataset in datasets))
    paths = [results.path, os.path.dirname(results.path) or results.path, *map(str, roots)]
    for parent in dict.fromkeys(os.path.dirname(os.path.abspath(path)) for path in paths):
        with suppress(OSError):
            folders = sorted(entry.path for entry in os.scandir(parent) if entry.is_dir())
            yield from filter(None, map(manifest_at, folders))
