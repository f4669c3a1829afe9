"""The audit's last word: how to merge, what was measured, and the command."""

import os
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from dpmbias._table import MEAN, Cell, Table
from dpmbias.curation import Labelling
from dpmbias.metrics import Estimate
from dpmbias.report._findings import (
    Evidence,
    Finding,
    Level,
    counted,
    listed,
    points,
    quoted,
    signed,
    some,
    span,
)
from dpmbias.report._labels import LabelAudit
from dpmbias.report._recommendation import FEWEST_TESTED, LEAST_GAIN, Recommendation
from dpmbias.report._ways import BACKGROUND, Way, faults, incompletable
from dpmbias.studies import USEFUL_AP, clear

_TABLE = "ways-to-merge"
_COLUMNS = (Way.PLAIN, Way.LEFT_OUT, Way.UNDONE)
_NAMED_CLASSES = 8
_SUBJECTS = {
    Way.PLAIN: "a plain merge",
    Way.LEFT_OUT: "leaving out what lacks labels",
    Way.UNDONE: "completing the labels",
}


def recommendation(labels: LabelAudit, result: Recommendation) -> Finding:
    keep = tuple(result.ways[result.way].keep)
    sentences = [_action(labels, result), *_reasons(labels, result), *_caveats(labels, result)]
    is_measured = not faults(labels) or result.way in result.means
    level: Level = "note" if is_measured else "unclear"
    figure = f"{len(keep)} of {len(labels.plan.datasets)}"
    evidence = _TABLE if result.scores else "datasets"
    return Finding("recommendation", level, " ".join(sentences), len(keep), figure, evidence, keep)


def merge_command(result: Recommendation) -> str:
    """It writes to a folder that does not exist yet."""
    merge = result.ways[result.way]
    command = merge.options.command(merge.datasets).replace(" --seed 0 --to ", " --to ")
    return command.removesuffix("DIR") + new_folder(Path()).name


def new_folder(parent: Path) -> Path:
    """A name for a merged set that nothing in `parent` has."""
    names = ("merged" if number == 1 else f"merged-{number}" for number in count(1))
    return next(parent / name for name in names if not os.path.lexists(parent / name))


def ways_evidence(labels: LabelAudit, result: Recommendation) -> Iterator[Evidence]:
    if not result.scores:
        return

    def cells(ap: dict[Way, Estimate]) -> list[Cell]:
        return [ap[way].interval if way in ap else None for way in _COLUMNS]

    rows: list[list[Cell]] = [
        [labels.spec(number).name, *cells(its.ap), ", ".join(its.datasets), str(its.images)]
        for number, its in result.scores.items()
    ]
    if len(rows) > 1 and result.means:
        rows.append([MEAN, *cells(result.means), None, None])
    yield Evidence(
        _TABLE,
        5,
        "Three ways to merge",
        "A plain merge takes whatever has no box for background. Leaving out drops what lacks "
        "labels. Undone adds the teacher's boxes, as merge --complete does. Each trains the same "
        "detector on the same sample of the merged training split, and is scored on held-out "
        "images that no teacher or model has learnt from. The mean passes over a class whose "
        f"models all score under {points(USEFUL_AP)}.",
        Table("AP by way to merge", ["class", *map(str, _COLUMNS), "tested on", "images"], rows),
        "scores",
    )


def _action(labels: LabelAudit, result: Recommendation) -> str:
    keep = result.ways[result.way].keep
    if len(labels.plan.datasets) == 1:
        text = f"Write {keep[0]} anew, with no picture on two sides of a split"
    else:
        text = f"{'Merge' if len(keep) > 1 else 'Use only'} {listed(keep)}"
    if result.way is Way.UNDONE:
        gaps = [key for key in faults(labels) if key not in incompletable(labels)]
        which = some(f"{quoted(labels.spec(number))} in {name}" for name, number in gaps)
        return f"{text}, and complete the labels of {which}."
    if result.way is Way.LEFT_OUT:
        names = dict.fromkeys(name for name, _ in faults(labels))
        parts = (f"{name}'s unsearched images" if name in keep else name for name in names)
        return f"{text}, and leave out {listed(parts)}."
    return (
        f"{text} as {'they are' if len(keep) > 1 else 'it is'}." if faults(labels) else f"{text}."
    )


def _reasons(labels: LabelAudit, result: Recommendation) -> Iterator[str]:
    way, means = result.way, result.means
    if len(result.ways) == 1:
        if not faults(labels):
            unknown = sum(it.labelling is Labelling.UNKNOWN for it in labels.verdicts.values())
            doubt = f", though coverage is unclear in {unknown} of {len(labels.verdicts)} cases"
            yield f"No model found labels to complete{doubt if unknown else ''}."
        return
    if way not in means:
        why = f"no class has {FEWEST_TESTED} fully labelled objects held out"
        if result.scores:
            why = f"the models score under {points(USEFUL_AP)}"
        yield (
            f"This is not a measured choice, since {why}: it only keeps a model from learning "
            "objects as background."
            if way is not Way.PLAIN
            else f"This is not a measured choice, since {why}."
        )
        return
    strong = {number: its for number, its in result.scores.items() if its.is_strong}
    datasets = listed(dict.fromkeys(name for its in strong.values() for name in its.datasets))
    images = max(its.images for its in strong.values())
    kind = "fully labelled " if all(its.is_confirmed for its in strong.values()) else ""
    subject = some(quoted(labels.spec(number)) for number in strong)
    text = (
        f"For {subject}, that scores {points(means[way].value)} on "
        f"{counted(images, f'{kind}test image')} of {datasets}"
    )
    gains = {other: means[way] - means[other] for other in _COLUMNS if other in means}
    del gains[way]
    against = [
        f"{signed(gain.value)} ({span(gain.interval)}) over {_SUBJECTS[other]}"
        for other, gain in gains.items()
    ]
    yield f"{text}: {', and '.join(against)}." if against else f"{text}."
    if not kind:
        yield "No teacher could confirm that all of those are fully labelled."
    rivals = [gain for other, gain in gains.items() if not result.ways[other].lost]
    if way is not Way.PLAIN and any(clear(gain) <= 0 for gain in rivals):
        loses = "loses no image and " if way is Way.UNDONE else ""
        yield (
            f"No other way is clearly {points(LEAST_GAIN)} points better, and this one "
            f"{loses}teaches no object as background."
        )


def _caveats(labels: LabelAudit, result: Recommendation) -> Iterator[str]:
    merge = result.ways[result.way]
    if (other := result.ways.get(Way.LEFT_OUT)) and other.lost:
        yield f"Leaving out would also lose {some(map(quoted, other.lost))}."
    stuck = incompletable(labels)
    for name in dict.fromkeys(name for name, _ in stuck):
        numbers = [number for dataset, number in stuck if dataset == name]
        yield _cannot_complete(labels, name, numbers, merge.unlabelled.get(name) == BACKGROUND)
    if labels.unrelated:
        yield (
            f"No object of these classes is known to be in {listed(labels.unrelated)}, so the "
            "command does without; --background adds such a dataset for its negatives."
        )
    if labels.dropped:
        yield (
            f"The command leaves out {counted(len(labels.dropped), 'class', 'classes')} that some "
            f"images were not searched for, and that this audit did not cover: "
            f"{some(map(quoted, labels.dropped), _NAMED_CLASSES)}. "
            "To keep some, audit them with --class."
        )
    if labels.unaudited:
        yield f"It keeps {some(map(quoted, labels.unaudited))}, which this audit did not cover."
    if merge.options.to != labels.options.to:
        yield "It writes boxes alone, since a teacher can't draw outlines or keypoints."


def _cannot_complete(
    labels: LabelAudit, name: str, numbers: Sequence[int], is_background: bool
) -> str:
    classes = some(quoted(labels.spec(number)) for number in numbers)
    text = f"No model can be trusted to add {classes} to {name}"
    if is_background:
        return f"{text}, so the command takes it to show none. If it does, label them first."
    return (
        f"{text}, so the images that may lack it are left out. If they show none, merge them with "
        f"--unlabelled {name}=background; or merge fewer classes."
    )
