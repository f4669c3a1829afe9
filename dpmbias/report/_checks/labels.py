"""The teachers' verdicts as findings: label coverage, and then box conventions."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dpmbias.curation import Labelling
from dpmbias.report._checks.conventions import Convention, conventions
from dpmbias.report._checks.coverage import TABLE, Judged, label_coverage
from dpmbias.report._checks.shared_labels import compared_directly
from dpmbias.report._findings import Content, Finding
from dpmbias.report._labels import LabelAudit


def label_findings(labels: LabelAudit) -> Content:
    order = [dataset.name for dataset in labels.plan.datasets]
    verdicts = sorted(labels.verdicts.items(), key=lambda item: order.index(item[0][0]))
    yield from label_coverage(
        [Judged(name, labels.spec(n), it.coverage, it.account) for (name, n), it in verdicts]
    )
    measured = [it for it in _conventions(labels) if not np.isnan(it.scale).all()]
    known = []
    for spec in {it.spec for it in measured}:
        pairs = compared_directly(labels.plan.record, spec)
        own = (it for it in measured if it.spec == spec)
        if all((it.dataset, other) in pairs for it in own for other in it.others):
            known.append(spec)
    yield from conventions(measured, known)
    if labels.network_error:
        text = (
            f"The network could not be had, so every model uses HOG, which finds few objects in "
            f"everyday photos. --features hog asks for that. The cause: {labels.network_error}."
        )
        yield Finding("no network", "unclear", text, None, "?", TABLE, summary=True, extent=2)


def _conventions(labels: LabelAudit) -> Iterator[Convention]:
    """A user's model measures each dataset against the first that it has predictions for."""
    survey, images = labels.survey, labels.plan.label_map.images
    first_predicted: dict[int, str] = {}
    for key, verdict in labels.verdicts.items():
        name, number = key
        if not images[name][number] or not verdict.is_trusted:
            continue
        if verdict.teacher is not None:
            scale = survey.scale_to_sources(key, verdict)
            yield Convention(name, labels.spec(number), verdict.teacher.sources, scale)
        elif (like := first_predicted.setdefault(number, name)) != name:
            yield Convention(name, labels.spec(number), [like], survey.box_scales(like, [key])[key])


def settled_classes(finding: Finding, labels: LabelAudit) -> Finding:
    """That some class is labelled in only some datasets leads no more once teachers have looked."""
    if finding.kind != "classes" or finding.level != "warning":
        return finding
    images = labels.plan.label_map.images
    lacking = {it.labelling for (name, n), it in labels.verdicts.items() if not images[name][n]}
    if labels.dropped or Labelling.UNKNOWN in lacking:
        return finding
    return replace(
        finding, level="warning" if Labelling.NEVER in lacking else "note", summary=False
    )
