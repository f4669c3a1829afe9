"""Name that dataset, by the learnt biases (Table 2) and by a classifier trained for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from dpmbias._errors import InputError
from dpmbias._parallel import parallel_map
from dpmbias.classification._encoders import encode_datasets, fit_encoder
from dpmbias.data._classes import ClassWords
from dpmbias.data._dataset import Dataset
from dpmbias.data._feature_files import FeatureRow
from dpmbias.data._sample import Sample
from dpmbias.metrics._bootstrap import Estimate, Resampler
from dpmbias.metrics._precision import Ranking, ranking_ap
from dpmbias.studies._appearance import DESCRIPTIONS, Picture, describe
from dpmbias.studies._bench import Bench
from dpmbias.studies._naming import Naming, name_datasets
from dpmbias.studies._results import StudyResult
from dpmbias.studies._splits import duplicate_groups
from dpmbias.studies._summary import Grid, compare, finish, grid_table, overall, with_means
from dpmbias.studies._tables import Cell, Table
from dpmbias.studies._task import task_named

_LARGEST_POOL = 400
_SHUFFLES = 100
_OWN = ["own bias", "other biases", "difference"]


@dataclass(frozen=True, eq=False)
class Pool:
    """Equally many test positives of each dataset, and Δ_i · x (pictures, model's datasets)."""

    model: Any
    pictures: list[Picture]
    scores: np.ndarray


@dataclass(frozen=True, eq=False)
class Retrieval:
    """`pools` by class, and the dataset classifier's `namings` of `pictures` by kind of feature."""

    pools: dict[str, Pool]
    pictures: list[Picture]
    namings: dict[str, Naming]

    def misnamed(self, wrong: str, right: str) -> np.ndarray:
        """The pictures that features `wrong` misname and `right` don't, the clearest first."""
        one, other = self.namings[wrong], self.namings[right]
        found = np.flatnonzero((one.predicted != one.ids) & (other.predicted == other.ids))
        return found[np.argsort(one.margins[found] - other.margins[found], kind="stable")]

    @property
    def has_pixels(self) -> bool:
        return not any(isinstance(picture.sample, FeatureRow) for picture in self.pictures)

    @property
    def contrasts(self) -> list[tuple[str, str]]:
        """Both orders of the two kinds of feature, or nothing if there is one kind."""
        return [(a, b) for a in self.namings for b in self.namings if a != b]


def name(bench: Bench, features: Sequence[str]) -> StudyResult:
    classes = [
        c for c in bench.classes if len(bench.tests(c)) > 1 and bench.can_train(c, bench.sources(c))
    ]
    if not classes:
        raise InputError("nothing to study: it takes two datasets that hold the same class")
    pictures = _pictures_to_name(bench, classes)
    namings = _name_pictures(bench, pictures, features)
    trainings = {c: bench.training(c, bench.sources(c), "unbias") for c in classes}
    models = bench.fit(trainings.values())
    pools = {c: _pool(bench, c, models[training]) for c, training in trainings.items()}
    retrieval = Retrieval(pools, pictures, namings)
    bias_tables, finding = _bias_tables(bench, pools)
    tables = {**bias_tables, **_classifier_tables(retrieval)}
    findings = [finding, *_classifier_findings(retrieval)]
    return finish(bench, "name", tables, findings, {}, retrieval=retrieval)


def _equal_positives(
    bench: Bench, parts: Mapping[str, Sequence[Sample]], words: ClassWords, most: int
) -> list[Picture]:
    """As many readable positives of each dataset as the smallest has; one object an image."""
    random, chosen = np.random.default_rng(bench.seed), {}
    for source, samples in parts.items():
        positives = [sample for sample in samples if sample.has(words)]
        shuffled = [positives[index] for index in random.permutation(len(positives))[:most]]
        chosen[source] = list(filter(_usable, shuffled))
    count = min(map(len, chosen.values()))
    if count == 0:
        empty = ", ".join(source for source, samples in chosen.items() if not samples)
        raise InputError(f"{empty}: no readable image holds {words.name}")
    return [
        Picture(source, sample, _largest(sample, words) if bench.task == "detect" else None)
        for source, samples in chosen.items()
        for sample in samples[:count]
    ]


def _usable(sample: Sample) -> bool:
    return isinstance(sample, FeatureRow) or sample.read_or_skip() is not None


def _largest(sample: Sample, words: ClassWords) -> np.ndarray:
    boxes, ignore = sample.objects(words)
    return max(boxes[~ignore], key=lambda box: np.prod(box[2:] - box[:2]))


def _pool(bench: Bench, class_name: str, model: Any) -> Pool:
    words = bench.classes[class_name]
    parts = {source: bench.splits[source].test for source in bench.tests(class_name)}
    pictures = _equal_positives(bench, parts, words, _LARGEST_POOL)
    datasets = _datasets_of(bench, pictures)
    return Pool(
        model, pictures, task_named(bench.task).bias_scores(model, pictures, datasets, words)
    )


def _datasets_of(bench: Bench, pictures: Sequence[Picture]) -> list[Dataset]:
    """The pictures' images under their datasets' names, by which precomputed features are found."""
    datasets = []
    for source, own in groupby(pictures, key=lambda picture: picture.source):
        datasets.append(Dataset((picture.sample for picture in own), name=source))
        datasets[-1]._whole = bench.splits[source].train._whole
    return datasets


def _bias_tables(bench: Bench, pools: Mapping[str, Pool]) -> tuple[dict[str, Table], str]:
    grid: Grid = {}
    own: Grid = {}
    for class_name, pool in pools.items():
        sources = np.array([picture.source for picture in pool.pictures])
        resampler = Resampler(len(sources), seed=bench.seed)
        for source in dict.fromkeys(sources.tolist()):
            aps = {
                bias: resampler.ap(Ranking.of_labels(sources == source, scores), bench.metric)
                for bias, scores in zip(pool.model.datasets_, pool.scores.T, strict=True)
            }
            grid[class_name, source] = {f"bias[{bias}]": ap for bias, ap in aps.items()}
            grid[class_name, source]["chance"] = _chance(sources == source, bench)
            mine, others = aps.pop(source), Estimate.mean(list(aps.values()))
            own[class_name, source] = dict(zip(_OWN, (mine, others, mine - others), strict=True))
    own, columns = with_means(own), [*(f"bias[{source}]" for source in bench.splits), "chance"]
    title = f"AP ({bench.metric}) of each Δ_i at finding a dataset among equal pools of positives"
    own_title = "A dataset's own Δ_i against the mean of the others, with 95% intervals"
    tables = {
        "bias": grid_table(title, "dataset", grid, columns, intervals=False),
        "own-bias": grid_table(own_title, "dataset", own, _OWN, intervals=True),
    }
    subject = "At finding a dataset's images, its own Δ_i"
    return tables, compare(subject, "the other biases", overall(own)["difference"])


def _chance(labels: np.ndarray, bench: Bench) -> Estimate:
    """The AP of a random ranking, which in a small pool is well above the share of positives."""
    orders = np.random.default_rng(bench.seed).random((_SHUFFLES, len(labels)))
    draws = np.array([ranking_ap(labels, order, metric=bench.metric) for order in orders])
    return Estimate(float(draws.mean()), draws)


def _pictures_to_name(bench: Bench, classes: Sequence[str]) -> list[Picture]:
    """Equal numbers per class from the datasets that have most of the classes in common.

    The dataset classifier is cross-validated, so it can use training and test images alike.
    """
    holders = [bench.tests(class_name) for class_name in classes]
    sources = max(holders, key=lambda names: (len(names), holders.count(names)))
    shared = [c for c, names in zip(classes, holders, strict=True) if names == sources]
    parts = {s: [*bench.splits[s].train, *bench.splits[s].test] for s in sources}
    most = max(2, _LARGEST_POOL // len(shared))
    pictures = [p for c in shared for p in _equal_positives(bench, parts, bench.classes[c], most)]
    return sorted(pictures, key=lambda picture: sources.index(picture.source))


def _name_pictures(
    bench: Bench, pictures: list[Picture], features: Sequence[str]
) -> dict[str, Naming]:
    sources = list(dict.fromkeys(picture.source for picture in pictures))
    ids = np.array([sources.index(picture.source) for picture in pictures])
    groups = duplicate_groups([picture.sample for picture in pictures], bench.n_jobs)
    return {
        kind: name_datasets(
            _features(bench, pictures, kind), ids, sources, groups=groups, seed=bench.seed
        )
        for kind in features
    }


def _features(bench: Bench, pictures: list[Picture], kind: str) -> np.ndarray:
    """(pictures, d): one of the plain descriptions, or any features that a Classifier takes."""
    n_jobs, cache = bench.n_jobs, bench.settings.get("cache", True)
    if kind in DESCRIPTIONS:
        described = parallel_map(lambda p: describe(p.read(), kind), pictures, n_jobs=n_jobs)
        return np.array(list(described))
    sources = dict.fromkeys(picture.source for picture in pictures)
    if bench.task == "detect":
        crops = {s: [p.read().copy() for p in pictures if p.source == s] for s in sources}
        fitted_on = encoded = [Dataset.from_arrays(crops[s], name=s) for s in sources]
    else:
        fitted_on = [bench.splits[source].train for source in sources]
        encoded = _datasets_of(bench, pictures)
    encoder = fit_encoder(kind, fitted_on, seed=bench.seed, n_jobs=n_jobs, cache=cache)
    return encode_datasets(encoder, encoded, n_jobs=n_jobs, cache=cache).X


def _classifier_tables(retrieval: Retrieval) -> dict[str, Table]:
    namings = retrieval.namings
    rows: list[list[Cell]] = [[k, n.accuracy, n.chance, len(n.ids)] for k, n in namings.items()]
    title = "Cross-validated accuracy of a dataset classifier on equal samples, with 95% intervals"
    tables = {"classifier": Table(title, ["features", "accuracy", "chance", "images"], rows)}
    for number, (kind, naming) in enumerate(namings.items(), 1):
        tables[f"confusion-{number}"] = naming.confusion_table(f"Confusion matrix with {kind}")
    if retrieval.contrasts:
        misnamed: list[list[Cell]] = [
            [picture.source, picture.sample.name, wrong, named, right]
            for wrong, right in retrieval.contrasts
            for index in retrieval.misnamed(wrong, right)
            for picture in [retrieval.pictures[index]]
            for named in [namings[wrong].names[namings[wrong].predicted[index]]]
        ]
        title = "Images that one kind of features misnames and the other gets right"
        columns = ["dataset", "image", "misnamed by", "as", "named rightly by"]
        tables["misnamed"] = Table(title, columns, misnamed)
    return tables


def _classifier_findings(retrieval: Retrieval) -> list[str]:
    findings = []
    for kind, naming in retrieval.namings.items():
        chance = Estimate(naming.chance, np.array(naming.chance))
        subject = f"A classifier on {kind} names {naming.accuracy.value:.0%} of the images, which"
        findings.append(compare(subject, "chance", naming.estimate - chance, unit="accuracy"))
    for one, other in retrieval.contrasts[:1]:
        gap = retrieval.namings[one].estimate - retrieval.namings[other].estimate
        findings.append(compare(f"With {one} it", f"that with {other}", gap, unit="accuracy"))
    return findings
