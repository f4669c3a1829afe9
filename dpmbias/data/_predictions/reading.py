"""The one decision: which image, box and class each detection of a file stands for.

What the file states is taken. For what it leaves open, the options are listed (`placings.py`,
`numberings.py`) and the labels choose (`evidence.py`): first where the boxes
are, whatever their class, and then what the classes are. If they can't, reading stops.
"""

import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dpmbias._errors import InputError, worded
from dpmbias.data._classes import ClassSpec, is_dont_care
from dpmbias.data._dataset import Dataset, class_order
from dpmbias.data._detections import Detections
from dpmbias.data._filenames import safe_file_name
from dpmbias.data._predictions.confusion import Confusion, Written
from dpmbias.data._predictions.evidence import (
    Option,
    Rank,
    asked_for,
    contenders,
    promoted,
    ways_to_settle,
)
from dpmbias.data._predictions.images import Images, Matching
from dpmbias.data._predictions.numberings import Numbering, guessed_numberings, stated_numberings
from dpmbias.data._predictions.overlap import evenly, labels_hit, pixel_boxes
from dpmbias.data._predictions.placings import Placing, are_alike, list_placings, weigh
from dpmbias.data._predictions.results import NO_CLASS, Layout, Results
from dpmbias.data._predictions.text_files import WHOLE_SCORES
from dpmbias.data._sample import Sample

_IMAGES_FOR_CLASSES = 5000  # more, so that rare classes are seen
_CLASSES_SHOWN = 8
_log = logging.getLogger(__name__)


@dataclass
class Reading:
    """A file's detections in each chosen image that it mentions, and the file's name for each.

    `unknown` are the file's images that the dataset lacks.
    """

    detections: dict[Sample, Detections]
    names: dict[Sample, str]
    unknown: list[str]


def read_on(
    dataset: Dataset, ways: Sequence[Results], specs: Sequence[ClassSpec], words: Sequence[str]
) -> Reading:
    """Lay a file on a dataset. `words` are what the user wrote after an @."""
    for split in set(words).intersection(dataset.splits):
        dataset = dataset.select(split)
    images = Images(dataset)
    # A text file is named after an image or after a class: whichever gives more images.
    results = max(ways, key=lambda way: len(images.named(way.images))) if ways[1:] else ways[0]
    return decide(results, images, images.matchings(results), specs, words)


def decide(
    results: Results,
    images: Images,
    matchings: list[Matching],
    specs: Sequence[ClassSpec],
    words: Sequence[str] = (),
) -> Reading:
    """Choose among the matchings, the file's layouts and its numberings, and apply the choice."""
    dataset = images.dataset
    stated = list(stated_numberings(results))
    guessed = list(guessed_numberings(results, dataset, specs))
    if not matchings:
        raise _no_image(results, images, None)
    _refuse_unknown(results, words, [*matchings, *results.layouts, *stated, *guessed], dataset)
    placing, is_beyond_chance = _place(results, images, matchings, words)
    matching, layout = placing.matching, placing.layout
    hits: Counter = Counter()
    if is_beyond_chance:
        tried = evenly(sorted(matching.samples), _IMAGES_FOR_CLASSES)
        hits = labels_hit(results, layout, matching, tried)
    confusion = Confusion(hits, dataset, specs)
    names = _as_labelled(results, dataset, specs)
    if any(isinstance(written, int) for written in results.classes):
        numbering = _number(results, matching, confusion, stated, guessed, words)
        names.update({key: name for key, name in numbering.items() if key in names})
    if not is_beyond_chance and any(len(sample.boxes) for sample in matching.samples.values()):
        _log.warning(
            "%s: its boxes fit the labels of %s no better than chance. The model is very weak, or "
            "they are of other images or of resized ones",
            results.path,
            dataset.name,
        )
    _note_strays(results, dataset, confusion, names)
    return _applied(results, images, placing, names)


def _as_labelled(
    results: Results, dataset: Dataset, specs: Sequence[ClassSpec]
) -> dict[Written, str]:
    """Each class's name. As a file's name, it has lost its commas and slashes."""
    labels = class_order(dataset)
    if results.classes == [NO_CLASS]:
        only, *others = [spec.name for spec in specs] or labels or ["object"]
        if others:
            option = worded("classes=", "--class")
            raise InputError(
                f"{results.path}: has no class column; name its one class with {option}"
            )
        return {NO_CLASS: only}
    spelt = {safe_file_name(label, {}): label for label in labels} | {it: it for it in labels}
    return {written: spelt.get(str(written), str(written)) for written in results.classes}


def _refuse_unknown(
    results: Results, words: Sequence[str], options: Sequence[Option], dataset: Dataset
) -> None:
    known = [word for option in options for word in option.words]
    known += [*dataset.splits, WHOLE_SCORES]
    if unknown := [word for word in words if word not in known]:
        raise InputError(
            f"{results.path}: {unknown[0]!r} is no merged folder and no way to read it on "
            f"{dataset.name}; the ways are {', '.join(dict.fromkeys(known))}"
        )


def _place(
    results: Results, images: Images, matchings: list[Matching], words: Sequence[str]
) -> tuple[Placing, bool]:
    """The one placing that the labels leave, and whether they support it beyond chance."""
    placings = list_placings(results, images, matchings, words)
    supports = weigh(results, placings)
    standing = contenders(supports)
    if not standing:
        if matchings[0].rank == Rank.FAR_FETCHED:
            raise _no_image(results, images, matchings[0])
        _refuse_layout(results, results.layouts[0], words)
        raise InputError(f"{results.path}: no way to read its boxes fits the labels clearly")
    chosen = standing[0]
    _refuse_layout(results, chosen.layout, words)
    if not all(are_alike(chosen, other) for other in standing[1:]):
        raise InputError(
            f"{results.path}: can be read in several ways, and the labels of {images.dataset.name} "
            f"support none clearly. Give {ways_to_settle(results.path, standing, words)}"
        )
    if not images.touches(chosen.matching):
        raise _no_image(results, images, chosen.matching)
    asked = {word for placing in placings for word in placing.words if word in words}
    if asked.difference(chosen.words, images.dataset.splits):
        raise InputError(
            f"{results.path}: the labels refute @{','.join(words)}, and support reading it "
            f"{chosen.description}"
        )
    if doubt := chosen.matching.doubt:
        raise InputError(
            f"{results.path}: one of its images may be {doubt} of {images.dataset.name}; name "
            f"images with their folders, or choose one folder with {images.dataset.name}@FOLDER"
        )
    if chosen.rank == Rank.FAR_FETCHED:
        _log.warning("%s: read %s, as only that fits the labels", results.path, chosen.description)
    elif any(other.rank == chosen.rank for other in placings if other is not chosen):
        _log.info("%s: read %s, which fits the labels best", results.path, chosen.description)
    return chosen, supports[chosen].is_beyond_chance


def _no_image(results: Results, images: Images, matching: Matching | None) -> InputError:
    dataset = images.dataset
    if matching is None or images.touches(matching):
        return InputError(
            f"{results.path}: has no image of {dataset.name}, only others like "
            f"{results.images[0]!r}. If they are of a merged set, give {results.path}@ITS_FOLDER"
        )
    example = next(iter(matching.samples.values())).name
    return InputError(
        f"{results.path}: has no image of {dataset.name}@{dataset.split}, only others like "
        f"{example!r}; choose its split with @"
    )


def _refuse_layout(results: Results, layout: Layout, words: Sequence[str]) -> None:
    if layout.has_track_ids():
        raise InputError(
            f"{results.path}: has whole numbers, like a tracker's ids, where the confidence should "
            "be; Ultralytics writes it with save_conf=True. If they are scores, give "
            f"{results.path}@{','.join([*words, WHOLE_SCORES])}"
        )
    if objection := layout.objection():
        raise InputError(f"{results.path}: {objection}")
    for cause, rows in layout.faults().items():
        image = results.images[results.image_of[rows[0]]]
        raise InputError(f"{results.path}: a box of the image {image!r} {cause}")


def _number(
    results: Results,
    matching: Matching,
    confusion: Confusion,
    stated: list[Numbering],
    guessed: list[Numbering],
    words: Sequence[str],
) -> Mapping[int, str]:
    """The name of each class number."""
    path = results.path
    used = sorted(written for written in results.classes if isinstance(written, int))
    options = stated or guessed
    asked = asked_for(options, words) or asked_for(guessed, words)
    fitting = _fitting(asked or options, used)
    objections = {option: confusion.objection(option) for option in fitting}
    standing = [option for option in fitting if not objections[option]]
    if asked and fitting:  # The user has said what the numbers are, so the labels are at fault.
        standing = promoted(standing or fitting, standing or fitting)
    standing = contenders({option: confusion.support(option) for option in standing})
    if len(standing) > 1:
        raise InputError(
            f"{path}: its class numbers can be read in several ways, and the labels support none "
            f"clearly. Give {ways_to_settle(path, standing, words)}; or {_advice()}"
        )
    usual = next((option for option in fitting if option.rank < Rank.FAR_FETCHED), None)
    if standing:
        (chosen,) = standing
        if usual and chosen.rank > usual.rank:
            text = "%s: class numbers follow %s, which fits the labels better than %s"
            _log.warning(text, path, chosen.description, usual.description)
        else:
            _log.info("%s: class numbers follow %s", path, chosen.description)
        return chosen.names
    objection = objections.get(usual) if usual else None
    source = next(iter(results.name_lists), "the dataset")
    reason = objection or f"has class numbers up to {used[-1]}, which {source} does not name"
    labels = {label for sample in matching.samples.values() for label in sample.labels}
    labelled = [label for label in labels if label is not None and not is_dont_care(label)]
    if not (stated or asked) and (names := confusion.inferred_names(used, labelled)):
        paired = [f"{key} is {name!r}" for key, name in names.items() if key in confusion.pairs]
        shown = ", ".join(paired[:_CLASSES_SHOWN]) + (", ..." if paired[_CLASSES_SHOWN:] else "")
        _log.warning("%s: %s. Each is taken for the class that it lies on: %s", path, reason, shown)
        return names
    advice = f"correct or remove {source}" if stated else _advice()
    if usual and objection:
        advice += f". If those numbers are right, give {path}@{','.join([*words, *usual.words])}"
    raise InputError(f"{path}: {reason}; {advice}")


def _fitting(options: Sequence[Numbering], used: Sequence[int]) -> list[Numbering]:
    """The numberings that name every number, the likeliest first, and no two alike."""
    distinct: dict[tuple[str, ...], Numbering] = {}
    for option in sorted(options, key=lambda option: option.rank):
        if all(number in option.names for number in used):
            distinct.setdefault(tuple(option.names[number] for number in used), option)
    return list(distinct.values())


def _advice() -> str:
    each = worded("classes= with each", "a --class for each")
    return f"put the model's classes.txt beside it, or give {each} of its classes, in its order"


def _note_strays(
    results: Results, dataset: Dataset, confusion: Confusion, names: Mapping[Written, str]
) -> None:
    """Say where the classes, as they are now named, disagree with the labels wholesale."""
    strays = confusion.strays(names)
    for written, label in list(strays.items())[:_CLASSES_SHOWN]:
        both = str(ClassSpec((label, names[written])))
        _log.warning(
            "%s: its %r lies mostly on what %s labels %r. If they are one class, give %s",
            results.path,
            names[written],
            dataset.name,
            label,
            worded(f"classes={both!r}", f"--class {both!r}"),
        )
    right, found = confusion.agreement(names)
    if not strays and 2 * right < found:
        text = "%s: only %d of the %d labels of %s that it finds get their own class"
        _log.warning(text, results.path, right, found, dataset.name)


def _applied(
    results: Results, images: Images, placing: Placing, names: Mapping[Written, str]
) -> Reading:
    samples, layout = placing.matching.samples, placing.layout
    labels = np.array([names[written] for written in results.classes], str)
    unknown = [name for image, name in enumerate(results.images) if image not in samples]
    reading = Reading({}, {}, unknown)
    for image, sample in samples.items():
        if sample not in images.chosen:
            continue
        if sample in reading.names:
            raise InputError(
                f"{results.path}: names the image {sample.name} in two ways, "
                f"{reading.names[sample]!r} and {results.images[image]!r}"
            )
        rows = results.rows(image)
        boxes = pixel_boxes(results, layout, rows, sample)
        its_labels = labels[results.class_of[rows]]
        reading.detections[sample] = Detections(boxes, layout.scores[rows], labels=its_labels)
        reading.names[sample] = results.images[image]
    by_name = results.naming == "paths" and "paths" not in placing.words
    if by_name and (other := next(filter(os.path.isfile, reading.names.values()), None)):
        text = "%s: is of other files, such as %s; they are matched to %s by name"
        _log.warning(text, results.path, other, images.dataset.name)
    return reading
