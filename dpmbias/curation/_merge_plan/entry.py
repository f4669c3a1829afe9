"""An input image of a merge, and what becomes of it."""

from dataclasses import dataclass, field

import numpy as np

from dpmbias.data import Sample

SPLITS = ("train", "val", "test")
"""From the least held out. A side is a position in these."""
TRAIN, VAL, TEST = range(len(SPLITS))
NO_SIDE = -1


@dataclass(eq=False)
class Entry:
    """An input image and its fate. `classes` are those of its boxes that are to be merged.

    A kept one's `copies` are the dropped entries that are the same picture, the best first. Each
    comes with the affine map (3, 3) from its pixels to the kept image's.
    """

    sample: Sample
    classes: list[int]
    split: str | None = None
    is_kept: bool = True
    reasons: list[str] = field(default_factory=list)
    cause: str = ""
    copies: list[tuple["Entry", np.ndarray]] = field(default_factory=list, repr=False)

    def drop(self, reason: str, cause: str | None = None) -> None:
        """`cause` is the kind of reason, where the reason itself names another image."""
        self.is_kept = False
        self.reasons, self.cause = [reason], cause or reason

    def __str__(self) -> str:
        return f"{self.sample.dataset}/{self.sample.name}"
