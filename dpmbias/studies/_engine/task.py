"""All that a study must know of a task. Everything above this is the same for both."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from dpmbias.data import ClassSpec, Dataset
from dpmbias.metrics import Resampler
from dpmbias.studies._dataset_classifier import Crop
from dpmbias.studies._engine.checkpoints import Arrays
from dpmbias.studies._engine.records import FitJob, Outcome
from dpmbias.studies._engine.tuning import TuningSet


class Task(Protocol):
    """What `detection_task` and `classification_task` offer. Lists of models share their work."""

    ONE_CLASS: bool
    """Whether each class needs a model of its own."""
    COST_FACTORS: np.ndarray
    """The multiples of C1 + C2 that tuning tries."""

    def new_model(self, classes: Sequence[ClassSpec], settings: Mapping[str, Any]) -> Any:
        """An unfitted model, its settings checked."""

    def fingerprint(self, dataset: Dataset, settings: Mapping[str, Any]) -> str:
        """A digest of the dataset as the models see it, with any file that the settings name."""

    def fit(self, jobs: Sequence[FitJob]) -> list[Any]:
        """Each job's model, fitted."""

    def examples(self, jobs: Sequence[FitJob]) -> Iterator[tuple[list[TuningSet], Any]]:
        """Per job: each class's examples, and the fitted model if they took fitting it."""

    def predict(self, models: Sequence[tuple[Any, str]], dataset: Dataset) -> list[Arrays]:
        """The predictions of each (model, name of its weights), as arrays that can be stored."""

    def match(
        self,
        model: Any,
        stored: Arrays,
        dataset: Dataset,
        spec: ClassSpec,
        metric: str,
        resampler: Resampler,
    ) -> Outcome:
        """Compare stored predictions with the labels of one class."""

    def bias_scores(
        self, model: Any, pictures: Sequence[Crop], datasets: list[Dataset], spec: ClassSpec
    ) -> np.ndarray:
        """Δ_i · x (pictures, datasets of the model). `datasets` hold the pictures' images."""

    def cosine_similarity(self, one: Any, other: Any, spec: ClassSpec) -> float:
        """The cosine between two models' w_vw; NaN if their features can't be compared."""


def task_named(name: str) -> Task:
    if name == "detect":
        from dpmbias.studies._engine import detection_task

        return detection_task
    from dpmbias.studies._engine import classification_task

    return classification_task
