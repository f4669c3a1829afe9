"""Does merging help? Each dataset's own model against merged ones, and what each other adds."""

from collections.abc import Mapping
from dataclasses import replace

from dpmbias._table import Cell, Table
from dpmbias.metrics import Estimate
from dpmbias.report._findings import Content, Evidence, Finding, Level, listed, points, signed, span
from dpmbias.report._models import Comparison
from dpmbias.studies import clear, without
from dpmbias.svm import WORLD

OWN = "own data"
MERGED = "plain merge"
SHARED = "shared model"
TAILORED = "tailored model"
UNDECIDED = "can't tell"

_OTHERS = (MERGED, SHARED, TAILORED)


def advice(scores: Mapping[str, Estimate]) -> str:
    """Which of the four models to use: the simplest that no other clearly beats.

    Where none differs clearly from the dataset's own, the data can't tell.
    """
    if not any(clear(scores[other] - scores[OWN]) for other in _OTHERS):
        return UNDECIDED
    beaten = {model for model in scores for ap in scores.values() if clear(ap - scores[model]) > 0}
    return next(model for model in (OWN, *_OTHERS) if model not in beaten)


def merging(comparison: Comparison, *, summary: bool) -> Content:
    names, name = comparison.names, f"merging{comparison.suffix}"
    scores = {
        test: {
            OWN: comparison.ap([test], test),
            MERGED: comparison.ap(names, test),
            SHARED: comparison.ap(names, test, WORLD),
            TAILORED: comparison.ap(names, test, test),
        }
        for test in names
    }
    useful = {test: scores[test] for test in comparison.strong}
    if useful:
        among = "" if len(useful) == len(names) else f" in {listed(useful)}"
        yield _overall(useful, comparison.subject + among, name, summary)
    for test, row in useful.items():
        yield _for_dataset(test, row, comparison.subject, name)
    rows: list[list[Cell]] = [
        [test, *(s.interval for s in row.values()), advice(row) if test in useful else UNDECIDED]
        for test, row in scores.items()
    ]
    yield Evidence(
        name,
        4,
        f"Four ways to train: {comparison.subject}",
        "Each row is one dataset's test images. The advice is the simplest model that no other "
        "clearly beats.",
        Table(f"AP for {comparison.subject}", ["tested on", OWN, *_OTHERS, "use"], rows),
        "scores",
    )
    rows = [
        [test, *((row[m] - row[OWN]).interval for m in _OTHERS)] for test, row in scores.items()
    ]
    yield Evidence(
        f"gains{comparison.suffix}",
        4,
        "Gain or loss against the dataset's own model",
        "Points, measured on the same test images. A coloured cell is clearly above or below "
        "zero; for a plain one, the data can't tell.",
        Table("Change in AP from the dataset's own model", ["tested on", *_OTHERS], rows),
        "changes",
    )
    if comparison.with_pairs:
        yield from _contributions(comparison)


def _overall(
    scores: Mapping[str, Mapping[str, Estimate]], subject: str, evidence: str, summary: bool
) -> Finding:
    gains = {test: row[MERGED] - row[OWN] for test, row in scores.items()}
    helped, hurt = ([test for test in gains if clear(gains[test]) == side] for side in (1, -1))
    effects = [
        f"{verb} " + listed(f"{test} ({signed(gains[test].value)})" for test in tests)
        for verb, tests in (("hurts", hurt), ("helps", helped))
        if tests
    ]
    mean = Estimate.mean(list(gains.values()))
    level: Level = "fine" if helped or clear(mean) > 0 else "unclear"
    if hurt or clear(mean) < 0:
        level = "warning" if mean.value < 0 else "note"
    if level == "unclear":
        text = (
            f"The data can't tell whether merging helps with {subject}: it moves the average "
            f"score by {signed(mean.value)} points ({span(mean.interval)}), and no dataset "
            "clearly gains or loses."
        )
    else:
        text = (
            f"Against each dataset's own model, merging moves the average score for {subject} by "
            f"{signed(mean.value)} points ({span(mean.interval)})."
        )
    if effects:
        text += f" It {', and '.join(effects)}."
    if hurt:
        back = Estimate.mean([scores[test][TAILORED] - scores[test][MERGED] for test in hurt])
        lost = -Estimate.mean([gains[test] for test in hurt]).value
        if clear(back) > 0:
            share = "that" if back.value >= lost else f"{points(back.value)} of them"
            text += (
                f" Where it hurts, it costs {points(lost)} points on average, and tailoring the "
                f"merged model to each dataset wins {share} back."
            )
    finding = Finding("merging", level, text, mean.value, signed(mean.value), evidence, tuple(hurt))
    return replace(finding, summary=summary, extent=abs(mean.value) / 2)


def _for_dataset(test: str, row: Mapping[str, Estimate], subject: str, evidence: str) -> Finding:
    choice = advice(row)
    compared = choice if choice in _OTHERS else MERGED
    if choice == OWN:
        compared = next(other for other in _OTHERS if clear(row[other] - row[OWN]) < 0)
    gain = row[compared] - row[OWN]
    scorer = "It" if compared == choice else f"The {compared}"
    verdicts = {UNDECIDED: "the data can't tell which is best", OWN: "train on its own data"}
    score, own = points(row[compared].value), points(row[OWN].value)
    against = "as does its own data" if score == own else f"against {own} from its own data"
    text = (
        f"For {subject} in {test}, {verdicts.get(choice, f'use the {choice}')}. {scorer} "
        f"scores {score}, {against} (a change of {span(gain.interval)})."
    )
    if choice == OWN and not clear(row[TAILORED] - row[OWN]):
        text += f" The tailored model, at {points(row[TAILORED].value)}, may do as well."
    level: Level = "unclear" if choice == UNDECIDED else "note"
    return Finding("advice", level, text, gain.value, signed(gain.value), evidence, (test,))


def _contributions(comparison: Comparison) -> Content:
    names, name = comparison.names, f"contributions{comparison.suffix}"
    gains = {
        (test, added): comparison.ap([test, added], test) - comparison.ap([test], test)
        for test in names
        for added in without(names, test)
    }
    rows = [
        [test, *(None if added == test else gains[test, added].interval for added in names)]
        for test in names
    ]
    columns = ["dataset", *(f"adding {name}" for name in names)]
    yield Evidence(
        name,
        4,
        "What each other dataset adds or takes away",
        "Start from the row's dataset, merge in the column's alone, and test on the row's.",
        Table("Change in AP from adding one dataset", columns, rows),
        "changes",
    )
    useful = [pair for pair in gains if pair[0] in comparison.strong and len(names) > 2]
    ordered = sorted(useful, key=lambda pair: gains[pair].value)
    for side, effect in ((1, "helps most"), (-1, "hurts most")):
        if pairs := [pair for pair in ordered[::-side] if clear(gains[pair]) == side]:
            (test, added), gain = pairs[0], gains[pairs[0]]
            text = (
                f"Of the single additions, {added} {effect}: it moves the score for "
                f"{comparison.subject} in {test} by {signed(gain.value)} ({span(gain.interval)})."
            )
            yield Finding("addition", "note", text, gain.value, signed(gain.value), name, pairs[0])
