"""What a detector's lost AP is lost to, after Hoiem et al. (2012) and COCO's analysis."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dpmbias.metrics._many_images import Pairs
from dpmbias.metrics._matching import FALSE, HIT, IGNORED, MIN_OVERLAP

ERROR_TYPES = ("location", "class", "background", "misses")
_NEAR = 0.1  # IoU from which a false detection is a badly placed one, as in Hoiem et al.


class Mended(NamedTuple):
    """Matches as they are, and then with each of the first three errors mended too.

    `outcomes` (n, 4) are the detections'. `to_find` (m, 4) says which objects still count.
    """

    outcomes: np.ndarray
    to_find: np.ndarray


def mended_matches(outcomes: np.ndarray, pairs: Pairs, counts: np.ndarray) -> Mended:
    """Mend the `outcomes` (n,) of detections, of which each image's are best first.

    `pairs` compare them with objects, of which those set in `counts` (m,) are to be found.
    """
    nearest, best = pairs.closest(pairs.is_same_class & counts[pairs.columns], len(outcomes))
    fits_other_class = (pairs.iou >= MIN_OVERLAP) & ~pairs.is_same_class
    on_other, is_misnamed = np.zeros(len(outcomes), bool), np.zeros(len(counts), bool)
    on_other[pairs.rows[fits_other_class]] = is_misnamed[pairs.columns[fits_other_class]] = True
    on_other &= best < MIN_OVERLAP
    found = np.zeros(len(counts), bool)
    found[nearest[(outcomes == HIT) & (nearest >= 0)]] = True
    # A box beside an object moves onto it. If that is found already, the box is dropped.
    placed = outcomes.copy()
    beside = np.flatnonzero((outcomes == FALSE) & (best >= _NEAR) & ~on_other)
    first = beside[np.unique(nearest[beside], return_index=True)[1]]
    placed[beside], placed[first[~found[nearest[first]]]] = IGNORED, HIT
    found[nearest[first]] = True
    named = np.where((placed == FALSE) & on_other, IGNORED, placed)
    rightly_named = counts & (found | ~is_misnamed)
    return Mended(
        np.column_stack([outcomes, placed, named, np.where(named == FALSE, IGNORED, named)]),
        np.column_stack([counts, counts, rightly_named, rightly_named]),
    )


def lost_ap(aps: list[float]) -> list[float]:
    """The AP lost to each of `ERROR_TYPES`, from that of each stage of `Mended`.

    With the AP itself, they add up to 1.
    """
    stages = [1.0 if math.isnan(ap) else ap for ap in aps]
    return [later - earlier for earlier, later in pairwise([*stages, 1.0])]
