"""How one detector is trained. docs/detection.md gives the rules of each step."""

from collections.abc import Generator, Iterable
from itertools import chain

from dpmbias.detection._settings import FittedState, Settings
from dpmbias.detection._training.trainer import ImageTask, Trainer


def recipe(trainer: Trainer, n_jobs: int) -> Generator[Iterable[ImageTask], None, FittedState]:
    """Train a mixture whose shapes `trainer` has chosen from the boxes.

    Each `yield` is a pass over images, which has finished when the next line runs. Passes are
    handed out so that `lockstep` can share one among several detectors.
    """
    # Start from each box warped to its template, against random windows.
    yield trainer.cut_out_positives()
    trainer.start_from_warped_positives()
    yield trainer.sample_random_negatives()

    # Then alternate between the weights and the examples.
    for round_ in range(1, trainer.settings.rounds + 1):
        trainer.solve()
        trainer.cache.evict_easy_negatives()
        yield trainer.mine_hard_negatives(round_)
        trainer.choose_latent_positives()

    # Parts go on the trained roots, and the same alternation goes on with a new cache.
    if trainer.settings.parts:
        trainer.solve()
        trainer.add_parts()
        for round_ in range(1, trainer.settings.rounds + 1):
            if round_ > 1:
                trainer.solve()
                trainer.cache.evict_easy_negatives()
            yield chain(trainer.mine_hard_negatives(round_), trainer.place_parts(round_))
            trainer.keep_placed_positives()

    # Each fold gets weights that have not seen it, and their detections there calibrate the scores.
    trainer.solve_with_folds(n_jobs)
    trainer.learn_box_regression()
    yield trainer.detect_held_out_images()
    return trainer.fitted()


def passes(settings: Settings) -> list[tuple[str, int | None]]:
    """What to call each pass of the recipe, and the round that it mines, if any."""
    rounds = range(settings.rounds + 1)
    roots = [(f"round {k} of {settings.rounds}", k) for k in rounds]
    parts = [(f"parts, {name}", k) for name, k in roots[1:] if settings.parts]
    return [("positives", None), *roots, *parts, ("calibrating", None), ("finishing", None)]
