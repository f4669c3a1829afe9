import io
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.colors import to_hex

from dpmbias import Dataset, study
from dpmbias._table import Table
from dpmbias.data._synthetic import synthetic_datasets
from dpmbias.detection import Detections
from dpmbias.metrics import Interval, Ranking, match_detections
from dpmbias.plots import save_study_figures, study_figures
from dpmbias.plots._studies.charts import plot_gains, plot_precision_recall
from dpmbias.plots._studies.detections import (
    GREEN,
    RED,
    plot_top_detections,
    plot_unique_detections,
)
from dpmbias.plots._studies.disagreement import clear_wins, differences, ranked
from dpmbias.plots._studies.matrices import plot_table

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


@pytest.mark.parametrize(("models", "panels"), [(6, 2), (20, 1), (20, 6)])
def test_legends_fit_and_hide_no_curve(world, models, panels):
    rankings = dict.fromkeys((f"OFFICE_AMAZON_{n:04}" for n in range(models)), world.ranking)
    curves = dict.fromkeys("abcdef"[:panels], rankings)
    figure = plot_precision_recall(curves, title="car", metric="all-point")
    figure.draw_without_rendering()
    for legend in figure.legends or [axes.get_legend() for axes in figure.axes]:
        box = legend.get_window_extent()
        assert len(legend.texts) == models
        assert all(figure.bbox.contains(*corner) for corner in box.corners())
        assert not any(box.overlaps(axes.bbox) for axes in figure.axes)


def test_gains_share_an_axis_that_one_failed_baseline_does_not_stretch():
    small, large, failed = (Interval(v, v - 0.01, v + 0.01) for v in (0.01, -0.1, 0.9))
    rows = [["car", name, small, small] for name in "abc"] + [["cow", "a", large, failed]]
    table = Table("", ["class", "held out", "over pooled", "over multitask"], rows)
    car, cow = plot_gains(table, pooled="tuned").axes
    assert car.get_ylim() == cow.get_ylim()
    assert -15 < car.get_ylim()[0] < -11 < 2 < car.get_ylim()[1] < 5
    assert [text.get_text() for text in cow.texts] == ["+90.0"]


@pytest.mark.parametrize(
    ("within", "expected"), [("row", [[1, 0], [0, 1]]), ("column", [[0, 0], [1, 1]])]
)
def test_shades_compare_cells_of_one_test_set(within, expected):
    rows = [["car", "hard", 0.2, 0.1, 0.9], ["car", "easy", 0.8, 0.9, 1.0]]
    table = Table("", ["class", "tested on", "w[hard]", "w[easy]", "single"], rows)
    axes = plot_table(table, title="", rows="", within=within).axes[0]
    shades = axes.collections[0].get_array()
    np.testing.assert_allclose(shades[:, :2], expected, atol=1e-9)
    assert shades.mask[:, 2].all()
    assert [frame.get_xy() for frame in axes.patches] == [(0, 0), (1, 1)]
    assert axes.get_xticklabels()[0].get_text() == r"$\mathbf{w}_{\text{hard}}$"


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
    vector = {name.replace(".png", ".pdf") for name in written}
    assert written | vector == {path.name for path in tmp_path.iterdir()}
    pool, axes = result.retrieval.pools["car"], study_figures(result)["retrieved-car"]().axes[0]
    assert len(axes.images) + len(axes.collections) == 3 * 9
    best = pool.pictures[pool.scores[:, 0].argmax()].source
    assert axes.texts[2].get_text() == best.replace("$", r"\$")


def test_borders_follow_the_ranking(world):
    frames = plot_top_detections([("w", world)], title="").axes[0].patches
    hits = world.ranking.hits[: len(frames)]
    assert 0 < hits.sum() < len(hits)
    assert [to_hex(f.get_edgecolor()).upper() for f in frames] == [
        GREEN if h else RED for h in hits
    ]


OBJECTS = [[100 * n, 0, 100 * n + 40, 20] for n in range(4)]
A, B, C, D = OBJECTS
CLUTTER = [[50 * n, 60, 50 * n + 40, 80] for n in range(8)]


def outcome_of(world, boxes, top_score):
    """Detections in one image of four cars, each scoring 1 less than the one before."""
    dataset = Dataset.from_arrays(
        [np.zeros((99, 400), np.uint8)], boxes=[OBJECTS], labels=[["car"] * 4]
    )
    found = Detections(boxes, top_score - np.arange(len(boxes)))
    matches = [match_detections(found.boxes, found.scores, OBJECTS)]
    ranking = Ranking.of_matches(matches)
    return replace(world, dataset=dataset, detections=[found], matches=matches, ranking=ranking)


def ranks(contrasts):
    return [(own.rank, other and other.rank) for own, other in contrasts]


def test_differences_leave_out_what_both_models_have_in_their_top(world):
    # The two boxes on A overlap each other by less than a half.
    one = outcome_of(world, [[0, 0, 24, 20], CLUTTER[0], B, CLUTTER[1], C], 9)
    other = outcome_of(world, [CLUTTER[0], C, [16, 0, 40, 20], CLUTTER[2], CLUTTER[3], B], 0)
    assert ranks(differences(one, other)) == [(3, 6), (4, None)]
    assert ranks(differences(other, one)) == [(2, 5), (4, None)]


@pytest.mark.parametrize(
    ("boxes", "top_score", "expected"),
    [
        ([*CLUTTER[:4], A, B], 9, [(1, 5), (3, 6), (4, None)]),
        ([*CLUTTER[:4], B, A, C], 9, [(1, 6)]),  # B and C are not twice as far down.
        ([*CLUTTER[:4], A, B], 20, [(4, None)]),  # It scores A and B higher.
        ([[0, 0, 15, 20], B, C], 0, []),  # Its box on A only fits badly.
        ([[0, 0, 400, 99]], 20, []),  # This box would suppress one on any car.
        ([[0, 0, 400, 99]], 0, []),  # So it would at a lower score, and it is in the top.
    ],
)
def test_only_clear_cases_are_found_by_one_model_alone(world, boxes, top_score, expected):
    ours = outcome_of(world, [A, CLUTTER[7], B, C, D], 9)
    assert ranks(clear_wins(ours, outcome_of(world, boxes, top_score))) == expected


def test_heatmaps_of_clear_cases_have_ranks_and_one_colour_bar_or_there_are_none(world):
    best = next(found for found in ranked(world) if found.hit)
    nothing = [match_detections([], [], [])] * len(world.matches)
    (axes,) = plot_unique_detections([(world, replace(world, matches=nothing))], title="").axes
    texts = [text.get_text().replace("−", "-") for text in axes.texts]
    assert f"rank {best.rank}, score {best.score:.2f}" in texts
    assert f"no box, score {best.score:.2f}" in texts
    cells = [
        world.model.explain(world.dataset[f.image].read(), world.detections[f.image], f.row).cells
        for f, _ in clear_wins(world, replace(world, matches=nothing))
    ]
    (bar,) = axes.child_axes
    assert bar.get_ylim()[1] == pytest.approx(max(np.abs(c).max() for c in cells))
    (axes,) = plot_unique_detections([(world, world)], title="").axes
    assert not axes.images
    assert axes.texts[0].get_text().startswith("No object is clearly found")
