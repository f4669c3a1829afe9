"""Training boxes that no window of the detector overlaps enough."""

from dpmbias._table import Cell, Table
from dpmbias.report._findings import Content, Evidence, Finding, Level
from dpmbias.report._models import Comparison

_MANY_UNREACHABLE = 0.25


def unreachable(comparison: Comparison) -> Content:
    name = f"reach{comparison.suffix}"
    (counts,) = comparison.outcome(
        comparison.names, comparison.names[0]
    ).model.unreachable_.values()
    shares = {
        dataset: (count["too small"] + count["wrong shape"]) / max(1, count["boxes"])
        for dataset, count in counts.items()
    }
    kinds = ["boxes", "too small", "wrong shape"]
    rows: list[list[Cell]] = [[dataset, *(counts[dataset][k] for k in kinds)] for dataset in counts]
    yield Evidence(
        name,
        5,
        f"Boxes that the detector can't reach: {comparison.subject}",
        "Training boxes that are smaller than the merged model's window, or too unlike it in "
        "shape. They are left out of training, and cap the score that it can get.",
        Table("Training boxes out of reach", ["dataset", *kinds], rows),
    )
    worst = max(shares, key=shares.__getitem__)
    share, count = shares[worst], counts[worst]
    text = f"Every training box of {comparison.subject} is within the detector's reach."
    if share:
        text = (
            f"{share:.0%} of the {comparison.subject} boxes in {worst} are out of the detector's "
            f"reach: {count['too small']} too small and {count['wrong shape']} the wrong shape."
        )
    level: Level = "note" if share >= _MANY_UNREACHABLE else "fine"
    if level != "fine" or comparison.strong:
        where = (worst,) if share else ()
        yield Finding("unreachable boxes", level, text, share, f"{share:.0%}", name, where)
