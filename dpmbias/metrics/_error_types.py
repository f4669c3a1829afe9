"""What a detector's lost AP is lost to, after Hoiem et al. (2012) and COCO's analysis."""

from typing import NamedTuple

import numpy as np

from dpmbias.metrics._matching import FALSE, HIT, IGNORED, MIN_OVERLAP

ERROR_TYPES = ("location", "class", "background", "misses")
_NEAR = 0.1  # IoU from which a false detection is a badly placed one, as in Hoiem et al.


class Mended(NamedTuple):
    """One image's matches as they are, and then with each of the first three errors mended too.

    `outcomes` (n, 4) are its detections'. `to_find` (m, 4) says which objects still count.
    """

    outcomes: np.ndarray
    to_find: np.ndarray


def mended_matches(
    outcomes: np.ndarray, overlaps: np.ndarray, is_same_class: np.ndarray, counts: np.ndarray
) -> Mended:
    """Mend the `outcomes` (n,) of an image's detections, which are best first.

    `overlaps` and `is_same_class` (n, m) compare them with its objects, of which only those that
    are set in `counts` (m,) are to be found.
    """
    own = overlaps * (is_same_class & counts)
    best = own.max(axis=1, initial=0)
    nearest = own.argmax(axis=1) if len(counts) else np.zeros(len(outcomes), int)
    fits_other_class = (overlaps >= MIN_OVERLAP) & ~is_same_class
    on_other = fits_other_class.any(axis=1) & (best < MIN_OVERLAP)
    found = np.zeros(len(counts), bool)
    found[nearest[outcomes == HIT]] = True
    # A box beside an object moves onto it. If that is found already, the box is dropped.
    placed = outcomes.copy()
    for index in np.flatnonzero((outcomes == FALSE) & (best >= _NEAR) & ~on_other).tolist():
        placed[index] = IGNORED if found[nearest[index]] else HIT
        found[nearest[index]] = True
    named = np.where((placed == FALSE) & on_other, IGNORED, placed)
    rightly_named = counts & (found | ~fits_other_class.any(axis=0))
    return Mended(
        np.column_stack([outcomes, placed, named, np.where(named == FALSE, IGNORED, named)]),
        np.column_stack([counts, counts, rightly_named, rightly_named]),
    )


def lost_ap(aps: list[float]) -> list[float]:
    """The AP lost to each of `ERROR_TYPES`, from that of each stage of `Mended`.

    With the AP itself, they add up to 1.
    """
    return np.diff(np.nan_to_num(aps, nan=1), append=1).tolist()
