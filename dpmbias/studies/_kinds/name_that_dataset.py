"""Name that dataset, by the learnt biases (Table 2) and by a classifier trained for it."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from dpmbias._errors import InputError
from dpmbias._parallel import parallel_map
from dpmbias._table import Cell, Table
from dpmbias.classification import encode_datasets, fit_encoder
from dpmbias.data import ClassWords, Dataset, FeatureRow, Sample, with_samples
from dpmbias.metrics import Estimate, Ranking, Resampler, ranking_ap
from dpmbias.studies import _dataset_classifier
from dpmbias.studies._engine.experiment import Experiment
from dpmbias.studies._engine.splits import duplicate_groups
from dpmbias.studies._engine.task import task_named
from dpmbias.studies._kinds.grids import Grid, compare, finish, grid_table, overall, with_means
from dpmbias.studies._results import StudyResult

_LARGEST_POOL = 400
_SHUFFLES = 100
_OWN = ["own bias", "other biases", "difference"]


def name(experiment: Experiment, features: Sequence[str]) -> StudyResult:
    classes = [
        c
        for c in experiment.classes
        if len(experiment.tests(c)) > 1 and experiment.can_train(c, experiment.sources(c))
    ]
    if not classes:
        raise InputError("nothing to study: it takes two datasets that hold the same class")
    pictures = _pictures_to_name(experiment, classes)
    namings = _name_pictures(experiment, pictures, features)
    trainings = {c: experiment.training(c, experiment.sources(c), "unbias") for c in classes}
    models = experiment.fit(trainings.values())
    pools = {c: _pool(experiment, c, models[training]) for c, training in trainings.items()}
    retrieval = _dataset_classifier.Retrieval(pools, pictures, namings)
    bias_tables, finding = _bias_tables(experiment, pools)
    tables = {**bias_tables, **_classifier_tables(retrieval)}
    findings = [finding, *_classifier_findings(retrieval)]
    return finish(experiment, "name", tables, findings, {}, retrieval=retrieval)


def _equal_positives(
    experiment: Experiment, parts: Mapping[str, Sequence[Sample]], words: ClassWords, most: int
) -> list[_dataset_classifier.Crop]:
    """As many readable positives of each dataset as the smallest has; one object an image."""
    random, chosen = np.random.default_rng(experiment.seed), {}
    for source, samples in parts.items():
        positives = [sample for sample in samples if sample.has(words)]
        shuffled = [positives[index] for index in random.permutation(len(positives))[:most]]
        chosen[source] = list(filter(_usable, shuffled))
    count = min(map(len, chosen.values()))
    if count == 0:
        empty = ", ".join(source for source, samples in chosen.items() if not samples)
        raise InputError(f"{empty}: no readable image holds {words.name}")
    return [
        _dataset_classifier.Crop(
            source, sample, _largest(sample, words) if experiment.task == "detect" else None
        )
        for source, samples in chosen.items()
        for sample in samples[:count]
    ]


def _usable(sample: Sample) -> bool:
    return isinstance(sample, FeatureRow) or sample.read_or_skip() is not None


def _largest(sample: Sample, words: ClassWords) -> np.ndarray:
    boxes, ignore = sample.objects(words)
    return max(boxes[~ignore], key=lambda box: np.prod(box[2:] - box[:2]))


def _pool(experiment: Experiment, class_name: str, model: Any) -> _dataset_classifier.Pool:
    words = experiment.classes[class_name]
    parts = {source: experiment.splits[source].test for source in experiment.tests(class_name)}
    pictures = _equal_positives(experiment, parts, words, _LARGEST_POOL)
    datasets = _datasets_of(experiment, pictures)
    return _dataset_classifier.Pool(
        model, pictures, task_named(experiment.task).bias_scores(model, pictures, datasets, words)
    )


def _datasets_of(
    experiment: Experiment, pictures: Sequence[_dataset_classifier.Crop]
) -> list[Dataset]:
    """The pictures' images under their datasets' names, by which precomputed features are found."""
    groups = groupby(pictures, key=lambda picture: picture.source)
    return [with_samples(experiment.splits[s].train, (p.sample for p in own)) for s, own in groups]


def _bias_tables(
    experiment: Experiment, pools: Mapping[str, _dataset_classifier.Pool]
) -> tuple[dict[str, Table], str]:
    grid: Grid = {}
    own: Grid = {}
    for class_name, pool in pools.items():
        sources = np.array([picture.source for picture in pool.pictures])
        resampler = Resampler(len(sources), seed=experiment.seed)
        for source in dict.fromkeys(sources.tolist()):
            aps = {
                bias: resampler.ap(Ranking.of_labels(sources == source, scores), experiment.metric)
                for bias, scores in zip(pool.model.datasets_, pool.scores.T, strict=True)
            }
            grid[class_name, source] = {f"bias[{bias}]": ap for bias, ap in aps.items()}
            grid[class_name, source]["chance"] = _chance(sources == source, experiment)
            mine, others = aps.pop(source), Estimate.mean(list(aps.values()))
            own[class_name, source] = dict(zip(_OWN, (mine, others, mine - others), strict=True))
    own, columns = with_means(own), [*(f"bias[{source}]" for source in experiment.splits), "chance"]
    title = (
        f"AP ({experiment.metric}) of each Δ_i at finding a dataset among equal pools of positives"
    )
    own_title = "A dataset's own Δ_i against the mean of the others, with 95% intervals"
    tables = {
        "bias": grid_table(title, "dataset", grid, columns, intervals=False),
        "own-bias": grid_table(own_title, "dataset", own, _OWN, intervals=True),
    }
    subject = "At finding a dataset's images, its own Δ_i"
    return tables, compare(subject, "the other biases", overall(own)["difference"])


def _chance(labels: np.ndarray, experiment: Experiment) -> Estimate:
    """The AP of a random ranking, which in a small pool is well above the share of positives."""
    orders = np.random.default_rng(experiment.seed).random((_SHUFFLES, len(labels)))
    draws = np.array([ranking_ap(labels, order, metric=experiment.metric) for order in orders])
    return Estimate(float(draws.mean()), draws)


def _pictures_to_name(
    experiment: Experiment, classes: Sequence[str]
) -> list[_dataset_classifier.Crop]:
    """Equal numbers per class from the datasets that have most of the classes in common.

    The dataset classifier is cross-validated, so it can use training and test images alike.
    """
    holders = [experiment.tests(class_name) for class_name in classes]
    sources = max(holders, key=lambda names: (len(names), holders.count(names)))
    shared = [c for c, names in zip(classes, holders, strict=True) if names == sources]
    parts = {s: [*experiment.splits[s].train, *experiment.splits[s].test] for s in sources}
    most = max(2, _LARGEST_POOL // len(shared))
    pictures = [
        p for c in shared for p in _equal_positives(experiment, parts, experiment.classes[c], most)
    ]
    return sorted(pictures, key=lambda picture: sources.index(picture.source))


def _name_pictures(
    experiment: Experiment, pictures: list[_dataset_classifier.Crop], features: Sequence[str]
) -> dict[str, _dataset_classifier.Naming]:
    sources = list(dict.fromkeys(picture.source for picture in pictures))
    ids = np.array([sources.index(picture.source) for picture in pictures])
    groups = duplicate_groups([picture.sample for picture in pictures], experiment.n_jobs)
    return {
        kind: _dataset_classifier.name_datasets(
            _features(experiment, pictures, kind), ids, sources, groups=groups, seed=experiment.seed
        )
        for kind in features
    }


def _features(
    experiment: Experiment, pictures: list[_dataset_classifier.Crop], kind: str
) -> np.ndarray:
    """(pictures, d): one of the plain descriptions, or any features that a Classifier takes."""
    n_jobs, cache = experiment.n_jobs, experiment.settings.get("cache", True)
    if kind in _dataset_classifier.DESCRIPTIONS:
        described = parallel_map(
            lambda p: _dataset_classifier.describe(p.read(), kind), pictures, n_jobs=n_jobs
        )
        return np.array(list(described))
    sources = dict.fromkeys(picture.source for picture in pictures)
    if experiment.task == "detect":
        crops = {s: [p.read().copy() for p in pictures if p.source == s] for s in sources}
        fitted_on = encoded = [Dataset.from_arrays(crops[s], name=s) for s in sources]
    else:
        fitted_on = [experiment.splits[source].train for source in sources]
        encoded = _datasets_of(experiment, pictures)
    device = experiment.settings.get("device", "cpu")
    encoder = fit_encoder(
        kind, fitted_on, seed=experiment.seed, n_jobs=n_jobs, cache=cache, device=device
    )
    return encode_datasets(encoder, encoded, n_jobs=n_jobs, cache=cache).X


def _classifier_tables(retrieval: _dataset_classifier.Retrieval) -> dict[str, Table]:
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


def _classifier_findings(retrieval: _dataset_classifier.Retrieval) -> list[str]:
    findings = []
    for kind, naming in retrieval.namings.items():
        chance = Estimate(naming.chance, np.array(naming.chance))
        subject = f"A classifier on {kind} names {naming.accuracy.value:.0%} of the images, which"
        findings.append(compare(subject, "chance", naming.estimate - chance, unit="accuracy"))
    for one, other in retrieval.contrasts[:1]:
        gap = retrieval.namings[one].estimate - retrieval.namings[other].estimate
        findings.append(compare(f"With {one} it", f"that with {other}", gap, unit="accuracy"))
    return findings
