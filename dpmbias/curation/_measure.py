"""Everything that can be measured without training, as one record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dpmbias.curation._class_names import SameClass, joined, same_classes
from dpmbias.curation._duplicates.duplicates import Duplicates
from dpmbias.curation._duplicates.search import find_duplicates
from dpmbias.curation._label_map import LabelMap
from dpmbias.curation._predictions import PredictionReview, review_predictions
from dpmbias.curation._shared_labels import LabelComparison, compare_labels, shared_pictures
from dpmbias.data import ClassSpec, Dataset, Detections, Sample, check_known, declared_classes


@dataclass(frozen=True, eq=False)
class Measurements:
    """What `measure` found. `duplicates` names the images by their positions in `samples`.

    `same_classes` are pairs of the classes `as_labelled`. In `label_map` they are joined, and all
    the rest counts by its classes.
    """

    datasets: Sequence[Dataset]
    samples: list[Sample]
    duplicates: Duplicates
    as_labelled: LabelMap
    same_classes: list[SameClass]
    label_map: LabelMap
    comparisons: dict[tuple[str, str, int], LabelComparison]
    reviews: list[PredictionReview] = field(default_factory=list)

    @property
    def unreadable(self) -> set[Sample]:
        pairs = zip(self.samples, self.duplicates.readable, strict=True)
        return {sample for sample, readable in pairs if not readable}

    @property
    def classes(self) -> list[ClassSpec]:
        """The chosen classes, or all, with every word that seems to name them."""
        return self.label_map.classes[: len(self.label_map.wanted)]

    def wanted_comparisons(self) -> list[LabelComparison]:
        """Those of the wanted classes, in the order of the datasets."""
        order = {dataset.name: number for number, dataset in enumerate(self.datasets)}
        wanted = [c for c in self.comparisons.values() if c.number in self.label_map.wanted]
        return sorted(wanted, key=lambda c: (order[c.own], order[c.other], c.number))

    def label_gaps(self) -> list[LabelComparison]:
        """Where the `other` dataset labels a class, yet lacks many of its boxes; most first."""
        images = self.label_map.images
        gaps = [c for c in self.wanted_comparisons() if c.lacks_many and images[c.other][c.number]]
        return sorted(gaps, key=lambda comparison: -len(comparison.unmatched))


def measure(
    datasets: Sequence[Dataset],
    classes: Sequence[ClassSpec] = (),
    predictions: Mapping[str, Mapping[Sample, Detections]] | None = None,
    *,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Measurements:
    """Look at every image and label; only at the labels of `classes`, if any are given."""
    for spec in classes:
        if not any(map(spec.matches, (name for d in datasets for name in declared_classes(d)))):
            check_known(datasets, spec)
    samples = [sample for dataset in datasets for sample in dataset]
    duplicates = find_duplicates(samples, n_jobs=n_jobs)
    as_labelled = label_map = LabelMap(datasets, classes)
    boxed = {dataset.name for dataset in datasets if dataset.has_boxes}
    pictures = shared_pictures(samples, duplicates, label_map, boxed)
    if same := same_classes(label_map, pictures):
        label_map = LabelMap(datasets, joined(label_map, same), everything=not classes)
        pictures = shared_pictures(samples, duplicates, label_map, boxed)
    return Measurements(
        datasets=datasets,
        samples=samples,
        duplicates=duplicates,
        as_labelled=as_labelled,
        same_classes=same,
        label_map=label_map,
        comparisons=compare_labels(pictures, label_map),
        reviews=review_predictions(predictions or {}, label_map, seed),
    )
