"""What does it cost? A model trained on one dataset, tested on each."""

from collections.abc import Mapping, Sequence

from dpmbias._table import Cell, Table
from dpmbias.data import ClassWords
from dpmbias.metrics import Estimate
from dpmbias.report._findings import Content, Evidence, Finding, Level, listed, points, signed, span
from dpmbias.report._models import LEAST_TESTING, LEAST_TRAINING, Comparison, clear
from dpmbias.report._plan import Plan
from dpmbias.studies import without

_USEFUL_AP = 0.1


def transfer(comparison: Comparison) -> Content:
    names, name = comparison.names, f"cost{comparison.suffix}"
    ap = {(source, test): comparison.ap([source], test) for source in names for test in names}
    rows: list[list[Cell]] = [
        [source, *(ap[source, test].interval for test in names)] for source in names
    ]
    yield Evidence(
        name,
        3,
        f"Train on one, test on each: {comparison.subject}",
        "Each row is a model trained on one dataset. Read down a column: the outlined cell is the "
        "dataset's own model, and the others show what is lost by training elsewhere. Columns "
        "differ in difficulty, so don't compare across them.",
        Table(f"AP for {comparison.subject}", ["trained on", *(f"on {n}" for n in names)], rows),
        "matrix",
    )
    home = Estimate.mean([ap[test, test] for test in names])
    away = Estimate.mean([ap[source, test] for test in names for source in without(names, test)])
    drop = home - away
    scores = (
        f"For {comparison.subject}, models score {points(home.value)} out of 100 on the dataset "
        f"they were trained on and {points(away.value)} on "
        f"{'the other' if len(names) == 2 else 'the others'}"
    )
    shown = round(home.value, 2) - round(away.value, 2)
    figure = signed(-shown)
    if clear(drop) > 0:
        text = f"{scores}: a loss of {points(shown)} points ({span(drop.interval)})."
        yield Finding("cost", "warning", text, drop.value, figure, name, summary=True)
        yield _worst_transfer(ap, name)
    else:
        text = f"{scores}: no loss that the data can show ({span(drop.interval)} points)."
        level: Level = "fine" if home.value >= _USEFUL_AP else "unclear"
        yield Finding("cost", level, text, drop.value, figure, name, summary=True)
    if weak := [test for test in names if ap[test, test].value < _USEFUL_AP]:
        text = (
            f"Even its own model scores under {points(_USEFUL_AP)} on {listed(weak)}, so "
            "differences there say little: the class is too hard for these models, or too rare."
        )
        lowest = min(ap[test, test].value for test in weak)
        yield Finding("weak model", "unclear", text, lowest, points(lowest), name, tuple(weak))


def _worst_transfer(ap: dict[tuple[str, str], Estimate], evidence: str) -> Finding:
    losses = {pair: ap[pair[1], pair[1]].value - score.value for pair, score in ap.items()}
    source, test = max(losses, key=losses.__getitem__)
    text = (
        f"The worst move is from {source} to {test}: that model scores "
        f"{points(ap[source, test].value)}, where one trained on {test} scores "
        f"{points(ap[test, test].value)}."
    )
    loss = losses[source, test]
    shown = round(ap[source, test].value, 2) - round(ap[test, test].value, 2)
    return Finding("worst transfer", "note", text, loss, signed(shown), evidence, (source, test))


def left_out(
    plan: Plan, comparisons: Sequence[Comparison], failures: Mapping[ClassWords, str]
) -> Content:
    """Say which datasets and classes had too little to be compared on."""
    compared = {words: c.names for c in comparisons if len(c.names) > 1 for words in c.classes}
    needs = (
        f"It takes {LEAST_TRAINING} training and {LEAST_TESTING} test images with the class"
        f"{', and as many without it' if plan.task == 'classify' else ''}, copies counted once."
    )
    if not plan.classes:
        text = (
            "No class is well represented in two datasets, so no model was trained. If they use "
            "different words for one class, join them: --class car,automobile."
        )
        yield Finding("not compared", "unclear", text, 0, "0", "classes", summary=True)
    for words in plan.classes:
        if absent := [name for name in plan.names if name not in compared.get(words, ())]:
            who = (
                f"{listed(absent)} could not be"
                if words in compared
                else "No two datasets could be"
            )
            reason = f"Training failed: {failures[words]}." if words in failures else needs
            text = f"{who} compared on “{words.name}”. {reason}"
            yield Finding(
                "not compared",
                "unclear",
                text,
                len(absent),
                str(len(absent)),
                "datasets",
                tuple(absent),
                summary=not compared or plan.task == "detect",
            )
