"""The fixes that complete and redraw a planned merge's labels, with an account of each class."""

import logging
from collections.abc import Container, Mapping, Sequence
from functools import cached_property

import numpy as np

from dpmbias._errors import InputError, worded
from dpmbias.completion._survey import Key, Survey, Verdict, has_objects_to_label
from dpmbias.curation import (
    Fix,
    Labelling,
    MergePlan,
    gap_error,
    is_other_convention,
    redrawn_boxes,
)
from dpmbias.data import Detections, Sample

_log = logging.getLogger(__name__)


class Proposals:
    """`fixes` are for the plan's images. `notes` say why, and are logged too.

    To preview a merge, give a `survey` that has its teachers already, and the images `among` which
    to search.
    """

    def __init__(
        self,
        plan: MergePlan,
        predictions: Mapping[str, Mapping[Sample, Detections]],
        *,
        survey: Survey | None = None,
        among: Container[Sample] | None = None,
    ) -> None:
        self._plan, self._predictions = plan, predictions
        if survey is not None:
            self._survey = survey
        self.fixes: list[Fix] = []
        self.notes: list[str] = []
        self._redrawn: dict[Key, np.ndarray] = {}

        options = plan.options
        labelled = [
            (name, number)
            for number in plan.label_map.wanted
            for name in plan.label_map.holders(number)
        ]
        if options.boxes_like is not None:
            self._refuse_shapes(worded("boxes_like=", "--boxes-like"))
        keys = list(dict.fromkeys([*plan.to_complete(), *(labelled if options.complete else ())]))
        verdicts = self._survey.verdicts(keys) if keys else {}
        self._leave_out_unrelated(verdicts)
        images = self._images_with_gaps(verdicts)
        if options.complete:
            images |= self._images_labelled_in_part(verdicts, labelled)
        if images:
            self._refuse_shapes(None if images.keys() & plan.to_complete() else _complete_option())
        if options.boxes_like is not None:
            self._redraw(options.boxes_like, labelled)
        if among is not None:
            images = {key: [it for it in its if it in among] for key, its in images.items()}
        if images:
            self._complete(verdicts, images)

    @cached_property
    def _survey(self) -> Survey:
        return Survey.of_plan(self._plan, self._predictions, features=self._plan.options.features)

    def _note(self, key: Key, text: str, level: int = logging.INFO) -> None:
        self.notes.append(f"{key[0]}, {self._plan.label_map.classes[key[1]].name!r}: {text}")
        _log.log(level, "%s", self.notes[-1])

    def _leave_out_unrelated(self, verdicts: Mapping[Key, Verdict]) -> None:
        """A dataset with none of the classes is merged only if it can be given labels of them."""
        unwanted = {it for it in self._plan.unrelated if not has_objects_to_label(it, verdicts)}
        if unwanted:
            self._plan.leave_out(unwanted)

    def _images_with_gaps(self, verdicts: Mapping[Key, Verdict]) -> dict[Key, list[Sample]]:
        """Those that were not searched for a class. The merge stops if that can't be made good."""
        images, failures = {}, dict[str, str]()
        gaps = self._plan.to_complete()
        verdicts = self._survey.verdicts(gaps) if gaps.keys() - verdicts.keys() else verdicts
        for key, samples in gaps.items():
            verdict, name = verdicts[key], self._plan.label_map.classes[key[1]].name
            if not verdict.is_trusted:
                reason = f"No teacher can be trusted to add {name!r}: {verdict.account}."
                failures.setdefault(key[0], reason)
            elif lacking := self._survey.unpredicted(key, verdict, samples):
                failures.setdefault(key[0], f"Your predictions leave out {lacking:,} of them.")
            elif verdict.labelling is Labelling.ABSENT:
                self._note(key, f"seems not to be in the pictures; {verdict.account}")
            else:
                images[key] = samples
        if failures:
            raise gap_error(self._plan.gaps, failures)
        return images

    def _images_labelled_in_part(
        self, verdicts: Mapping[Key, Verdict], labelled: Sequence[Key]
    ) -> dict[Key, list[Sample]]:
        """A picture that a fully labelled dataset shares has that one's labels already."""
        images, gaps = {}, self._plan.to_complete()
        full = [key for key in labelled if verdicts[key].labelling is Labelling.FULL]
        for key in labelled:
            verdict = verdicts[key]
            if verdict.labelling is Labelling.PARTIAL:
                others = [name for name, number in full if number == key[1]]
                samples = self._plan.kept_without_copy_in(key[0], others)
                images[key] = list(dict.fromkeys([*gaps.get(key, ()), *samples]))
            elif key in full and key not in gaps:
                self._note(key, f"{_coverage(verdict)}, so nothing is added")
            elif key not in gaps:
                text = f"nothing is added, since its coverage is unclear; {verdict.account}"
                self._note(key, text, logging.WARNING)
        return images

    def _refuse_shapes(self, option: str | None) -> None:
        """`option` is the one that asks for boxes, if the user gave it."""
        if shapes := self._plan.written_shapes():
            voc = worded("to='voc'", "--to voc")
            leave_out, background = (
                worded(f"unlabelled={choice!r}", f"--unlabelled {choice}")
                for choice in ("leave-out", "background")
            )
            choices = f"drop {option}" if option else f"give {leave_out} or {background}"
            raise InputError(
                f"the merged labels have {shapes}, and a teacher can draw only boxes. "
                f"Give {voc} to write boxes alone, or {choices}"
            )

    def _redraw(self, like: str, labelled: Sequence[Key]) -> None:
        plan = self._plan
        keys = [key for key in labelled if key[0] != like and (like, key[1]) in labelled]
        for key, scale in self._survey.box_scales(like, keys).items():
            if np.isnan(scale).all():
                text = f"not redrawn, since no teacher can compare its boxes with {like}'s"
                self._note(key, text, logging.WARNING)
            elif is_other_convention(scale):
                width, height = np.nan_to_num(scale, nan=1)
                text = f"{width:.2f} times as wide as {like}'s and {height:.2f} times as high"
                self._note(key, f"its boxes were {text}, and are redrawn")
                self._redrawn[key] = 1 / scale
                samples = plan.labelled_samples(key[0])
                self.fixes += redrawn_boxes(samples, plan.label_map, key[1], 1 / scale, like)
            else:
                self._note(key, f"its boxes are within 10% of {like}'s, and stay")

    def _complete(
        self, verdicts: Mapping[Key, Verdict], images: Mapping[Key, list[Sample]]
    ) -> None:
        """New boxes are drawn as their dataset draws, or will once it is redrawn."""
        doubtful = self._plan.options.to != "yolo"
        for key, verdict in self._survey.searched(verdicts, images).items():
            coverage = verdict.coverage
            assert coverage is not None
            self.fixes += coverage.fixes(doubtful=doubtful, scale=self._redrawn.get(key))
            found = f"{len(coverage.missing):,} unlabelled objects in {len(images[key]):,} images"
            self._note(key, f"{_coverage(verdict)}; found {found}; {verdict.account}")


def _complete_option() -> str:
    return worded("complete=True", "--complete")


def _coverage(verdict: Verdict) -> str:
    assert verdict.coverage is not None
    share = verdict.coverage.share
    if verdict.labelling is Labelling.NEVER or np.isnan(share.value):
        return "is not labelled"
    return f"at most about {share.value:.0%} is labelled ({share.low:.0%} to {share.high:.0%})"
