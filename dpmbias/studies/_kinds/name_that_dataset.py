"""Name that dataset, by the learnt biases (Table 2) and by a classifier trained for it."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from dpmbias._errors import InputError
from dpmbias._parallel import parallel_map
from dpmbias._table import Cell, Table
from dpmbias.classification import DEFAULT_FEATURES, encode_datasets, fit_encoder
from dpmbias.data import ClassSpec, Dataset, FeatureRow, Sample
from dpmbias.metrics import DRAWS, Estimate, Ranking, Resampler, ranking_ap
from dpmbias.studies import _dataset_classifier
from dpmbias.studies._dataset_classifier import Crop, DatasetClassification, Pool, Retrieval
from dpmbias.studies._engine.experiment import Experiment
from dpmbias.studies._engine.seeds import over_seeds, shared_resamplers
from dpmbias.studies._engine.splits import duplicate_groups
from dpmbias.studies._engine.task import task_named
from dpmbias.studies._kinds import common, grids
from dpmbias.studies._results import StudyResult

GIVEN_FEATURES = "the given features"
_LARGEST_POOL = 400  # positives of each dataset
_SHUFFLES = 100  # random rankings, whose mean AP is chance
_SHARES = ["own bias", "other biases", "chance"]
_LEADS = {"difference": ("own bias", "other biases"), "over chance": ("own bias", "chance")}


def name(experiments: common.Experiments, features: Sequence[str]) -> StudyResult:
    first = experiments[0]
    holders = {
        c: tuple(n for n in first.splits if all(n in each.tests(c) for each in experiments))
        for c in first.classes
        if all(each.can_train(c, each.sources(c)) for each in experiments)
    }
    holders = {c: names for c, names in holders.items() if len(names) > 1}
    if not holders:
        raise InputError("nothing to study: it takes two datasets that hold the same class")
    by_seed = [_retrieve(each, holders, features) for each in common.announced(experiments)]
    retrieval = by_seed[0]
    bias_tables, finding = _bias_tables(experiments, [each.pools for each in by_seed])
    pools, accuracies = _pools_table(by_seed), _accuracies(by_seed, first.seed)
    tables = {**bias_tables, "pools": pools, **_classifier_tables(retrieval, accuracies)}
    findings = [finding, *_classifier_findings(retrieval, accuracies)]
    return common.finish(experiments, "name", tables, findings, {}, retrieval=retrieval)


def _retrieve(
    experiment: Experiment, holders: Mapping[str, tuple[str, ...]], features: Sequence[str]
) -> Retrieval:
    """One seed's work. `holders` has, by class, the datasets whose test parts hold it."""
    pictures = _pictures_to_name(experiment, holders)
    classifications = _name_pictures(experiment, pictures, features)
    trainings = {c: experiment.training(c, experiment.sources(c), "unbias") for c in holders}
    models = experiment.fit(trainings.values())
    pools = {c: _pool(experiment, c, holders[c], models[trainings[c]]) for c in holders}
    return Retrieval(pools, pictures, classifications)


def _equal_positives(
    experiment: Experiment, parts: Mapping[str, Sequence[Sample]], spec: ClassSpec, most: int
) -> list[Crop]:
    """As many readable positives of each dataset as the smallest has; one object an image."""
    random, chosen = np.random.default_rng(experiment.seed), {}
    for source, samples in parts.items():
        positives = [sample for sample in samples if sample.has(spec)]
        shuffled = [positives[index] for index in random.permutation(len(positives))[:most]]
        chosen[source] = list(filter(_usable, shuffled))
    count = min(map(len, chosen.values()))
    if count == 0:
        empty = ", ".join(source for source, samples in chosen.items() if not samples)
        raise InputError(f"{empty}: no readable image holds {spec.name}")
    cropped = experiment.task == "detect"
    return [
        Crop(source, sample, _largest(sample, spec) if cropped else None)
        for source, samples in chosen.items()
        for sample in samples[:count]
    ]


def _usable(sample: Sample) -> bool:
    return isinstance(sample, FeatureRow) or sample.read_or_skip() is not None


def _largest(sample: Sample, spec: ClassSpec) -> np.ndarray:
    boxes, ignore = sample.objects(spec)
    return max(boxes[~ignore], key=lambda box: np.prod(box[2:] - box[:2]))


def _pool(experiment: Experiment, class_name: str, sources: Sequence[str], model: Any) -> Pool:
    spec = experiment.classes[class_name]
    parts = {source: experiment.splits[source].test for source in sources}
    pictures = _equal_positives(experiment, parts, spec, _LARGEST_POOL)
    datasets = _datasets_of(experiment, pictures)
    scores = task_named(experiment.task).bias_scores(model, pictures, datasets, spec)
    return Pool(model, pictures, scores)


def _datasets_of(experiment: Experiment, pictures: Sequence[Crop]) -> list[Dataset]:
    """The pictures' images under their datasets' names, by which precomputed features are found."""
    groups = groupby(pictures, key=lambda picture: picture.source)
    return [experiment.splits[s].train.with_samples(p.sample for p in own) for s, own in groups]


def _pools_table(by_seed: Sequence[Retrieval]) -> Table:
    """The least over the seeds, whose splits may differ by an image or two."""
    rows: list[list[Cell]] = []
    for class_name, pool in by_seed[0].pools.items():
        datasets = len({picture.source for picture in pool.pictures})
        images = min(len(each.pools[class_name].pictures) for each in by_seed)
        rows.append([class_name, datasets, images // datasets, images])
    title = (
        f"Each pool takes as many test positives as its smallest dataset has, to {_LARGEST_POOL}"
    )
    return Table(title, ["class", "datasets", "images each", "images"], rows)


def _resamplers(by_seed: Sequence[list[Crop]], seed: int) -> list[Resampler]:
    return shared_resamplers([[picture.sample for picture in own] for own in by_seed], seed)


def _retrieval_aps(
    experiments: common.Experiments, pools: Sequence[Pool]
) -> dict[str, dict[str, Estimate]]:
    """By the dataset to find, and then by column, over the seeds' pools of one class."""
    found: dict[str, dict[str, list[Estimate]]] = {}
    resamplers = _resamplers([pool.pictures for pool in pools], experiments[0].seed)
    for experiment, pool, resampler in zip(experiments, pools, resamplers, strict=True):
        sources = np.array([picture.source for picture in pool.pictures])
        for source in dict.fromkeys(sources.tolist()):
            row, labels = found.setdefault(source, {}), sources == source
            for bias, scores in zip(pool.model.datasets_, pool.scores.T, strict=True):
                ap = resampler.ap(Ranking.of_labels(labels, scores), experiment.metric)
                row.setdefault(f"bias[{bias}]", []).append(ap)
            row.setdefault("chance", []).append(_chance(labels, experiment))
    return {source: {c: over_seeds(aps) for c, aps in row.items()} for source, row in found.items()}


def _bias_tables(
    experiments: common.Experiments, by_seed: Sequence[Mapping[str, Pool]]
) -> tuple[dict[str, Table], str]:
    experiment = experiments[0]
    grid: grids.Grid = {}
    own: grids.Grid = {}
    for class_name in by_seed[0]:
        pools = [each[class_name] for each in by_seed]
        for source, row in _retrieval_aps(experiments, pools).items():
            grid[class_name, source], mine = row, row[f"bias[{source}]"]
            others = Estimate.mean([row[c] for c in row if c not in (f"bias[{source}]", "chance")])
            own[class_name, source] = dict(zip(_SHARES, (mine, others, row["chance"]), strict=True))
    leads = grids.differences(own, _LEADS)
    own = grids.with_means({key: own[key] | leads[key] for key in own})
    columns = [*(f"bias[{source}]" for source in experiment.splits), "chance"]
    title = (
        f"AP ({experiment.metric}) of each Δ_i at finding a dataset among equal pools of positives"
    )
    own_title = (
        "A dataset's own Δ_i against the mean of the others, and against chance, with 95% intervals"
    )
    tables = {
        "bias": grids.grid_table(title, "dataset", grid, columns, best="row"),
        "own-bias": grids.grid_table(
            own_title, "dataset", own, [*_SHARES, *_LEADS], intervals=True, shares=_SHARES
        ),
    }
    subject = "At finding a dataset's images, its own Δ_i"
    return tables, grids.finding(subject, "chance", own, "over chance")


def _chance(labels: np.ndarray, experiment: Experiment) -> Estimate:
    """The AP of a random ranking, which in a small pool is well above the share of positives."""
    orders = np.random.default_rng(experiment.seed).random((_SHUFFLES, len(labels)))
    mean = np.mean([ranking_ap(labels, order, metric=experiment.metric) for order in orders])
    return Estimate(float(mean), np.full(DRAWS, mean))


def _pictures_to_name(experiment: Experiment, holders: Mapping[str, tuple[str, ...]]) -> list[Crop]:
    """Equal numbers per class from the datasets that have most of the classes in common.

    The dataset classifier is cross-validated, so it can use training and test images alike.
    """
    sources = max(holders.values(), key=lambda own: (len(own), [*holders.values()].count(own)))
    shared = [c for c, names in holders.items() if names == sources]
    parts = {s: [*experiment.splits[s].train, *experiment.splits[s].test] for s in sources}
    most = max(2, _LARGEST_POOL // len(shared))
    pictures = [
        p for c in shared for p in _equal_positives(experiment, parts, experiment.classes[c], most)
    ]
    return sorted(pictures, key=lambda picture: sources.index(picture.source))


def _name_pictures(
    experiment: Experiment, pictures: list[Crop], features: Sequence[str]
) -> dict[str, DatasetClassification]:
    sources = list(dict.fromkeys(picture.source for picture in pictures))
    ids = np.array([sources.index(picture.source) for picture in pictures])
    groups = duplicate_groups([picture.sample for picture in pictures], experiment.n_jobs)
    return {
        kind: _dataset_classifier.name_datasets(
            _features(experiment, pictures, kind), ids, sources, groups=groups, seed=experiment.seed
        )
        for kind in features
    }


def _features(experiment: Experiment, pictures: list[Crop], kind: str) -> np.ndarray:
    """(pictures, d): one of the plain descriptions, or any features that a Classifier takes."""
    n_jobs, cache = experiment.n_jobs, experiment.settings.get("cache", True)
    if kind in _dataset_classifier.DESCRIPTIONS:
        describe = partial(_dataset_classifier.describe, kind=kind)
        return np.array(list(parallel_map(lambda p: describe(p.read()), pictures, n_jobs=n_jobs)))
    sources = dict.fromkeys(picture.source for picture in pictures)
    if experiment.task == "detect":
        crops = {s: [p.read().copy() for p in pictures if p.source == s] for s in sources}
        fitted_on = encoded = [Dataset.from_arrays(crops[s], name=s) for s in sources]
    else:
        fitted_on = [experiment.splits[source].train for source in sources]
        encoded = _datasets_of(experiment, pictures)
    device = experiment.settings.get("device", "cpu")
    features = DEFAULT_FEATURES if kind == GIVEN_FEATURES else kind  # Rows stay as they are.
    encoder = fit_encoder(
        features, fitted_on, seed=experiment.seed, n_jobs=n_jobs, cache=cache, device=device
    )
    return encode_datasets(encoder, encoded, n_jobs=n_jobs, cache=cache).X


def _accuracies(by_seed: Sequence[Retrieval], seed: int) -> dict[str, Estimate]:
    """The dataset classifier's, by kind of feature."""
    found: dict[str, list[Estimate]] = {}
    resamplers = _resamplers([retrieval.pictures for retrieval in by_seed], seed)
    for retrieval, resampler in zip(by_seed, resamplers, strict=True):
        drawn = resampler.mean(np.ones(len(retrieval.pictures)))
        for kind, classified in retrieval.classifications.items():
            correct = resampler.mean(classified.predicted == classified.ids)
            found.setdefault(kind, []).append(correct / drawn)
    return {kind: over_seeds(estimates) for kind, estimates in found.items()}


def _classifier_tables(
    retrieval: Retrieval, accuracies: Mapping[str, Estimate]
) -> dict[str, Table]:
    classifications = retrieval.classifications
    rows: list[list[Cell]] = [
        [kind, grids.share_interval(accuracies[kind]), classified.chance, len(classified.ids)]
        for kind, classified in classifications.items()
    ]
    title = "Cross-validated accuracy of a dataset classifier on equal samples, with 95% intervals"
    tables = {"classifier": Table(title, ["features", "accuracy", "chance", "images"], rows)}
    for number, (kind, classified) in enumerate(classifications.items(), 1):
        tables[f"confusion-{number}"] = classified.confusion_table(f"Confusion matrix with {kind}")
    if retrieval.contrasts:
        misnamed: list[list[Cell]] = []
        for wrong, right in retrieval.contrasts:
            names, predicted = classifications[wrong].names, classifications[wrong].predicted
            for index in retrieval.misnamed(wrong, right):
                source, sample, _ = retrieval.pictures[index]
                misnamed.append([source, sample.name, wrong, names[predicted[index]], right])
        title = "Images that one kind of features misnames and the other gets right"
        columns = ["dataset", "image", "misnamed by", "as", "named rightly by"]
        tables["misnamed"] = Table(title, columns, misnamed)
    return tables


def _classifier_findings(retrieval: Retrieval, accuracies: Mapping[str, Estimate]) -> list[str]:
    findings = []
    for kind, classified in retrieval.classifications.items():
        lead = accuracies[kind] - Estimate(classified.chance, np.array(classified.chance))
        right = f"{accuracies[kind].value:.0%} of the images"
        subject = f"A classifier on {kind} names the dataset of {right}. That"
        findings.append(grids.compare(subject, "chance", lead, unit="accuracy"))
    if retrieval.contrasts:
        one, other = retrieval.contrasts[0]
        gap = accuracies[one] - accuracies[other]
        findings.append(
            grids.compare(f"The classifier on {one}", f"that on {other}", gap, unit="accuracy")
        )
    return findings
