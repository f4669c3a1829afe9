"""What does it cost? A model trained on one dataset, tested on each."""

from collections.abc import Mapping, Sequence
from functools import partial

from dpmbias._table import Table
from dpmbias.data import ClassSpec
from dpmbias.detection import HOG
from dpmbias.metrics import Estimate
from dpmbias.report._findings import Content, Evidence, Finding, listed, points, signed, span
from dpmbias.report._models import LEAST_TESTING, LEAST_TRAINING, Comparison
from dpmbias.report._plan import Plan
from dpmbias.studies import USEFUL_AP, clear, without


def transfer(comparison: Comparison) -> Content:
    names, name = comparison.names, f"cost{comparison.suffix}"
    ap = {(source, test): comparison.ap([source], test) for source in names for test in names}
    rows: list[list] = [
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
    useful = [test for test in names if ap[test, test].value >= USEFUL_AP]
    if len(useful) > 1:
        among = "" if len(useful) == len(names) else f" in {listed(useful)}"
        pairs = {pair: score for pair, score in ap.items() if set(pair) <= set(useful)}
        yield from _cost(pairs, useful, comparison.subject + among, name)


def _cost(
    ap: dict[tuple[str, str], Estimate], names: Sequence[str], subject: str, evidence: str
) -> Content:
    home = Estimate.mean([ap[test, test] for test in names])
    away = Estimate.mean([ap[source, test] for test in names for source in without(names, test)])
    drop, shown = home - away, round(home.value, 2) - round(away.value, 2)
    others = "the other" if len(names) == 2 else "the others"
    scores = (
        f"For {subject}, models score {points(home.value)} out of 100 on the dataset they were "
        f"trained on and {points(away.value) if shown else 'the same'} on {others}"
    )
    finding = partial(Finding, "cost", value=drop.value, figure=signed(-shown), evidence=evidence)
    if clear(drop) > 0:
        text = f"{scores}: a loss of {points(shown)} points ({span(drop.interval)})."
        yield finding("warning", text, summary=True, extent=drop.value / 10)
        yield _worst_transfer(ap, subject, evidence)
    else:
        text = f"{scores}: no loss that the data can show ({span(drop.interval)} points)."
        yield finding("fine", text, summary=True)


def weak_models(comparisons: Sequence[Comparison]) -> Content:
    """One finding for every class and dataset whose own model is too weak to conclude from."""
    weak = {}
    for comparison in comparisons:
        own = {name: comparison.ap([name], name).value for name in comparison.names}
        if scores := {name: ap for name, ap in own.items() if ap < USEFUL_AP}:
            weak[comparison] = scores
    if not weak:
        return
    where = "; ".join(
        f"{comparison.subject} in {listed(f'{name} ({points(ap)})' for name, ap in scores.items())}"
        for comparison, scores in weak.items()
    )
    stronger = "more images"
    if any(comparison.features in (None, HOG) for comparison in weak):
        stronger = f"--features dinov2, or {stronger}"
    text = (
        f"The models are too weak to judge {where}: trained on that dataset, they score under "
        f"{points(USEFUL_AP)}. No cost is drawn from them. Try {stronger}."
    )
    lowest = min(ap for scores in weak.values() for ap in scores.values())
    names = tuple(dict.fromkeys(name for scores in weak.values() for name in scores))
    table = f"cost{next(iter(weak)).suffix}"
    yield Finding(
        "weak model", "unclear", text, lowest, points(lowest), table, names, summary=True, extent=1
    )


def _worst_transfer(ap: dict[tuple[str, str], Estimate], subject: str, evidence: str) -> Finding:
    losses = {pair: ap[pair[1], pair[1]].value - score.value for pair, score in ap.items()}
    source, test = max(losses, key=losses.__getitem__)
    text = (
        f"For {subject}, the worst move is from {source} to {test}: that model scores "
        f"{points(ap[source, test].value)}, where one trained on {test} scores "
        f"{points(ap[test, test].value)}."
    )
    loss = losses[source, test]
    shown = round(ap[source, test].value, 2) - round(ap[test, test].value, 2)
    return Finding("worst transfer", "note", text, loss, signed(shown), evidence, (source, test))


def left_out(
    plan: Plan, comparisons: Sequence[Comparison], failures: Mapping[ClassSpec, str]
) -> Content:
    """Say which datasets and classes had too little to be compared on."""
    compared = {spec: c.names for c in comparisons for spec in c.classes}
    needs = (
        f"It takes {LEAST_TRAINING} training and {LEAST_TESTING} test images with the class"
        f"{', and as many without it' if plan.task == 'classify' else ''}, copies counted once."
    )
    finding = partial(Finding, "not compared", "unclear")
    if not plan.classes:
        text = (
            "No class is well represented in two datasets, so they were not compared. If they "
            "use different words for one class, join them: --class car,automobile."
        )
        yield finding(text, 0, "0", "classes", summary=True)
    for spec in plan.classes:
        # That a dataset never labels a class is said with the classes.
        holders = [d.name for d in plan.datasets if spec not in compared or d.labels_class(spec)]
        absent = tuple(name for name in holders if name not in compared.get(spec, ()))
        if count := len(absent):
            who = f"{listed(absent)} could not" if spec in compared else "No two datasets could"
            reason = f"Training failed: {failures[spec]}." if spec in failures else needs
            text = f"{who} be compared on “{spec.name}”. {reason}"
            leads = not compared or plan.task == "detect"
            yield finding(text, count, str(count), "datasets", absent, summary=leads)
