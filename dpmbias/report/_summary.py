"""Which findings come first, and the headline that follows from them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from dpmbias.report._findings import Finding

LEVELS = ("warning", "unclear", "note", "fine")
KINDS = {
    "duplicates across datasets": 0.4,
    "duplicates across splits": 0.45,
    "missing labels": 0.4,
    "wrong classes": 0.35,
    "misplaced boxes": 0.3,
    "class names": 0.24,
    "classes": 0.22,
    "loose boxes": 0.2,
    "shared labels": 0.1,
    "duplicates": 0.1,
    "similar images": 0.1,
    "predictions": 0.2,
    "trained on": 0.15,
    "weak model": 0.3,
    "repairs": 0.0,
}
"""What `check` can find, and how much each weighs before its extent is added."""

_WEIGHTS = KINDS | {"label coverage": 0.5, "merging": 0.25, "cost": 0.15, "naming": 0.1}
# How many findings of a kind the summary holds; otherwise one.
_IN_SUMMARY = {"label coverage": 4, "missing labels": 3, "predictions": 8, "classes": 2}
_LEAKS = ("duplicates across datasets", "duplicates across splits")
_TO_ACT_ON = (_LEAKS, ("label coverage",), ("missing labels",), ("loose boxes",))


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """In order of level and weight. The summary keeps the worst of each kind."""
    ordered = sorted(
        findings, key=lambda f: (LEVELS.index(f.level), -_WEIGHTS.get(f.kind, 0) - f.extent)
    )
    shown: Counter[str] = Counter()
    for index, finding in enumerate(ordered):
        shown[finding.kind] += finding.summary
        if shown[finding.kind] > _IN_SUMMARY.get(finding.kind, 1):
            ordered[index] = replace(finding, summary=False)
    return ordered


def actions_first(findings: Iterable[Finding]) -> list[Finding]:
    """Sorted findings with the warnings of leaks, then of labels, then of boxes moved ahead."""

    def rank(finding: Finding) -> int:
        ranks = (k for k, kinds in enumerate(_TO_ACT_ON) if finding.kind in kinds)
        return next(ranks, len(_TO_ACT_ON)) if finding.level == "warning" else len(_TO_ACT_ON)

    return sorted(findings, key=rank)


def leaks_and_rest(summary: Iterable[Finding]) -> tuple[list[Finding], list[Finding]]:
    """What stands before the table of label coverage, and what stands after it."""
    every = list(summary)
    return [f for f in every if f.kind in _LEAKS], [f for f in every if f.kind not in _LEAKS]


def headline(findings: Sequence[Finding], one_source: bool) -> str:
    """That of the worst warning about the data, or else what the models showed."""
    worst = next((finding for finding in findings if finding.level == "warning"), None)
    if worst is not None and worst.headline and worst.kind not in ("class names", "classes"):
        return worst.headline

    def levels(*kinds: str) -> set[str]:
        return {finding.level for finding in findings if finding.kind in kinds}

    differ = "warning" in levels("naming", "cost")
    if not differ and "fine" not in levels("naming") and "warning" not in levels("merging"):
        return worst.headline if worst else "There is too little data to tell."
    if one_source:
        return f"The test split {'differs from' if differ else 'looks like'} the training split."
    lead = "These datasets differ" if differ else "These datasets look alike"
    merging = levels("merging")
    if "warning" in merging:
        mixed = " for some classes" if merging & {"fine", "note"} else ""
        return f"{lead}, {'and' if differ else 'but'} a plain merge has a cost{mixed}."
    if "note" in merging:
        return f"{lead}. Merging helps some of them, and hurts others."
    if "fine" in merging:
        return f"{lead}, {'but' if differ else 'and'} merging them helps."
    if merging:
        return f"{lead}. Merging has no clear effect."
    if levels("weak model"):
        return f"{lead}. The models are too weak to say what merging does."
    return f"{lead}. What merging does could not be measured."
