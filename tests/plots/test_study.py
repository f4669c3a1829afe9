import io
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.colors import to_hex

from dpmbias import study
from dpmbias.data._synthetic import synthetic_datasets
from dpmbias.plots import save_study_figures, study_figures
from dpmbias.plots._studies.charts import plot_precision_recall
from dpmbias.plots._studies.detections import (
    GREEN,
    RED,
    plot_top_detections as plot_top,
    plot_unique_detections as plot_unique,
    ranked,
    unique_hits,
)

NAMES = ["../a $b^$", "_c", "_C"]


@pytest.fixture(scope="module")
def scenes():
    datasets = synthetic_datasets(train=8, test=4)
    for dataset, name in zip(datasets, NAMES, strict=True):
        dataset.name = name
    return datasets


@pytest.fixture(scope="module")
def seen(scenes):
    return study("seen", scenes, "car", tune=False, rounds=1, n_jobs=1)


@pytest.fixture
def world(seen):
    return next(o for t, o in seen.outcomes.items() if (t.method, t.weights) == ("unbias", "world"))


def kinds_drawn(result):
    """Draw the first figure of each kind, and give the kinds."""
    firsts = {name.split("-")[0]: draw for name, draw in reversed(study_figures(result).items())}
    for draw in firsts.values():
        draw().savefig(io.BytesIO(), format="raw", dpi=30)
    return set(firsts)


def test_a_long_legend_is_no_taller_than_its_panel(world):
    rankings = dict.fromkeys((f"trained on dataset {n}" for n in range(30)), world.ranking)
    figure = plot_precision_recall({"a": rankings}, title="car", metric="all-point")
    figure.savefig(io.BytesIO(), format="raw", dpi=figure.dpi)
    (axes,) = figure.axes
    legend = axes.get_legend().get_window_extent()
    assert legend.height <= axes.get_window_extent().height
    assert legend.x1 <= figure.bbox.x1


def test_seen_has_the_top_detections_of_each_weight_vector(seen):
    assert kinds_drawn(seen) == {"ap", "precision_recall", "templates", "weights"}
    names = list(study_figures(seen))
    assert sum(name.startswith("weights") for name in names) == 3
    assert not any(set(name) & set("/.$ ") for name in names)


def test_unseen_has_bars_that_are_the_tables_gains(scenes):
    result = study("unseen", scenes, "car", tune=False, rounds=1, n_jobs=1)
    expected = {"gains", "precision_recall", "detections", "template_pairs", "unique", "templates"}
    assert kinds_drawn(result) == expected
    bars = study_figures(result)["gains"]().axes[0].containers[2]
    gains = [100 * row["over multitask"]["value"] for row in result.tables["gain"].records()]
    assert [bar.get_height() for bar in bars] == pytest.approx(gains)


@pytest.mark.parametrize(
    "options", [{"rounds": 1}, {"task": "classify", "features": "sift:step=16,sizes=16,words=8"}]
)
def test_name_shows_what_each_bias_retrieves(scenes, options, tmp_path):
    result = study("name", scenes, "car", n_jobs=1, **options)
    written = {path.name for path in save_study_figures(result, tmp_path)}
    assert written == {"bias.png", "confusion.png", "retrieved-car.png", "misnamed.png"}
    assert written == {path.name for path in tmp_path.iterdir()}
    pool, axes = result.retrieval.pools["car"], study_figures(result)["retrieved-car"]().axes[0]
    assert len(axes.images) == 3 * 9
    best = pool.pictures[pool.scores[:, 0].argmax()].source
    assert axes.texts[1].get_text() == best.replace("$", r"\$")


def test_borders_follow_the_ranking(world):
    frames = plot_top([("w", world)], title="").axes[0].patches
    hits = world.ranking.hits[: len(frames)]
    assert 0 < hits.sum() < len(hits)
    assert [to_hex(f.get_edgecolor()).upper() for f in frames] == [
        GREEN if h else RED for h in hits
    ]


def test_unique_detections_are_the_baselines_misses_and_cells_sum_to_their_score(world):
    image, index = ranked(world)[world.ranking.hits.argmax()]
    missed = replace(world.matches[image], outcomes=np.zeros_like(world.matches[image].outcomes))
    baseline = replace(world, matches=[*world.matches[:image], missed, *world.matches[image + 1 :]])
    assert unique_hits(world, world) == []
    assert unique_hits(world, baseline) == [(image, index)]
    found = world.detections[image]
    explanation = world.model.explain(world.dataset[image].read(), found, index)
    assert explanation.cells.sum() + explanation.intercept == pytest.approx(
        found.scores[index], abs=1e-4
    )
    captions = [
        text.get_text() for text in plot_unique([(world, baseline)], title="").axes[0].texts
    ]
    assert captions[1] == f"score {found.scores[index]:.2f}"
