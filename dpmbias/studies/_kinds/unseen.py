"""Leave one dataset out: w_vw against the baselines on data that none of them saw (Figs. 2, 3)."""

from collections.abc import Mapping

from dpmbias._table import Table
from dpmbias.studies._engine.experiment import Experiment
from dpmbias.studies._engine.records import Outcome, Trial, without
from dpmbias.studies._kinds import common, grids
from dpmbias.studies._kinds.likeness import likeness
from dpmbias.studies._results import StudyResult
from dpmbias.svm import WORLD

_COLUMNS = {
    "unbias": "w_vw",
    "pooled": "pooled",
    "pooled-C1": "pooled-C1",
    "multitask": "multitask",
}
_GAINS = {f"over {name}": ("w_vw", name) for name in ("pooled", "pooled-C1", "multitask")}


def unseen_trials(experiment: Experiment) -> list[Trial]:
    return [
        Trial(class_name, sources, method, WORLD, held_out)
        for class_name in experiment.classes
        for held_out in experiment.tests(class_name)
        if experiment.can_train(
            class_name, sources := without(experiment.sources(class_name), held_out)
        )
        for method in _COLUMNS
    ]


def unseen(experiments: common.Experiments) -> StudyResult:
    experiment, needs = experiments[0], "two datasets that hold the same class"
    outcomes = common.run_trials(experiments, unseen_trials, needs)
    tables = _tables(outcomes, experiment.metric)
    gains = grids.with_means(grids.differences(unseen_grid(outcomes), _GAINS))
    baselines = {
        "over pooled": common.pooled_name(experiment),
        "over pooled-C1": "the pooled SVM with C = C1",
        "over multitask": "the multitask SVM's common vector",
    }
    findings = [grids.finding("On unseen datasets, w_vw", baselines[c], gains, c) for c in _GAINS]
    if alike := likeness(experiment, outcomes, _COLUMNS):
        tables["likeness"], sentence = alike
        findings.append(sentence)
    if any(len(trial.sources) == 1 for trial in outcomes):
        findings.append(
            "Some models have one source only, from which bias can't be told from the visual "
            "world. This study is meant for three datasets or more."
        )
    return common.finish(experiments, "unseen", tables, findings, outcomes)


def _tables(outcomes: Mapping[Trial, Outcome], metric: str) -> dict[str, Table]:
    grid, columns = unseen_grid(outcomes), list(_COLUMNS.values())
    gains = grids.with_means(grids.differences(grid, _GAINS))
    ap_title = f"AP ({metric}) on the held-out dataset"
    gain_title = "Gain in AP of w_vw, with paired 95% intervals"
    tables = {
        "ap": grids.grid_table(
            ap_title, "held out", grids.with_means(grid), columns, intervals=False, best="row"
        ),
        "gain": grids.grid_table(gain_title, "held out", gains, list(_GAINS), intervals=True),
        "cases": grids.cases_table(gains, list(_GAINS)),
    }
    accuracy: grids.Grid = {}
    for trial, outcome in outcomes.items():
        if outcome.accuracy is not None:
            row = accuracy.setdefault(("(all)", trial.test), {})
            row.setdefault(_COLUMNS[trial.method], outcome.accuracy)
    if accuracy:
        title = "Accuracy on the held-out dataset"
        tables["accuracy"] = grids.grid_table(
            title,
            "held out",
            grids.with_means(accuracy),
            columns,
            intervals=True,
            shares=columns,
            best="row",
        )
    return tables


def unseen_grid(outcomes: Mapping[Trial, Outcome]) -> grids.Grid:
    """The APs of one study's outcomes, or of several studies' with different classes."""
    grid: grids.Grid = {}
    for trial, outcome in outcomes.items():
        grid.setdefault((trial.class_name, trial.test), {})[_COLUMNS[trial.method]] = outcome.ap
    return grid
