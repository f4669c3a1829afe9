"""Whether one dataset draws larger boxes than the others around the same kind of object."""

import shlex
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from dpmbias._table import Cell, Table
from dpmbias.curation import is_other_convention
from dpmbias.data import ClassSpec
from dpmbias.report._findings import Content, Evidence, Finding, listed, quoted

_TABLE = "box-conventions"


class Convention(NamedTuple):
    """The `scale` (2,) of a dataset's boxes, in width and height, over those of some `others`."""

    dataset: str
    spec: ClassSpec
    others: Sequence[str]
    scale: np.ndarray

    @property
    def gap(self) -> float:
        """The logarithm of the scale that is further from 1."""
        logs = np.log(np.nan_to_num(self.scale, nan=1))
        return float(logs[np.abs(logs).argmax()])


def conventions(measured: Sequence[Convention], known: Collection[ClassSpec]) -> Content:
    """One finding a class, but for those whose gap is `known` from shared pictures."""
    if not measured:
        return
    rows: list[list[Cell]] = [
        [it.dataset, it.spec.name, listed(it.others), *(_ratio(side) for side in it.scale)]
        for it in measured
    ]
    yield Evidence(
        _TABLE,
        5,
        "Box conventions",
        "The teacher is the ruler: labels are measured against its detections, in this dataset and "
        "in those that taught it, so that its own way of drawing cancels. That errs by up to 7%. "
        "A gap over 10% means different labelling rules, or different objects.",
        Table("Size of boxes", ["dataset", "class", "compared with", "width", "height"], rows),
        "ratios",
    )
    for spec in dict.fromkeys(it.spec for it in measured if it.spec not in known):
        own = [it for it in measured if it.spec == spec]
        widest = max(own, key=lambda it: abs(it.gap))
        if len(widest.others) == 1 and len(own) == 2:
            widest = _both_ways(widest, own[own[0] is widest])
        yield _finding(widest)


def _ratio(scale: float) -> float | None:
    return None if np.isnan(scale) else float(scale)


def _both_ways(one: Convention, other: Convention) -> Convention:
    """Two datasets measure each other. Their mean, as the one with the larger boxes sees it."""
    if list(other.others) != [one.dataset]:
        return one
    logs = np.ma.masked_invalid([np.log(one.scale), -np.log(other.scale)]).mean(axis=0)
    mean = one._replace(scale=np.exp(logs.filled(np.nan)))
    return mean if mean.gap >= 0 else other._replace(scale=1 / mean.scale)


def _finding(widest: Convention) -> Finding:
    dataset, others, subject = widest.dataset, widest.others, quoted(widest.spec)
    larger_by = float(np.expm1(abs(widest.gap)))
    figure = f"{larger_by:.0%}"
    if not is_other_convention(widest.scale):
        text = f"Boxes around {subject} fit about equally tightly: the widest gap is {figure}."
        return Finding("loose boxes", "fine", text, larger_by, figure, _TABLE)
    sides = zip(widest.scale, ("wide", "high"), strict=True)
    sizes = listed(f"{scale:.2f} times as {word}" for scale, word in sides if not np.isnan(scale))
    text = (
        f"{dataset} draws its boxes around {subject} {sizes} as those of {listed(others)}. A "
        f"merged model has to compromise, unless merge redraws them: --boxes-like "
        f"{shlex.quote(others[0])}"
    )
    is_looser = widest.gap > 0
    headline = (
        f"{dataset} draws {'looser' if is_looser else 'tighter'} boxes than {listed(others)}."
    )
    names = (dataset, *others) if is_looser else (*others, dataset)
    return Finding("loose boxes", "warning", text, larger_by, figure, _TABLE, names, True, headline)
