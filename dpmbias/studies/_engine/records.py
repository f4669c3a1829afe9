"""The unit of every study: one weight vector of one model, on one class of one test set."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from dpmbias.data import Dataset
from dpmbias.metrics import Estimate, ImageMatches, Ranking


class Trial(NamedTuple):
    """Train `method` on the datasets `sources`, and score its `weights` on the dataset `test`.

    The methods are "unbias", "pooled" (C = C1 + C2, or tuned), "pooled-C1" (C is the Unbias
    model's C1), "multitask" (C1 = 0) and "weighted" (pooled, with the examples of `test` weighted
    up).
    """

    class_name: str
    sources: tuple[str, ...]
    method: str
    weights: str
    test: str

    @property
    def target(self) -> str | None:
        """The dataset that the model is trained for, if it is any one in particular."""
        return self.test if self.method == "weighted" else None


@dataclass(frozen=True, eq=False)
class Outcome:
    """The fitted model of a `Trial`, its test set and its predictions.

    A detector's `detections` has the `Detections` of each image, or None if it is unreadable, and
    `matches` its matches. `accuracy` is given by classifiers of several classes, one to an image.

    In a study's result, `by_seed` has each seed's outcome. `ap` and `accuracy` are then means over
    them, and the rest is the first seed's.
    """

    model: Any
    dataset: Dataset
    ranking: Ranking
    ap: Estimate
    detections: Sequence[Any] = ()
    matches: Sequence[ImageMatches] = ()
    accuracy: Estimate | None = None
    by_seed: Sequence["Outcome"] = ()
    training: Sequence[Dataset] = ()  # what the model was trained on


def without(names: Iterable[str], left_out: str) -> tuple[str, ...]:
    return tuple(name for name in names if name != left_out)


class FitJob(NamedTuple):
    """An unfitted model and the datasets to fit it on."""

    model: Any
    datasets: tuple[Dataset, ...]
