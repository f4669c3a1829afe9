import numpy as np
import pytest

from dpmbias import Classifier, Dataset, InputError
from dpmbias.plots import plot_pyramid_weights, save_figure
from dpmbias.plots._pyramid_weights import pyramid_heatmap


@pytest.fixture(scope="module")
def datasets():
    """Positives have texture in the top right corner, and all else is black."""
    random = np.random.default_rng(0)
    images = np.zeros((2, 8, 64, 96), np.uint8)
    images[:, :4, 2:14, 74:94] = random.integers(0, 256, (2, 4, 12, 20))
    labels = [r"$\car$"] * 4 + ["other"] * 4
    names = ["a", r"$\b$"]
    return [
        Dataset.from_arrays(i, labels=labels, name=n) for i, n in zip(images, names, strict=True)
    ]


def fit(datasets, **settings):
    return Classifier(features="sift:words=8,sizes=8", n_jobs=1, **settings).fit(datasets)


def test_the_map_peaks_where_the_evidence_is_and_keeps_the_total(datasets):
    model = fit(datasets)
    heat = pyramid_heatmap(model, model.weights_.world[0])
    assert np.unravel_index(heat.argmax(), heat.shape) == (0, 3)
    assert heat.sum() == pytest.approx(model.weights_.world[0, :-1].sum(), abs=1e-4)


def test_every_weight_and_bias_has_a_panel_and_names_stay_text(datasets, tmp_path):
    model = fit(datasets)
    figure = plot_pyramid_weights(model)
    save_figure(figure, tmp_path / "weights.png")
    drawn = [axes.images[0].get_array() for axes in figure.axes if axes.images]
    assert len(drawn) == 2 * 5
    expected = pyramid_heatmap(model, model.weights_.biases["a"][1])
    np.testing.assert_allclose(drawn[5 + 3], expected - expected.mean(), atol=1e-6)


def test_a_pooled_model_has_one_panel_a_class(datasets):
    model = fit(datasets, method="pooled")
    assert sum(len(axes.images) for axes in plot_pyramid_weights(model, classes="other").axes) == 1
    with pytest.raises(InputError, match="class to draw"):
        plot_pyramid_weights(model, classes=["cow"])


def test_other_features_have_no_pyramid(tmp_path):
    np.savez(tmp_path / "rows.npz", features=np.eye(4), labels=[0, 0, 1, 1])
    with pytest.raises(InputError, match="only a classifier on SIFT"):
        plot_pyramid_weights(Classifier().fit(tmp_path / "rows.npz"))
