"""Which figures each kind of study gets."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from dpmbias._files import PathLike, write_text
from dpmbias._progress import progress
from dpmbias.data import unused_name
from dpmbias.plots._page import Page
from dpmbias.plots._studies import detections
from dpmbias.plots._studies.adaptation import FigureCalls, adaptation_figures
from dpmbias.plots._studies.charts import plot_gains, plot_precision_recall
from dpmbias.plots._studies.detections import POOLED, W_VW
from dpmbias.plots._studies.matrices import plot_confusion, plot_table
from dpmbias.plots._studies.retrieval import plot_misnamed, plot_retrieval
from dpmbias.plots._style import column_label, plain_text, save_figure, symbol
from dpmbias.plots._templates import draw_templates, plot_template_pairs
from dpmbias.studies import Outcome, StudyResult, Trial
from dpmbias.svm import WORLD


def study_figures(
    result: StudyResult, *, width: float | None = None, titles: bool = True
) -> dict[str, Callable[[], Figure]]:
    """List the figures of a study, without drawing them.

    Parameters
    ----------
    result : StudyResult
        What `study` returned.
    width : float, optional
        The width of a column in print, in inches. Each figure is laid out for it.
    titles : bool, default True
        Draw each figure's title and note. Either way, they are in its `caption`.

    Returns
    -------
    dict of str to callable
        By name, a function that draws and returns the figure.
    """
    kinds = {
        "unseen": _unseen,
        "seen": _seen,
        "cross": _cross,
        "name": _name,
        "adapt": adaptation_figures,
    }
    figures: dict[str, Callable[[], Figure]] = {}
    taken: dict[str, int] = {}
    page = Page(width, titles)
    for words, draw in kinds[result.kind](result):
        name = "-".join(re.sub(r"\W+", "_", word.lower())[:24] for word in words)
        figures[unused_name(name, taken)] = partial(draw, page=page)
    return figures


def save_study_figures(
    result: StudyResult, folder: PathLike, *, width: float | None = None, titles: bool = True
) -> list[Path]:
    """Write every figure of a study as NAME.png and, with vector lines and text, as NAME.pdf.

    Parameters
    ----------
    result : StudyResult
        What `study` returned.
    folder : str or Path
        Where to write. The figures' captions go to captions.md there.
    width : float, optional
        The width of a column in print, in inches.
    titles : bool, default True
        Draw each figure's title and note, rather than leave them to its caption.

    Returns
    -------
    list of Path
        The PNG files.
    """
    calls = study_figures(result, width=width, titles=titles)
    paths, captions = [], []
    for name, draw in progress(calls.items(), "drawing", len(calls)):
        figure: Any = draw()
        paths.append(Path(folder, f"{name}.png"))
        save_figure(figure, paths[-1])
        figure.set_layout_engine("none")  # It is laid out already.
        save_figure(figure, paths[-1].with_suffix(".pdf"))
        captions.append(f"## {name}\n\n{figure.caption}\n")
    if captions:
        write_text(Path(folder, "captions.md"), "\n".join(captions), kind="figure")
    return paths


def _unseen(result: StudyResult) -> FigureCalls:
    pooled = "tuned" if result.record["tuning"] else f"C = {symbol('C', '1')} + {symbol('C', '2')}"
    yield ("gains",), partial(plot_gains, result.tables["gain"], pooled=pooled)
    yield from _curves(result, "on held-out datasets", _method_label)
    if result.task != "detect":
        return
    for class_name, outcomes in _by_class(result).items():
        subject = _subject(result, class_name)
        pairs = {
            trial.test: (outcome, outcomes[trial._replace(method="pooled")])
            for trial, outcome in outcomes.items()
            if trial.method == "unbias"
        }
        title = f"{subject}: top detections of {W_VW} and {POOLED} on each held-out dataset"
        rows = [
            (f"{plain_text(name, limit=18)}: {model}", outcome)
            for name, pair in pairs.items()
            for model, outcome in zip((W_VW, POOLED), pair, strict=True)
        ]
        draw = partial(detections.plot_top_detections, rows, title=title)
        yield ("detections", class_name), draw
        models = {name: (world.model, other.model) for name, (world, other) in pairs.items()}
        title = f"{subject}: templates learnt without each dataset{_similarity(result, class_name)}"
        training = list({d.name: d for world, _ in pairs.values() for d in world.training}.values())
        draw = partial(plot_template_pairs, models, training, title=title)
        yield ("template_pairs", class_name), draw
        title = f"{subject}: held-out objects that {W_VW} ranks before {POOLED} does"
        draw = partial(detections.plot_unique_detections, [*pairs.values()], title=title)
        yield ("unique", class_name), draw
        for name, (world, _) in pairs.items():
            draw = partial(draw_templates, world.model, world.training)
            yield ("templates", class_name, "without", name), draw


def _seen(result: StudyResult) -> FigureCalls:
    def label(trial: Trial) -> str | None:
        if trial.weights != WORLD:
            return f"own {symbol('w', 'i')}" if trial.weights == trial.test else None
        return column_label("single") if len(trial.sources) == 1 else _method_label(trial)

    draw = partial(plot_table, result.tables["ap"], title="AP of each weight vector")
    yield ("ap",), partial(draw, rows="tested on", within="row")
    yield from _curves(result, "on each test split", label)
    if result.task != "detect":
        return
    for class_name, outcomes in _by_class(result).items():
        world = next(o for trial, o in outcomes.items() if trial.method == "unbias")
        yield ("templates", class_name), partial(draw_templates, world.model, world.training)
        rows: dict[str, list[tuple[str, Outcome]]] = {}  # of Fig. 6, by test set
        for trial, outcome in outcomes.items():
            if trial.method == "unbias":
                weights = symbol("w", "vw" if trial.weights == WORLD else trial.weights)
                rows.setdefault(trial.test, []).append((weights, outcome))
        title = f"{_subject(result, class_name)}: top detections of each weight vector on "
        for name, own_rows in rows.items():
            top = partial(detections.plot_top_detections, own_rows, title=title + plain_text(name))
            yield ("weights", class_name, "on", name), top


def _cross(result: StudyResult) -> FigureCalls:
    draw = partial(plot_table, result.tables["ap"], title="AP across datasets")
    yield ("ap",), partial(draw, rows="trained on", within="column")
    yield from _curves(result, "by training set", lambda t: plain_text(t.sources[0], limit=18))


def _name(result: StudyResult) -> FigureCalls:
    retrieval = result.retrieval
    assert retrieval is not None
    draw = partial(plot_table, result.tables["bias"], title="AP of each bias at finding a dataset")
    yield ("bias",), partial(draw, rows="dataset to find", within="row")
    yield ("confusion",), partial(plot_confusion, retrieval.classifications)
    if not retrieval.has_pixels:
        return
    for class_name, pool in retrieval.pools.items():
        yield ("retrieved", class_name), partial(plot_retrieval, pool, class_name)
    if retrieval.contrasts:
        yield ("misnamed",), partial(plot_misnamed, retrieval)


def _subject(result: StudyResult, class_name: str) -> str:
    """Of several seeds, models and detections are the first one's."""
    seeds = result.record["seeds"]
    return plain_text(class_name) + (f", seed {seeds[0]}" if len(seeds) > 1 else "")


def _similarity(result: StudyResult, class_name: str) -> str:
    """A second line for the title of Fig. 4b, if the study measured how alike templates are."""
    if "likeness" not in result.tables:
        return ""
    for row in result.tables["likeness"].records(flat=True):
        if row["class"] == class_name and None not in (row["w_vw"], row["pooled"]):
            cosines = f"{row['w_vw']:.2f} for {W_VW}, {row['pooled']:.2f} for {POOLED}"
            seeds = len(result.record["seeds"])
            over = f", over {seeds} seeds" if seeds > 1 else ""
            return f"\nMean cosine between rows{over}: {cosines}"
    return ""


def _method_label(trial: Trial) -> str:
    return W_VW if trial.method == "unbias" else column_label(trial.method)


def _curves(result: StudyResult, where: str, label: Callable[[Trial], str | None]) -> FigureCalls:
    for class_name, outcomes in _by_class(result).items():
        curves: dict[str, dict] = {}
        for trial, outcome in outcomes.items():
            if (text := label(trial)) and outcome.ap.value >= 0:
                curves.setdefault(trial.test, {})[text] = outcome.ranking
        title, metric = f"{_subject(result, class_name)}, {where}", result.record["metric"]
        if curves:
            draw = partial(plot_precision_recall, curves, title=title, metric=metric)
            yield ("precision_recall", class_name), draw


def _by_class(result: StudyResult) -> dict[str, dict[Trial, Outcome]]:
    grouped: dict[str, dict[Trial, Outcome]] = {}
    for trial, outcome in result.outcomes.items():
        grouped.setdefault(trial.class_name, {})[trial] = outcome
    return grouped
