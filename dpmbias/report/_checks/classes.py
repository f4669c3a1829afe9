"""Names that are probably one class, and classes that only some of the datasets label."""

import shlex
from collections.abc import Iterable

from dpmbias._table import Cell, Table
from dpmbias.curation import Measurements
from dpmbias.data import NO_LABEL, ClassSpec
from dpmbias.report._findings import Content, Evidence, Finding, counted, listed, quoted, some

_NAMED = 3


def class_options(classes: Iterable[ClassSpec]) -> list[str]:
    return [part for spec in classes for part in ("--class", str(spec))]


def class_names(record: Measurements) -> Content:
    if not record.same_classes:
        return
    before = record.as_labelled

    def described(number: int) -> tuple[str, str]:
        return before.classes[number].name, ", ".join(before.holders(number))

    rows: list[list[Cell]] = [
        [*described(one), *described(other), reason] for one, other, reason in record.same_classes
    ]
    every = shlex.join(class_options(w for w in record.classes if w.name != NO_LABEL))
    yield Evidence(
        "class-names",
        5,
        "Names that are probably one class",
        f"The other checks take them as one. To merge them so, give: {every}",
        Table(
            "Probably one class", ["name", "used by", "other name", "other used by", "why"], rows
        ),
    )
    wanted = [spec for spec in record.classes if spec not in before.classes]
    if not wanted:
        return
    pairs = [row for row in rows if any(spec.matches(str(row[0])) for spec in wanted)]
    examples = some(f"“{one}” and “{other}” ({reason})" for one, _, other, _, reason in pairs)
    yield Finding(
        kind="class names",
        level="warning",
        text=(
            f"{'These are' if pairs[1:] else 'This is'} probably one class under two names: "
            f"{examples}. Join them with {shlex.join(class_options(wanted))}"
        ),
        value=len(wanted),
        figure=str(len(wanted)),
        evidence="class-names",
        summary=True,
        headline="One class goes by two names.",
    )


def class_coverage(record: Measurements) -> Content:
    """Classes that one dataset labels and another doesn't."""
    label_map = record.label_map
    classes, images = label_map.classes, label_map.images
    totals = [sum(counts[n] for counts in images.values()) for n in range(len(classes))]
    ordered = sorted(range(len(classes)), key=lambda n: (n >= label_map.chosen, -totals[n]))
    rows = [[classes[n].name, *(counts[n] or None for counts in images.values())] for n in ordered]
    yield Evidence(
        "classes",
        5,
        "Which dataset labels what",
        "Images with each label. A dash means that the dataset never labels it. If the "
        "objects are there all the same, a merged model is taught that they are background. "
        "If two datasets use different words for one class, join them: --class car,automobile.",
        Table("Images per class", ["class", *(f"in {name}" for name in images)], rows),
    )
    nameless = [
        name for n in ordered if classes[n].name == NO_LABEL for name in label_map.holders(n)
    ]
    if nameless and len(classes) > 1:
        text = (
            f"The boxes of {listed(nameless)} have no class. They can be merged as one class, "
            "which a single --class must name."
        )
        yield Finding("classes", "note", text, len(nameless), "?", "classes", tuple(nameless), True)
    expected = [d.name for d in record.datasets if not d.background and d.name not in nameless]
    real = [n for n in ordered if classes[n].name != NO_LABEL]
    lacking = {n: its for n in real if (its := [d for d in expected if not images[d][n]])}
    if not lacking:
        text = "No class is labelled in one dataset and not in another."
        yield Finding("classes", "fine", text, 0, "0", "classes")
        return
    wanted = [number for number in lacking if number in label_map.wanted]
    # An image in a class folder is not taken to be without the other classes' objects.
    matters = bool(wanted and (label_map.chosen or all(d.has_boxes for d in record.datasets)))
    named = wanted or list(lacking)
    examples = "; ".join(f"no {quoted(classes[n])} in {listed(lacking[n])}" for n in named[:_NAMED])
    total = len(label_map.wanted) if wanted and label_map.chosen else len(real)
    text = (
        f"{len(named)} of {counted(total, 'class', 'classes')} "
        f"{'are' if named[1:] else 'is'} labelled in only some of the datasets: "
        f"{examples}{'; and more' if named[_NAMED:] else ''}."
    )
    if matters:
        text += " If such objects are there, a merged model learns to take them for background."
    first = lacking[named[0]]
    yield Finding(
        kind="classes",
        level="warning" if matters else "note",
        text=text,
        value=len(named),
        figure=str(len(named)),
        evidence="classes",
        datasets=tuple(first),
        summary=matters,
        headline="These datasets don't label the same classes.",
    )
