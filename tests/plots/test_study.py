import io
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.text import Text
from PIL import Image

from dpmbias import Dataset, study
from dpmbias._table import Table
from dpmbias.data._synthetic import synthetic_datasets
from dpmbias.detection import Detections
from dpmbias.metrics import Interval, Ranking, match_detections
from dpmbias.plots import render_figure, save_study_figures, study_figures
from dpmbias.plots._studies.charts import plot_gains, plot_precision_recall
from dpmbias.plots._studies.detections import (
    GREEN,
    RED,
    WHITE,
    plot_top_detections,
    plot_unique_detections,
)
from dpmbias.plots._studies.disagreement import clear_wins, leads, ranked
from dpmbias.plots._studies.matrices import plot_table
from dpmbias.plots._studies.retrieval import picture_components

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
    assert written | vector | {"captions.md"} == {path.name for path in tmp_path.iterdir()}
    pool, axes = result.retrieval.pools["car"], study_figures(result)["retrieved-car"]().axes[0]
    shown = np.arange(len(pool.pictures))
    if result.task == "detect":  # The first row is of the first component.
        components = picture_components(pool)
        shown = shown[components == components.min()]
    best = shown[np.argsort(-pool.scores[shown, 0], kind="stable")[:8]]
    sources = [pool.pictures[index].source.replace("$", r"\$") for index in best]
    assert [text.get_text() for text in axes.texts[2 : 2 + len(best)]] == sources


def test_a_bias_at_or_below_chance_is_not_shaded():
    rows = [["car", "a", 0.3, 0.25, 0.309], ["car", "b", 0.1, 0.625, 0.25]]
    table = Table("", ["class", "dataset", "bias[a]", "bias[b]", "chance"], rows)
    shades = plot_table(table, title="", rows="", within="row").axes[0].collections[0].get_array()
    assert shades.filled(0).tolist() == [[0, 0, 0], [0, 0.5, 0]]


def test_boxes_follow_the_ranking_and_a_hit_shows_its_true_box(world):
    frames = plot_top_detections([("w", world)], title="").axes[0].patches
    colours = [to_hex(frame.get_edgecolor()).upper() for frame in frames]
    found = [colour for colour in colours if colour != WHITE]
    hits = world.ranking.hits[: len(found)]
    assert 0 < hits.sum() < len(hits)
    assert found == [GREEN if hit else RED for hit in hits]
    assert all(colours[k - 1] == WHITE for k, colour in enumerate(colours) if colour == GREEN)


@pytest.mark.parametrize("name", ["ap", "precision_recall", "templates", "weights"])
def test_a_figure_for_a_column_has_its_width_and_legible_text_and_its_title_in_a_caption(
    seen, name
):
    calls = study_figures(seen, width=3.3, titles=False)
    figure = next(draw for key, draw in calls.items() if key.startswith(name))()
    figure.draw_without_rendering()
    texts = [text for text in figure.findobj(Text) if text.get_text() and text.get_visible()]
    assert figure.get_figwidth() == pytest.approx(3.3)
    assert min(text.get_fontsize() for text in texts) >= 5
    assert figure.get_tightbbox().width < 3.301
    render_figure(figure, png := io.BytesIO(), "png")
    assert Image.open(png).width == pytest.approx(3.3 * 300, abs=1)
    assert figure.caption.endswith(".")
    assert not any(figure.caption[:20] in text.get_text() for text in texts)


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


def test_leads_are_the_objects_that_one_model_ranks_first_the_greatest_lead_first(world):
    one = outcome_of(world, [A, B, C, D], 9)
    other = outcome_of(world, [C, *CLUTTER[:2], B, *CLUTTER[2:4], A], 20)
    assert ranks(leads(one, other)) == [(4, None), (1, 7), (2, 4)]
    assert ranks(leads(other, one)) == [(1, 3)]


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


def test_heatmaps_show_several_cases_with_ranks_and_one_colour_bar_or_there_are_none(world):
    best = next(found for found in ranked(world) if found.hit)
    nothing = [match_detections([], [], [])] * len(world.matches)
    pairs = [(world, replace(world, matches=nothing))] * 2
    top_hits = 2 * world.ranking.hits[: world.ranking.positives.sum()].sum()
    (axes,) = plot_unique_detections(pairs, title="").axes
    texts = [text.get_text().replace("−", "-") for text in axes.texts]
    assert sum(text.startswith("rank") for text in texts) == min(6, top_hits) > 1
    assert f"rank {best.rank}\nscore {best.score:.2f}" in texts
    assert f"no box\nscore {best.score:.2f}" in texts
    (bar,) = axes.child_axes
    assert bar.get_xlim()[1] == -bar.get_xlim()[0] > 0
    (axes,) = plot_unique_detections([(world, world)], title="").axes
    assert not axes.images
    assert axes.texts[0].get_text().endswith("ranks no object higher.")
