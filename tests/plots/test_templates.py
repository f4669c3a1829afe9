import io

import numpy as np
import pytest

import dpmbias as db
from dpmbias.data import ClassWords
from dpmbias.detection._feature_maps import HogMap
from dpmbias.detection._mixture import Mixture
from dpmbias.detection._settings import ClassModel, FittedState, Settings
from dpmbias.plots import plot_templates, save_figure
from dpmbias.plots._style import new_figure, plain_text, render_figure
from dpmbias.plots._templates import glyphs


def stroke_direction(cell):
    """The long axis of a cell's ink, as a unit (x, y) with y down."""
    y, x = np.indices(cell.shape).reshape(2, -1)
    return np.linalg.eigh(np.cov([x, y], aweights=cell.ravel()))[1][:, -1]


@pytest.mark.parametrize("edge", [(0, 1), (1, 1), (1, -1), (2, 1)])
def test_strokes_follow_the_edge(edge):
    y, x = np.mgrid[-24:24, -40:40] + 0.5
    side = np.clip(128 + 40 * (x * edge[1] - y * edge[0]), 0, 255).astype(np.uint8)
    picture = glyphs(db.hog(side))
    assert picture.shape == (4 * 21, 8 * 21)
    ink = picture.reshape(4, 21, 8, 21).sum(axis=(0, 2))
    assert abs(stroke_direction(ink) @ edge) / np.hypot(*edge) > np.cos(np.radians(11))


def test_a_weight_is_drawn_in_its_own_cell_and_only_if_positive():
    template = np.zeros((2, 3, 32))
    template[0, 2, 18], template[1, 0, 18] = 1, -1
    inked = glyphs(template).reshape(2, 21, 3, 21).any(axis=(1, 3))
    assert inked.tolist() == [[False, False, True], [False, False, False]]


def detector_with(world, biases):
    """One component of 2 × 3 cells."""
    mixture = Mixture(np.array([[2, 3]]), np.array([[1, 1]]), HogMap(8, False))
    model = ClassModel(
        words=ClassWords.parse("car"), mixture=mixture, calibrations={}, unreachable={}
    )
    weights = db.Weights(np.append(world, 0), {name: np.append(b, 0) for name, b in biases.items()})
    detector = db.Detector("car")
    detector._hold(Settings(), [FittedState(model, weights, np.empty(0, np.uint64))], None)
    return detector


def test_each_sign_of_each_bias_has_its_own_panel():
    world, bias = np.zeros((2, 2, 3, 32))
    world[0, 0, 0], bias[0, 1, 0], bias[1, 2, 0] = 1, 1, -1
    figure = plot_templates(detector_with(world, {"a": bias, "b": -bias}))
    inked = [
        np.flatnonzero(
            np.asarray(axes.images[0].get_array()).reshape(2, 21, 3, 21).any((1, 3))
        ).tolist()
        for axes in figure.axes
        if axes.images
    ]
    assert inked == [[0], [0, 1], [1], [5], [0, 5], [5], [1]]
    assert [axes.get_ylabel()[:16] for axes in figure.axes[3::3]] == [
        f"{name}\n$|Δ_i|$ = 1.41" for name in "ab"
    ]


def test_a_pooled_model_shows_one_panel_and_an_unfitted_one_is_refused():
    world = np.ones((2, 3, 32))
    assert len(plot_templates(detector_with(world, {"a": 0 * world})).axes) == 1
    with pytest.raises(db.InputError, match="fitted Detector"):
        plot_templates(db.Detector("car"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [r"$\nonsense{$", r"a\$b$^$", "图片\n\x00\udcff"])
def test_names_are_drawn_as_text(name):
    figure = new_figure(2, 1)
    figure.suptitle(plain_text(name))
    file = io.BytesIO()
    render_figure(figure, file, "png")
    assert file.getvalue().startswith(b"\x89PNG")


def test_an_unknown_extension_is_refused(tmp_path):
    with pytest.raises(db.InputError, match=r"must end in one of \.png"):
        save_figure(new_figure(1, 1), tmp_path / "figure.npz")
    assert not list(tmp_path.iterdir())
