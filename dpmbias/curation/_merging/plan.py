"""A merge before it is written: its classes, the fate of each image, and the labels it lacks."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from dpmbias.curation._fixes import Fix, read_fixes
from dpmbias.curation._label_map import LabelMap
from dpmbias.curation._measure import measure
from dpmbias.curation._merge_plan import Entry, parse_group, parse_split, settle
from dpmbias.curation._merging.categories import MergedCategories
from dpmbias.curation._merging.classes import merged_classes
from dpmbias.curation._merging.inputs import (
    checked_classes,
    fixes_by_image,
    new_entries,
    unrelated_datasets,
)
from dpmbias.curation._merging.join_labels import shows_all
from dpmbias.curation._merging.options import MergeOptions
from dpmbias.curation._merging.unlabelled import (
    COMPLETE,
    LEAVE_OUT,
    Gap,
    SearchedClasses,
    parse_unlabelled,
)
from dpmbias.data import KEYPOINTS, OUTLINES, Dataset, Sample, as_background

_log = logging.getLogger(__name__)


class MergePlan:
    """All that a merge decides without a model.

    `entries` has one for each of `record.samples`. `gaps` are those of the kept ones: they are to
    be completed or taken as background, as `choice` says. `listed` are the rows of the fixes file,
    which may be given in its place.
    """

    def __init__(
        self, datasets: Sequence[Dataset], options: MergeOptions, listed: Iterable[Fix] = ()
    ) -> None:
        self.datasets, self.options = datasets, options
        specs = checked_classes(datasets, options.classes, options.prefer, options.out)
        self._choices = parse_unlabelled(options.unlabelled, datasets)
        self._shares = parse_split(options.split)
        self._groups = parse_group(options.group, [each for its in datasets for each in its])
        self.listed = list(listed)
        if options.fixes is not None:
            self.listed, others = read_fixes(options.fixes, datasets)
            if others:
                names = ", ".join(sorted(others))
                _log.warning("%s: the fixes of %s are skipped", options.fixes, names)

        self.record = measure(datasets, specs, n_jobs=options.n_jobs)
        self.label_map = LabelMap(datasets, merged_classes(self.record, specs))
        self.categories = MergedCategories(datasets, self.label_map, keep_ids=not options.classes)
        self.listed_by_image = fixes_by_image(self.listed, self.label_map)
        self.searched = SearchedClasses(datasets, self.label_map)
        self.unrelated = unrelated_datasets(datasets, self.label_map, self._choices)
        self._left_out = {name for name in self.unrelated if self.choice(name) == LEAVE_OUT}
        self._settle()

    def choice(self, dataset: str) -> str:
        """What to do with its images that have a gap."""
        return self._choices.get(dataset, COMPLETE)

    def leave_out(self, unrelated: Collection[str]) -> None:
        """Plan again, without these datasets that label none of the classes."""
        text = "%s labels none of the classes: its images are left out, unless you give %s"
        for dataset in self.datasets:
            if dataset.name in unrelated:
                _log.warning(text, dataset.name, as_background(dataset))
        self._left_out.update(unrelated)
        self._settle()

    def _settle(self) -> None:
        """Make `entries` and `gaps`.

        A copy can fill an image's gap, so gaps are known only once the plan is made. If some are
        to be left out it is made again, lest a copy go in favour of an image that is gone.
        """
        left_out: dict[int, Gap] = {}
        while True:
            self.entries = new_entries(
                self.record, self.label_map, self.listed_by_image, self._left_out, self.options.to
            )
            for position, why in left_out.items():
                cause = f"left out, as {why.cause} some class"
                self.entries[position].drop(f"left out, as {why}", cause)
            settle(
                self.entries,
                self.datasets,
                self.record.duplicates,
                prefer=self.options.prefer,
                group=self._groups,
                split=self._shares,
                seed=self.options.seed,
            )
            self.gaps = {entry: gap for entry in self.kept if (gap := self.searched.gap(entry))}
            leaving = self._leaving(self.gaps)
            if not leaving:
                return
            # Copies with the same choice and a gap would only go next.
            leaving |= self._leaving(copy for entry in leaving for copy, _ in entry.copies)
            left_out |= {at: leaving[it] for at, it in enumerate(self.entries) if it in leaving}

    def _leaving(self, entries: Iterable[Entry]) -> dict[Entry, Gap]:
        chosen = (entry for entry in entries if self.choice(entry.sample.dataset) == LEAVE_OUT)
        return {entry: gap for entry in chosen if (gap := self.searched.gap(entry))}

    @property
    def kept(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.is_kept]

    @property
    def held_out(self) -> dict[Sample, str]:
        """The split of each picture in val or test, and of its dropped copies."""
        return {
            each.sample: entry.split
            for entry in self.kept
            if entry.split and entry.split != "train"
            for each in (entry, *(copy for copy, _ in entry.copies))
        }

    def to_complete(self) -> dict[tuple[str, int], list[Sample]]:
        """By dataset and class, the kept images that were not searched for it, and are to be."""
        images = defaultdict(list)
        for entry, gap in self.gaps.items():
            if self.choice(entry.sample.dataset) == COMPLETE:
                for number in gap.numbers:
                    images[entry.sample.dataset, number].append(entry.sample)
        return dict(images)

    def kept_without_copy_in(self, dataset: str, others: Collection[str]) -> list[Sample]:
        """A dataset's kept images, but for those of which one of the `others` shows all."""
        return [
            entry.sample
            for entry in self.kept
            if entry.sample.dataset == dataset
            and not any(
                copy.sample.dataset in others and shows_all(copy.sample, affine, entry.sample)
                for copy, affine in entry.copies
            )
        ]

    def labelled_samples(self, dataset: str) -> list[Sample]:
        """A dataset's images whose labels are written: the kept ones, and their copies."""
        copies = [copy for entry in self.kept for copy, _ in entry.copies]
        return [entry.sample for entry in (*self.kept, *copies) if entry.sample.dataset == dataset]

    def written_shapes(self) -> str | None:
        """Which of outlines and keypoints the output holds. YOLO does if all objects have them."""
        if self.options.to == "voc":
            return None
        for name, columns in (("keypoints", (KEYPOINTS,)), ("outlines", OUTLINES)):
            have: set[bool] = set()
            for sample in (entry.sample for entry in self.kept):
                objects = sample.annotations
                numbers = self.label_map.of(sample).tolist()
                have.update(
                    any(objects.column(column)[row] is not None for column in columns)
                    for row in range(len(objects))
                    if numbers[row] in self.label_map.wanted and not objects.ignore[row]
                )
            if True in have and not (self.options.to == "yolo" and False in have):
                return name
        return None
