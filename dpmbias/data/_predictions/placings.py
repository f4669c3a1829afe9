"""The ways to place a file's boxes: each matching of its images with each layout of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpmbias.data._predictions.evidence import Option, Rank, Support, asked_for, promoted
from dpmbias.data._predictions.images import Images, Matching
from dpmbias.data._predictions.overlap import evenly, location_support, total_fit
from dpmbias.data._predictions.results import Layout, Results

_IMAGES_AT_A_GLANCE = 25  # on which a far-fetched way must show some fit
_IMAGES_FOR_BOXES = 300  # that each way to place the boxes is tried on


@dataclass(eq=False, kw_only=True)
class Placing(Option):
    """Where a file's boxes are: in which images, and by which columns."""

    matching: Matching
    layout: Layout


def list_placings(
    results: Results, images: Images, matchings: list[Matching], words: Sequence[str]
) -> list[Placing]:
    """Each matching with each layout that the numbers allow, the likeliest first."""
    words = [word for word in words if word not in images.dataset.splits]
    matchings = promoted(matchings, asked_for(matchings, words))
    layouts = promoted(results.layouts, asked_for(results.layouts, words))
    layouts = [it for it in layouts if it.rank == Rank.GIVEN or not it.objection()]
    distinct: list[Matching] = []
    for matching in sorted(matchings, key=lambda matching: matching.rank):
        if not any(matching.samples.items() <= other.samples.items() for other in distinct):
            distinct.append(matching)
    placings = []
    for matching in distinct:
        for layout in layouts:
            if matching.rank < Rank.FAR_FETCHED or layout.rank < Rank.FAR_FETCHED:
                placing = Placing(
                    description=f"with images {matching.description}, as {layout.description}",
                    words=matching.words + layout.words,
                    rank=max(matching.rank, layout.rank),
                    matching=matching,
                    layout=layout,
                )
                placings.append(placing)
    return sorted(placings, key=lambda placing: placing.rank)


def weigh(results: Results, placings: Sequence[Placing]) -> dict[Placing, Support]:
    """How well each placing that has a chance fits the labels."""
    tried = _telling_images(placings)
    return {
        placing: location_support(results, placing.layout, placing.matching, tried)
        for placing in _worth_trying(results, placings, evenly(tried, _IMAGES_AT_A_GLANCE))
    }


def _telling_images(placings: Sequence[Placing]) -> list[int]:
    """Some of the file's images, and some of those that the likely matchings disagree on."""
    matchings = list(dict.fromkeys(placing.matching for placing in placings))
    every = sorted({image for matching in matchings for image in matching.samples})
    likely = [matching.samples for matching in matchings if matching.rank < Rank.FAR_FETCHED]
    contested = [image for image in every if len({its.get(image) for its in likely}) > 1]
    return sorted({*evenly(every, _IMAGES_FOR_BOXES), *evenly(contested, _IMAGES_FOR_BOXES)})


def _worth_trying(
    results: Results, placings: Sequence[Placing], images: Sequence[int]
) -> list[Placing]:
    """Leave out the far-fetched placings that fit a few images far worse than another does."""
    fits = {it: total_fit(results, it.layout, it.matching, images) for it in placings}
    least = max(fits.values(), default=0) / 2 - 1  # One box may fit by chance.
    return [it for it in placings if it.rank < Rank.FAR_FETCHED or fits[it] >= least]


def are_alike(first: Placing, second: Placing) -> bool:
    """Whether both set the same boxes against the same labels in the same splits."""
    ours, theirs = first.matching.samples, second.matching.samples
    return (
        first.layout is second.layout
        and ours.keys() == theirs.keys()
        and all(
            (sample.labels, sample.splits) == (theirs[image].labels, theirs[image].splits)
            and np.array_equal(sample.boxes, theirs[image].boxes)
            for image, sample in ours.items()
        )
    )
