"""How one detector is trained. docs/detection.md gives the rules of each step."""

from collections.abc import Generator, Iterable
from typing import NamedTuple

from dpmbias.data import image_ids
from dpmbias.detection._settings import ClassModel, FittedState
from dpmbias.detection._training import parts
from dpmbias.detection._training.held_out import FinalModels
from dpmbias.detection._training.rewarded import rewarded_boxes
from dpmbias.detection._training.trainer import ImageTask, Trainer


class ImagePass(NamedTuple):
    """Work on images. Its tasks lie within the first `share` of their round."""

    name: str
    tasks: Iterable[ImageTask]
    share: float = 1.0


Recipe = Generator[ImagePass, None, FittedState]


def recipe(trainer: Trainer, n_jobs: int) -> Recipe:
    """Train a mixture whose shapes `trainer` has chosen from the boxes.

    Each `yield` is a pass over images, which has finished when the next line runs. Passes are
    handed out so that `joint_training` can share one among several detectors.
    """
    rounds = range(1, trainer.settings.rounds + 1)

    # Start from each box warped to its template, against random windows.
    yield ImagePass("positives", trainer.cut_out_positives())
    trainer.start_from_warped_positives()
    yield ImagePass("random negatives", trainer.sample_random_negatives())

    # Then alternate between the weights and the examples.
    for round_ in rounds:
        for batch in trainer.batches(round_):
            trainer.solve()
            yield ImagePass(batch.name, trainer.mine_hard_negatives(batch), batch.share)
        if round_ < rounds[-1] or round_ == 1:  # Moved positives need new negatives after them.
            trainer.choose_latent_positives()

    # Parts go on the trained roots, and the same alternation goes on with a new cache.
    if trainer.settings.parts:
        trainer.solve()
        parts.add_parts(trainer)
        placed: parts.Placements = {}
        for round_ in rounds:
            if round_ <= 4 or (rounds[-1] - round_) % 2 == 0:  # Later, parts hardly move.
                yield ImagePass(f"placing parts, round {round_}", parts.place(trainer, placed))
                parts.keep_placements(trainer, placed)
            for batch in trainer.batches(round_):
                trainer.solve()
                name = f"parts, {batch.name}"
                yield ImagePass(name, trainer.mine_hard_negatives(batch), batch.share)

    # Each fold gets weights that have not seen it, and their detections there calibrate the scores.
    final = FinalModels(trainer, n_jobs)
    yield ImagePass("calibrating", final.detect_held_out_images())
    if trainer.settings.balance_components is None and not trainer.settings.parts:
        final.balance_if_better()
    model = ClassModel(
        spec=trainer.spec,
        mixture=trainer.mixture,
        calibrations=final.calibrations(),
        unreachable=trainer.unreachable,
        regression=final.regressions[0],
        refinement=final.refinements[0],
        rewarded={} if trainer.mixture.features.mirror else rewarded_boxes(trainer),
    )
    ids = image_ids(image.sample for image in trainer.images if not image.is_added)
    return FittedState(model, trainer.weights, ids)
