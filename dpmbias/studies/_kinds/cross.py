"""Train on one dataset and test on each, with the percent drop (Torralba and Efros, 2011)."""

from dpmbias.metrics import Estimate
from dpmbias.studies._engine.experiment import Experiment
from dpmbias.studies._engine.records import Trial
from dpmbias.studies._kinds import common, grids
from dpmbias.studies._results import StudyResult
from dpmbias.svm import WORLD

_DROP = ["self", "mean others", "drop", "percent drop"]


def cross_trials(experiment: Experiment) -> list[Trial]:
    return [
        Trial(class_name, (source,), "pooled", WORLD, test)
        for class_name in experiment.classes
        if len(experiment.tests(class_name)) > 1
        for source in experiment.sources(class_name)
        if experiment.can_train(class_name, [source])
        for test in experiment.tests(class_name)
    ]


def cross(experiments: common.Experiments) -> StudyResult:
    experiment = experiments[0]
    outcomes = common.run_trials(experiments, cross_trials, "two datasets that hold the same class")
    grid: grids.Grid = {}
    for trial, outcome in outcomes.items():
        grid.setdefault((trial.class_name, trial.sources[0]), {})[f"on {trial.test}"] = outcome.ap
    pairs = {key: _self_and_others(row, key[1]) for key, row in grid.items()}
    gaps = grids.differences(pairs, {"drop": ("self", "mean others")})
    drops = grids.with_means({key: pairs[key] | gaps[key] for key in grid if gaps[key]})
    for row in drops.values():
        share = row["drop"] / row["self"]
        row["percent drop"] = Estimate(100 * share.value, 100 * share.draws)
    columns = [f"on {name}" for name in experiment.splits]
    ap_title = f"AP ({experiment.metric}) of a model trained on one dataset, on each test split"
    drop_title = "The drop in AP from a model's own dataset to the others, with 95% intervals"
    tables = {
        "ap": grids.grid_table(
            ap_title, "trained on", grids.with_means(grid), columns, best="column"
        ),
        "drop": grids.grid_table(
            drop_title, "trained on", drops, _DROP, intervals=True, shares=_DROP[:2]
        ),
    }
    mean = grids.overall(drops)
    findings = [
        grids.finding("On its own dataset, a model", "its mean on the others", drops, "drop")
    ]
    if mean and mean["self"].value > 0:
        findings.append(
            f"The drop is {mean['percent drop'].value:.0f}% of the AP on its own dataset."
        )
    return common.finish(experiments, "cross", tables, findings, outcomes)


def _self_and_others(row: dict[str, Estimate], source: str) -> dict[str, Estimate]:
    """Nothing, unless AP is defined both on the source and on another dataset."""
    own = row.get(f"on {source}")
    others = Estimate.mean([ap for column, ap in row.items() if column != f"on {source}"])
    if own is None or not own.value + others.value >= 0:
        return {}
    return {"self": own, "mean others": others}
