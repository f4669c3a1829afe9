"""Train on all datasets and test on each: every weight vector and baseline (Table 1)."""

from collections.abc import Mapping

from dpmbias._table import Cell, Table
from dpmbias.studies._engine.experiment import Experiment
from dpmbias.studies._engine.records import Outcome, Trial
from dpmbias.studies._kinds import common, grids
from dpmbias.studies._results import StudyResult
from dpmbias.svm import WORLD

_BASELINES = ("pooled", "pooled-C1", "weighted", "single")
_GAINS = {
    "w_vw over pooled": ("w_vw", "pooled"),
    "w_vw over pooled-C1": ("w_vw", "pooled-C1"),
    "w_i over pooled": ("w_i", "pooled"),
    "w_i over weighted": ("w_i", "weighted"),
    "w_i over single": ("w_i", "single"),
    "single over pooled": ("single", "pooled"),
}


def _trials(experiment: Experiment) -> list[Trial]:
    trials = []
    for class_name in experiment.classes:
        sources = experiment.sources(class_name)
        if len(sources) < 2 or not experiment.can_train(class_name, sources):
            continue
        for test in experiment.tests(class_name):
            trials += [Trial(class_name, sources, "unbias", w, test) for w in (*sources, WORLD)]
            trials += [Trial(class_name, sources, m, WORLD, test) for m in ("pooled", "pooled-C1")]
            trials.append(Trial(class_name, sources, "weighted", WORLD, test))
            if experiment.can_train(class_name, [test]):
                trials.append(Trial(class_name, (test,), "pooled", WORLD, test))
    return trials


def _column(trial: Trial) -> str:
    if trial.method == "unbias":
        return "w_vw" if trial.weights == WORLD else f"w[{trial.weights}]"
    return trial.method if len(trial.sources) > 1 else "single"


def seen_grid(outcomes: Mapping[Trial, Outcome]) -> grids.Grid:
    """The APs of one study's outcomes, or of several studies' with different classes."""
    grid: grids.Grid = {}
    for trial, outcome in outcomes.items():
        row = grid.setdefault((trial.class_name, trial.test), {})
        row[_column(trial)] = outcome.ap
        if trial.weights == trial.test:
            row["w_i"] = outcome.ap
    return grid


def _reach_table(outcomes: Mapping[Trial, Outcome]) -> Table:
    """All the merged models of a class have the same templates, so one stands for them."""
    rows: list[list[Cell]] = []
    for trial, alone in outcomes.items():
        if len(trial.sources) == 1:
            merged = next(
                outcome
                for other, outcome in outcomes.items()
                if other.class_name == trial.class_name and len(other.sources) > 1
            )
            tallies = [o.model.unreachable_[trial.class_name][trial.test] for o in (alone, merged)]
            reached = [its["boxes"] - its["too small"] - its["wrong shape"] for its in tallies]
            rows.append([trial.class_name, trial.test, tallies[0]["boxes"], *reached])
    title = "Training boxes within reach of a dataset's own templates, and of the merged ones"
    return Table(title, ["class", "dataset", "boxes", "alone", "merged"], rows)


def seen(experiments: common.Experiments) -> StudyResult:
    outcomes = common.run_trials(experiments, _trials, "two datasets that label the same class")
    experiment, grid = experiments[0], seen_grid(outcomes)
    gains = grids.with_means(grids.differences(grid, _GAINS))
    shown = [*(f"w[{name}]" for name in experiment.splits), "w_vw", *_BASELINES]
    metric = experiment.metric
    ap_title = f"AP ({metric}) on each test split; single is trained on that dataset alone"
    gain_title = "Gain in AP, with paired 95% intervals; w_i is the tested dataset's own"
    tables = {
        "ap": grids.grid_table(ap_title, "tested on", grids.with_means(grid), shown, best="row"),
        "gain": grids.grid_table(gain_title, "tested on", gains, _GAINS, intervals=True),
        "cases": grids.cases_table(gains, _GAINS),
    }
    if experiment.task == "detect":
        tables["reach"] = _reach_table(outcomes)
    pooled, own = common.pooled_name(experiment), "Each dataset's own w_i"
    findings = [
        grids.finding("Training on each dataset alone", pooled, gains, "single over pooled"),
        grids.finding(own, pooled, gains, "w_i over pooled"),
        grids.finding(
            own, "the pooled SVM with that dataset weighted up", gains, "w_i over weighted"
        ),
        grids.finding(own, "training on it alone", gains, "w_i over single"),
        grids.finding("w_vw", pooled, gains, "w_vw over pooled"),
        grids.finding("w_vw", "the pooled SVM with C = C1", gains, "w_vw over pooled-C1"),
    ]
    return common.finish(experiments, "seen", tables, findings, outcomes)
