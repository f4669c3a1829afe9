"""The audit's last word: which datasets to keep for one model, and the command that merges them."""

import shlex

from dpmbias._command_line import dataset_arguments
from dpmbias.report._checks.classes import class_options
from dpmbias.report._findings import Finding, listed, points, quoted, some, span
from dpmbias.report._plan import Plan
from dpmbias.studies import Recommendation


def recommendation(plan: Plan, choice: Recommendation) -> Finding:
    keep, names = choice.keep, [dataset.name for dataset in plan.sources]
    subject = some(map(quoted, plan.wanted)) if plan.wanted else "all classes"
    verb = "merge" if len(keep) > 1 else "use only"
    if plan.one_source:
        verb = "take the copies out of"
    text = f"For one model of {subject}, {verb} {listed(keep)}."
    if len(choice.labelled) > 1:
        text += f" {_reason(choice)}"
    if left := [name for name in names if name not in choice.labelled]:
        their = "their" if len(left) > 1 else "its"
        text += f" Leave out {listed(left)} until {their} missing labels are drawn."
    for dataset in plan.sources:
        never = [quoted(spec) for spec in plan.wanted if not dataset.labels_class(spec)]
        if never and dataset.name in keep:
            text += (
                f" {dataset.name} never labels {some(never)}: if its images show any, "
                "label them first, or leave it out."
            )
    figure = f"{len(keep)} of {len(names)}"
    return Finding("recommendation", "note", text, len(keep), figure, "datasets", tuple(keep))


def merge_command(plan: Plan, choice: Recommendation) -> str:
    kept = [dataset for dataset in plan.sources if dataset.name in choice.keep]
    arguments = [*dataset_arguments(kept), *class_options(plan.wanted), "--to", "yolo"]
    return shlex.join(["dpmbias", "merge", *arguments, "-o", "merged"])


def _reason(choice: Recommendation) -> str:
    merged, kept = choice.merged_ap, choice.kept_ap
    if merged is None:
        return "No model could measure what that merge gains or costs."
    if kept is None:
        return (
            f"Averaged over their test images that scores {points(merged.value)}, and no smaller "
            "choice that was tried does clearly better."
        )
    return (
        f"Averaged over the test images of {listed(choice.labelled)}, that scores "
        f"{points(kept.value)}, and merging them all {points(merged.value)} "
        f"(a gain of {span((kept - merged).interval)})."
    )
