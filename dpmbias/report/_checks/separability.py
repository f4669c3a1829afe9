"""Can the datasets be told apart, and by what? Name-that-dataset, with its controls."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from dpmbias._parallel import parallel_map
from dpmbias._table import Cell, Table
from dpmbias.data import Sample, first_classes, original
from dpmbias.metrics import Estimate
from dpmbias.report._checks.boxes import box_measures
from dpmbias.report._findings import (
    Content,
    Evidence,
    Finding,
    Gallery,
    Level,
    counted,
    listed,
    photo,
    points,
    span,
)
from dpmbias.report._plan import Plan
from dpmbias.studies import DatasetClassification, crop, describe, name_datasets, squared

_LEAST_IMAGES = 10  # of each dataset
_LEAST_EXCESS = 0.03  # of accuracy over chance, since an interval leaves out the luck of training
_MOST_EXCESS_IF_ALIKE = 0.2  # of the interval's upper end over chance
_CUTS = 4  # of one dataset into random halves
_TYPICAL = 3  # pictures in a gallery
_BINS = 6  # of a measure, by its quantiles
_LEAST_REPEATS = 3  # of a file property's value, for it to be a feature
_MOST_VALUES = 50  # of one file property

_OBJECT = "object only"
_FILES = "file properties only"
_CLUES = {
    "whole image: colour": "the colour of the whole picture",
    "whole image: shape": "the layout of the whole picture",
    "object only: colour": "the colour of the object",
    "object only: shape": "the shape of the object",
    "boxes only": "the size and place of the boxes",
}

Features = dict[str, np.ndarray]
Describe = Callable[[Sample], Features]


def separability(plan: Plan) -> Content:
    holders = [d for d in plan.datasets if sum(map(plan.holds_class, d)) >= _LEAST_IMAGES]
    passed_over = ""
    if 2 <= len(holders) < len(plan.datasets):  # To lack the classes would be a clue.
        others = listed(dataset.name for dataset in plan.datasets if dataset not in holders)
        passed_over = f" Left out, with too few images of the classes: {others}."
        plan = plan.among(holders)
    pools, drawn_from = _pools(plan)
    each = len(pools[0])
    if each < _LEAST_IMAGES:
        text = (
            f"One dataset has only {counted(each, 'distinct picture')}: too few to test whether "
            f"the datasets can be told apart, which takes {_LEAST_IMAGES}."
        )
        yield Finding("naming", "unclear", text, each, str(each), "datasets", summary=True)
        return
    samples = [sample for pool in pools for sample in pool]
    ids = np.repeat(np.arange(len(pools)), each)
    features_of = cache(lambda sample: appearance(sample, plan.boxes(sample)))
    cues = _cues(plan, samples, features_of)
    tests = {cue: _name(plan, X, samples, ids, plan.names) for cue, X in cues.items()}
    main = next(iter(tests.values()))
    yield _verdict(main)
    yield Evidence(
        "naming",
        1,
        "Where the guesses went",
        f"The same number of images from each dataset: {each}, drawn from {drawn_from}. Each was "
        "named by a classifier that had not seen it or a copy of it. Outlined cells are right."
        f"{passed_over}",
        main.confusion_table("Images by true and guessed dataset"),
        "counts",
    )
    yield from _controls(main, tests.pop(_FILES), *_random_halves(plan, samples, features_of))
    yield from _clues(tests)
    yield _typical(main, samples)


def told_apart(test: DatasetClassification) -> bool:
    return test.accuracy.low > test.chance + _LEAST_EXCESS


def _pools(plan: Plan) -> tuple[list[list[Sample]], str]:
    """Equal samples without copies. They share one mix of classes, which would be a clue."""
    rng = np.random.default_rng(plan.seed)
    distinct = [list({plan.groups[s]: s for s in dataset}.values()) for dataset in plan.datasets]
    shuffled = [[samples[i] for i in rng.permutation(len(samples))] for samples in distinct]
    kinds = [first_classes(samples, plan.classes) for samples in shuffled]
    shares = np.min([np.bincount(k[k >= 0], minlength=len(plan.classes)) for k in kinds], axis=0)
    if shares.sum() < _LEAST_IMAGES:
        each = int(min(plan.naming_limit, *map(len, shuffled)))
        return [samples[:each] for samples in shuffled], "all of its images"
    shares = np.ceil(shares * min(1, plan.naming_limit / shares.sum()) - 1e-9).astype(int)
    pools = [
        [samples[i] for k, share in enumerate(shares) for i in np.flatnonzero(kind == k)[:share]]
        for samples, kind in zip(shuffled, kinds, strict=True)
    ]
    return pools, "those that hold the class" if len(shares) == 1 else "each class alike"


def _appearances(plan: Plan, samples: Sequence[Sample], features_of: Describe) -> Features:
    """A matrix for each kind of features that all the samples have."""
    found = parallel_map(features_of, samples, n_jobs=plan.n_jobs, description="describing images")
    each = list(found)
    return {key: np.array([one[key] for one in each]) for key in min(each, key=len)}


def _cues(plan: Plan, samples: Sequence[Sample], features_of: Describe) -> Features:
    """A matrix for each clue, starting with the one that holds all the appearance features."""
    seen = _appearances(plan, samples, features_of)
    cues = {"image and object": side_by_side(*seen.values())} if "object shape" in seen else {}
    for part, title in (("image", "whole image"), ("object", _OBJECT)):
        if f"{part} colour" in seen:
            colour, shape = seen[f"{part} colour"], seen[f"{part} shape"]
            cues[title] = side_by_side(colour, shape)
            cues |= {f"{title}: colour": colour, f"{title}: shape": shape}
    if _OBJECT in cues:
        cues["boxes only"] = binned(np.array([box_measures(s, plan.boxes(s)) for s in samples]))
    return cues | {_FILES: file_properties(samples)}


def _name(
    plan: Plan, X: np.ndarray, samples: Sequence[Sample], ids: np.ndarray, names: Sequence[str]
) -> DatasetClassification:
    groups = np.array([plan.groups[sample] for sample in samples])
    return name_datasets(X, ids, names, groups=groups, seed=plan.seed)


def _against_chance(test: DatasetClassification) -> str:
    accuracy, chance = test.accuracy, points(test.chance)
    interval = f" ({span(accuracy, '%')})" if accuracy.low < accuracy.high else ""
    return f"{points(accuracy.value)}% of the time{interval}, where guessing would get {chance}%"


def _finding(
    kind: str,
    level: Level,
    text: str,
    test: DatasetClassification,
    evidence: str,
    *,
    summary: bool = False,
) -> Finding:
    accuracy = test.accuracy.value
    return Finding(kind, level, text, accuracy, f"{points(accuracy)}%", evidence, summary=summary)


def _verdict(test: DatasetClassification) -> Finding:
    level: Level
    if told_apart(test):
        level, lead = "warning", "The datasets look different."
    elif test.accuracy.high > test.chance + _MOST_EXCESS_IF_ALIKE:
        level, lead = "unclear", "There are too few images to say whether the datasets look alike."
    else:
        level, lead = "fine", "The images look alike."
    text = f"{lead} Shown one image, a classifier names its dataset {_against_chance(test)}."
    return _finding("naming", level, text, test, "naming", summary=True)


def _random_halves(
    plan: Plan, named: Sequence[Sample], features_of: Describe
) -> tuple[str, DatasetClassification]:
    """The same test on the largest dataset against itself, where nothing should be found.

    The accuracy and the ends of its interval are means over several random cuts.
    """
    dataset, rng = max(plan.datasets, key=len), np.random.default_rng(plan.seed)
    pool = list(dataset.select(plan.holds_class) if all(map(plan.holds_class, named)) else dataset)
    each = min(len(named) // len(plan.datasets), len(pool) // 2)
    samples = [pool[i] for i in rng.permutation(len(pool))[: 2 * each]]
    X = side_by_side(*_appearances(plan, samples, features_of).values())
    cuts = [
        _name(plan, X, samples, rng.permutation(len(samples)) % 2, ["first", "second"])
        for _ in range(_CUTS)
    ]
    ordered = [Estimate(cut.estimate.value, np.sort(cut.estimate.draws)) for cut in cuts]
    return dataset.name, replace(cuts[0], estimate=Estimate.mean(ordered))


def _controls(
    main: DatasetClassification,
    files: DatasetClassification,
    name: str,
    halves: DatasetClassification,
) -> Content:
    tests = {
        "the datasets, by their images": main,
        f"two random halves of {name}": halves,
        "the datasets, by file properties": files,
    }
    yield _bars(
        "controls",
        1,
        "Two checks on that number",
        "One dataset cut in two at random has no bias to find, so it must come out at chance; "
        f"this is the mean of {_CUTS} such cuts. File properties are width, height, file size, "
        "format and colour mode, with no look at the picture.",
        "telling apart",
        tests,
    )
    text = f"Two random halves of {name} are told apart {_against_chance(halves)}: "
    if told_apart(halves):
        text += "more than chance, so take small differences in this section with care."
    else:
        text += "the test does not invent differences."
    yield _finding("control", "unclear" if told_apart(halves) else "fine", text, halves, "controls")
    text = f"Image size and file properties alone name the dataset {_against_chance(files)}. "
    if told_apart(files):
        text += "The datasets are packaged differently, and a model can pick up on that."
    else:
        text += "Packaging does not give them away."
    level: Level = "note" if told_apart(files) else "fine"
    explains = told_apart(files) and files.accuracy.value >= main.accuracy.value
    yield _finding("packaging", level, text, files, "controls", summary=explains)


def _bars(
    name: str,
    question: int,
    title: str,
    explanation: str,
    first: str,
    tests: Mapping[str, DatasetClassification],
) -> Evidence:
    rows: list[list[Cell]] = [[key, test.accuracy, test.chance] for key, test in tests.items()]
    table = Table("Share of images named rightly", [first, "accuracy", "chance"], rows)
    return Evidence(name, question, title, explanation, table, "bars")


def _clues(tests: Mapping[str, DatasetClassification]) -> Content:
    yield _bars(
        "cues",
        2,
        "One clue at a time",
        "The same test, with the classifier shown only part of the evidence. “Object only” is the "
        "largest box cut out of each image; shape is the pattern of edges, without colour."
        if _OBJECT in tests
        else "The same test, with the classifier shown only colour, or only the pattern of edges.",
        "shown",
        tests,
    )
    best = max((cue for cue in tests if cue in _CLUES), key=lambda c: tests[c].accuracy.value)
    test, different = tests[best], told_apart(next(iter(tests.values())))
    accuracy = f"{points(test.accuracy.value)}%"
    if not told_apart(test):
        text = f"No one clue gives the datasets away: the best, {_CLUES[best]}, gets {accuracy}."
        yield _finding("cue", "fine", text, test, "cues")
        return
    text = f"The strongest clue is {_CLUES[best]}: that alone gets {accuracy} right."
    if _OBJECT in tests and told_apart(tests[_OBJECT]) and not best.startswith(_OBJECT):
        share = points(tests[_OBJECT].accuracy.value)
        text += f" The objects differ too: cut out of their pictures, they still get {share}%."
    yield _finding("cue", "note", text, test, "cues", summary=different)


def _typical(test: DatasetClassification, samples: Sequence[Sample]) -> Evidence:
    galleries = []
    rows: list[list[Cell]] = []
    order = np.argsort(-test.margins, kind="stable")
    for number, name in enumerate(test.names):
        ranked = order[test.ids[order] == number]
        for end, chosen in (("most", ranked[:_TYPICAL]), ("least", ranked[::-1][:_TYPICAL])):
            named = [(samples[i].name, test.names[test.predicted[i]]) for i in chosen]
            rows += [[name, end, *pair] for pair in named]
            captions = [f if guess == name else f"Taken for {guess}: {f}" for f, guess in named]
            pictures = [photo(samples[i], text) for i, text in zip(chosen, captions, strict=True)]
            galleries.append(Gallery(f"{name}: {end} typical", pictures))
    return Evidence(
        "typical",
        2,
        "The most and least typical images",
        "Those that the classifier placed most surely, and those that it doubted or got wrong."
        + ("" if told_apart(test) else " The datasets look alike, so this choice means little."),
        Table("Most and least typical images", ["dataset", "typical", "image", "named"], rows),
        "hidden",
        galleries=lambda: galleries,
    )


def appearance(sample: Sample, boxes: np.ndarray) -> dict[str, np.ndarray]:
    """Colour and shape of the whole image and, if it has `boxes`, of the largest one."""
    parts = {"image": sample.read()}
    if len(boxes):
        areas = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
        parts["object"] = crop(parts["image"], boxes[areas.argmax()])
    return {
        f"{part} {cue}": describe(square, kind)
        for part, square in zip(parts, map(squared, parts.values()), strict=True)
        for cue, kind in (("colour", "colour"), ("shape", "hog"))
    }


def side_by_side(*blocks: np.ndarray) -> np.ndarray:
    """Feature matrices side by side, each with the same total variance."""
    return np.hstack([block / (np.sqrt(block.var(axis=0).sum()) or 1.0) for block in blocks])


def binned(measures: np.ndarray) -> np.ndarray:
    """Each column of (n, d) as steps at its quantiles, so that a linear model can pick a range."""
    edges = np.quantile(measures, np.arange(1, _BINS) / _BINS, axis=0)
    return (measures[:, None] > edges).reshape(len(measures), -1).astype(np.float32)


def file_properties(samples: Sequence[Sample]) -> np.ndarray:
    """(n, d): image size, compression, file format and colour mode. No pixel is looked at."""
    numbers, kinds = [], []
    for sample in map(original, samples):
        width, height = sample.size
        weight, form = 0, ("array", "")
        if sample.path is not None:
            header = sample.header
            weight, form = os.path.getsize(sample.path), (header.format, header.mode)
        numbers.append((width, height, width / height, math.log1p(weight), weight / width / height))
        kinds.append((f"{width}x{height}", str(max(width, height)), *form))
    return np.hstack([binned(np.array(numbers)), *map(_one_hot, np.array(kinds).T)])


def _one_hot(values: np.ndarray) -> np.ndarray:
    distinct, counts = np.unique(values, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:_MOST_VALUES]
    common = distinct[order[counts[order] >= _LEAST_REPEATS]]
    return (values[:, None] == common).astype(np.float32)
