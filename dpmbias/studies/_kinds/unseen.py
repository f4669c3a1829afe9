"""Leave one dataset out: w_vw against the baselines on data that none of them saw (Figs. 2, 3)."""

from collections.abc import Mapping

from dpmbias.studies._engine.experiment import Experiment
from dpmbias.studies._engine.records import Outcome, Trial, without
from dpmbias.studies._kinds import common, grids
from dpmbias.studies._kinds.similarity import similarity_table
from dpmbias.studies._results import StudyResult
from dpmbias.svm import WORLD

_BASELINES = ("pooled", "pooled-C1", "multitask")
_COLUMNS = {"unbias": "w_vw"} | {method: method for method in _BASELINES}
_NAMES = list(_COLUMNS.values())
_GAINS = {f"over {method}": ("w_vw", method) for method in _BASELINES}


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
    grid = unseen_grid(outcomes)
    gains = grids.with_means(grids.differences(grid, _GAINS))
    ap_title = f"AP ({experiment.metric}) on the held-out dataset"
    gain_title = "Gain in AP of w_vw, with paired 95% intervals"
    tables = {
        "ap": grids.grid_table(ap_title, "held out", grids.with_means(grid), _NAMES, best="row"),
        "gain": grids.grid_table(gain_title, "held out", gains, _GAINS, intervals=True),
        "cases": grids.cases_table(gains, _GAINS),
    }
    if accuracy := _accuracy_grid(outcomes):
        title = "Accuracy on the held-out dataset"
        tables["accuracy"] = grids.grid_table(
            title, "held out", accuracy, _NAMES, intervals=True, shares=_NAMES, best="row"
        )
    baselines = {
        "over pooled": common.pooled_name(experiment),
        "over pooled-C1": "the pooled SVM with C = C1",
        "over multitask": "the multitask SVM's common vector",
    }
    findings = [grids.finding("On unseen datasets, w_vw", baselines[c], gains, c) for c in _GAINS]
    if alike := similarity_table(experiment, outcomes, _COLUMNS):
        tables["likeness"], sentence = alike
        findings.append(sentence)
    if any(len(trial.sources) == 1 for trial in outcomes):
        findings.append(
            "Some models have one source only, from which bias can't be told from the visual "
            "world. This study is meant for three datasets or more."
        )
    return common.finish(experiments, "unseen", tables, findings, outcomes)


def _accuracy_grid(outcomes: Mapping[Trial, Outcome]) -> grids.Grid:
    accuracy: grids.Grid = {}
    for trial, outcome in outcomes.items():
        if outcome.accuracy is not None:
            row = accuracy.setdefault(("(all)", trial.test), {})
            row.setdefault(_COLUMNS[trial.method], outcome.accuracy)
    return grids.with_means(accuracy)


def unseen_grid(outcomes: Mapping[Trial, Outcome]) -> grids.Grid:
    """The APs of one study's outcomes, or of several studies' with different classes."""
    grid: grids.Grid = {}
    for trial, outcome in outcomes.items():
        grid.setdefault((trial.class_name, trial.test), {})[_COLUMNS[trial.method]] = outcome.ap
    return grid
