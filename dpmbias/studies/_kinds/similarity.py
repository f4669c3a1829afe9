"""Are w_vw's templates more alike from one training set to the next than pooled's (Fig. 4b)?"""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from dpmbias._table import MEAN, Cell, Table
from dpmbias.metrics import CONFIDENCE, DRAWS, Estimate
from dpmbias.studies._engine.experiment import Experiment
from dpmbias.studies._engine.records import Outcome, Trial
from dpmbias.studies._engine.seeds import over_seeds
from dpmbias.studies._engine.task import task_named

_GAIN = "w_vw over pooled"


def similarity_table(
    experiment: Experiment, outcomes: Mapping[Trial, Outcome], columns: Mapping[str, str]
) -> tuple[Table, str] | None:
    """A table with each method's column, and a sentence; None if no two models can be compared."""
    held_out: dict[tuple[str, str], list[Outcome]] = {}
    for trial, outcome in outcomes.items():
        held_out.setdefault((trial.class_name, columns[trial.method]), []).append(outcome)
    rows: dict[str, dict[str, Estimate]] = {}
    for (class_name, column), own in held_out.items():
        if len(own) > 1 and not np.isnan((mean := _mean(experiment, class_name, own)).value):
            rows.setdefault(class_name, {})[column] = mean
    if not rows:
        return None
    names = list(columns.values())
    overall = {name: Estimate.mean([row[name] for row in rows.values()]) for name in names}
    seeds = len(next(iter(outcomes.values())).by_seed)
    cells: list[list[Cell]] = []
    for class_name, row in (rows | {MEAN: overall} if len(rows) > 1 else rows).items():
        gain = row["w_vw"] - row["pooled"]
        values = [row[name].value for name in names]
        cells.append([class_name, *values, gain.interval if seeds > 1 else gain.value])
    title = "Mean cosine between the weights learnt with one dataset held out and with another"
    return Table(title, ["class", *names, _GAIN], cells), _sentence(overall, seeds)


def _mean(experiment: Experiment, class_name: str, outcomes: Sequence[Outcome]) -> Estimate:
    """The mean cosine over the pairs of held-out datasets, within each seed."""
    cosine, spec = task_named(experiment.task).cosine_similarity, experiment.classes[class_name]
    means = [
        np.mean([cosine(a.model, b.model, spec) for a, b in combinations(seed, 2)])
        for seed in zip(*(outcome.by_seed for outcome in outcomes), strict=True)
    ]
    return over_seeds([Estimate(float(mean), np.full(DRAWS, mean)) for mean in means])


def _sentence(means: Mapping[str, Estimate], seeds: int) -> str:
    gain, low, high = (means["w_vw"] - means["pooled"]).interval
    doubt = f" ({CONFIDENCE:.0%} interval {low:+.3f} to {high:+.3f})" if seeds > 1 else ""
    world, pooled, stiff = (means[name].value for name in ("w_vw", "pooled", "pooled-C1"))
    return (
        "Weights learnt without one dataset and without another have a mean cosine similarity of "
        f"{world:.3f} for w_vw and {pooled:.3f} for the pooled SVM, a difference of {gain:+.3f}"
        f"{doubt}. Regularisation alone changes this: with C = C1 the pooled SVM has {stiff:.3f}."
    )
