import io

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

import dpmbias as db
from dpmbias.data import ClassSpec
from dpmbias.detection._feature_maps import HogMap
from dpmbias.detection._mixture import Mixture
from dpmbias.detection._settings import ClassModel, FittedState, Settings
from dpmbias.plots import draw_hog, plot_templates, save_figure
from dpmbias.plots._style import new_figure, plain_text, render_figure, symbol


def panels(figure, rows, columns):
    """The brightness of each template as it is rendered: (rows, 20, columns, 20)."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    picture, (axes,) = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("L"), figure.axes
    boxes = [c.get_paths()[0].get_extents(axes.transData).padded(-1) for c in axes.collections]
    crops = [
        picture.crop((b.xmin, picture.height - b.ymax, b.xmax, picture.height - b.ymin))
        for b in boxes
    ]
    size = 20 * columns, 20 * rows
    return [np.asarray(crop.resize(size)).reshape(rows, 20, columns, 20) for crop in crops]


def inked(panel):
    """The cells whose centre is bright."""
    return np.flatnonzero(panel[:, 8:12, :, 8:12].max(axis=(1, 3)) > 150).tolist()


def stroke_direction(cell):
    """The long axis of a cell's ink, as a unit (x, y) with y down."""
    y, x = np.indices(cell.shape).reshape(2, -1)
    return np.linalg.eigh(np.cov([x, y], aweights=cell.ravel()))[1][:, -1]


@pytest.mark.parametrize("edge", [(0, 1), (1, 1), (1, -1), (2, 1)])
def test_strokes_follow_the_edge(edge):
    y, x = np.mgrid[-24:24, -40:40] + 0.5
    side = np.clip(128 + 40 * (x * edge[1] - y * edge[0]), 0, 255).astype(np.uint8)
    ink = panels(draw_hog(db.hog(side)), 4, 8)[0].sum(axis=(0, 2))
    assert abs(stroke_direction(ink) @ edge) / np.hypot(*edge) > np.cos(np.radians(11))


def test_a_weight_is_drawn_in_its_own_cell_and_only_if_positive():
    template = np.zeros((2, 3, 32))
    template[0, 2, 18], template[1, 0, 18] = 1, -1
    assert inked(*panels(draw_hog(template), 2, 3)) == [2]
    axes = new_figure(2, 2).subplots()
    assert draw_hog(-template[..., :31], ax=axes) is axes.figure
    assert inked(*panels(axes.figure, 2, 3)) == [3]


@pytest.mark.parametrize(
    "template", [np.ones((4, 32)), np.ones((0, 2, 32)), np.full((1, 1, 32), np.nan), [[1], [1, 2]]]
)
def test_what_is_no_template_is_refused(template):
    with pytest.raises(db.InputError, match="template"):
        draw_hog(template)


def detector_with(world, biases):
    """One component of 2 × 3 cells."""
    mixture = Mixture(np.array([[2, 3]]), np.array([[1, 1]]), HogMap(8, False))
    model = ClassModel(
        spec=ClassSpec.parse("car"), mixture=mixture, calibrations={}, unreachable={}
    )
    weights = db.Weights(np.append(world, 0), {name: np.append(b, 0) for name, b in biases.items()})
    detector = db.Detector("car")
    detector._hold(Settings(), [FittedState(model, weights, np.empty(0, np.uint64))], None)
    return detector


def test_biases_share_one_scale_and_each_sign_has_its_norm():
    world, bias = np.zeros((2, 2, 3, 32))
    world[0, 0, 0], bias[0, 1, 0], bias[1, 2, 0] = 4, 0.03, -0.025
    figure = plot_templates(detector_with(world, {"a": bias, "b": -bias / 50}))
    assert list(map(inked, panels(figure, 2, 3))) == [[0], [0], [1], [5], [0], [], []]
    texts = [text.get_text() for text in figure.axes[0].texts]
    norms = [float(text.removeprefix("norm")) for text in texts if text.startswith("norm")]
    assert norms == pytest.approx([4, 4, 0.03, 0.025, 4, 0.0005, 0.0006])
    for text in figure.axes[0].texts:
        assert all(figure.bbox.contains(*corner) for corner in text.get_window_extent().corners())


def test_a_pooled_model_shows_one_panel_and_an_unfitted_one_is_refused():
    world = np.ones((2, 3, 32))
    assert len(plot_templates(detector_with(world, {"a": 0 * world})).axes[0].collections) == 1
    with pytest.raises(db.InputError, match="fitted Detector"):
        plot_templates(db.Detector("car"))


@pytest.mark.filterwarnings("error", "ignore::DeprecationWarning")
@pytest.mark.parametrize("name", [r"$\nonsense{$", r"a\$b$^$", "图片\n\x00\udcff", "a}_^", "a_b c"])
def test_names_are_drawn_as_text(name):
    figure = new_figure(2, 1)
    figure.suptitle(plain_text(name))
    figure.supxlabel(symbol("Δ", name))
    file = io.BytesIO()
    render_figure(figure, file, "png")
    assert file.getvalue().startswith(b"\x89PNG")


def test_an_unknown_extension_is_refused(tmp_path):
    with pytest.raises(db.InputError, match=r"must end in one of \.png"):
        save_figure(new_figure(1, 1), tmp_path / "figure.npz")
    assert not list(tmp_path.iterdir())


def test_a_notebook_gets_a_png_and_a_pdf_has_lines_and_true_type_fonts(tmp_path):
    figure = plot_templates(detector_with(np.ones((2, 3, 32)), {}))
    assert Image.open(io.BytesIO(figure._repr_png_())).format == "PNG"
    figure.savefig(tmp_path / "own.pdf")
    pdf = (tmp_path / "own.pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert b"/Subtype /Image" not in pdf
