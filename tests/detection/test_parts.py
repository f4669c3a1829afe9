"""Parts against plain NumPy, and training them on synthetic cars."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import clone

import dpmbias as db
from dpmbias.detection import class_models
from dpmbias.detection._feature_maps import HogMap
from dpmbias.detection._mixture import Mixture
from dpmbias.detection._parts import Parts
from dpmbias.features import BYTE_SCALE, mirror_hog
from dpmbias.plots import SKY, draw_detections, plot_templates


def responses(level, template):
    return np.einsum("yxijc,ijc->yx", sliding_window_view(level, template.shape)[:, :, 0], template)


@pytest.mark.usefixtures("vector_path")
def test_scores_moves_and_examples_match_a_search_of_every_placement():
    random, shapes = np.random.default_rng(0), np.array([[3, 4]])
    parts = Parts.anchored((4, 3), np.array([[[0, 1], [2, 5]]]), shapes, np.zeros(1))
    mixture = Mixture(shapes, np.array([[1, 2]]), HogMap(8, False, part_octave=True), parts)
    vector = 0.1 * random.standard_normal(mixture.size)
    costs = np.array([[0.01, 0.02, 0.03, -0.04, 0.5], [0.02, -0.01, 0.01, 0.03, 0]])
    parts.set_costs(block := mixture.part_blocks(vector)[0], costs)
    image = random.integers(0, 256, (9, 11), np.uint8).repeat(7, 0).repeat(7, 1)
    pyramid = db.hog_pyramid(image, 2, padding=mixture.padding, finer_octave=True)
    hits = mixture.bank([vector]).scan(pyramid, -np.inf)
    assert len(hits.scores) > 70

    def search(level, row, column, mirrored):
        turn = mirror_hog if mirrored else np.asarray
        root = responses(pyramid[level], turn(mixture.templates(vector)[0]))[row, column]
        score, displacements = root + 10 * vector[-1], []
        for part, (y, x), (a, b, c, d, e) in zip(
            parts.filters(block), [[0, 1], [2, 5]], costs, strict=True
        ):
            fine = np.pad(responses(pyramid[level - 2], turn(part)), 4, constant_values=-np.inf)
            y, x = 2 * row - 2 + 1 + y, 2 * column - 4 + 1 + (5 - x if mirrored else x)
            dy, dx = np.mgrid[-4:5, -4:5]
            own = (
                fine[y : y + 9, x : x + 9]
                - a * dy**2
                - b * dy
                - c * dx**2
                - d * (-dx if mirrored else dx)
                - e
            )
            score, displacements = (
                score + own.max(),
                [*displacements, [dy.flat[own.argmax()], dx.flat[own.argmax()]]],
            )
        return score, displacements

    for (level, row, column, _, _), score, displacements in zip(
        hits.locations, hits.scores, hits.displacements, strict=True
    ):
        best = max(search(level, row, column, side) for side in (0, 1))
        assert (score, displacements.tolist()) == (pytest.approx(best[0], abs=1e-4), best[1])
    examples = mixture.cut(hits, pyramid).reshape(len(hits.scores), -1) * BYTE_SCALE
    np.testing.assert_allclose(examples @ vector[:-1] + 10 * vector[-1], hits.scores, atol=0.03)


@pytest.fixture(scope="module")
def with_parts(drawn):
    return db.Detector("car", parts=4, rounds=3).fit(drawn[:2])


def test_every_vector_has_parts_with_convex_costs(with_parts, drawn):
    assert with_parts.score(drawn[0]) > 0.8
    mixture = class_models(with_parts)[0].mixture
    for name in with_parts.weights_.names:
        for star in mixture.stars(with_parts.weights_[name]):
            assert star.costs[:, [0, 2]].min() >= 0.01 - 1e-9
    bias = mixture.stars(with_parts.weights_.biases["marked"])
    assert all(
        any(part.any() for part in layer)
        for layer in zip(*((s.root, s.parts, s.costs) for s in bias), strict=True)
    )


def test_threads_and_files_change_nothing(with_parts, drawn, tmp_path):
    with_parts.save(tmp_path / "a.npz")
    clone(with_parts).set_params(n_jobs=1).fit(drawn[:2]).save(tmp_path / "b.npz")
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()
    a, b = (m.predict(drawn[0][0].read()) for m in (with_parts, db.load_model(tmp_path / "a.npz")))
    np.testing.assert_array_equal(a.boxes, b.boxes)
    np.testing.assert_array_equal(a.parts, b.parts)


def test_parts_are_reported_explained_and_drawn(with_parts, drawn):
    image = drawn[1][0].read()
    found = with_parts.predict(image, weights="marked", threshold=-3, overlap=0.9)[:6]
    assert found.parts.shape == (6, 4, 4)
    scores = [with_parts.explain(image, found, k).score for k in range(6)]
    assert scores == pytest.approx(found.scores, abs=1e-4)
    centres = found.parts[0].reshape(4, 2, 2).mean(axis=1)
    assert ((centres > found.boxes[0, :2] - 10) & (centres < found.boxes[0, 2:] + 10)).all()
    assert (draw_detections(image, found[:1]) == SKY).all(axis=2).sum() > 100
    (axes,) = plot_templates(with_parts).axes
    assert len(axes.collections) == 2 * len(axes.images) == 2 * 7 * len(with_parts.templates())


def test_a_study_and_many_classes_take_parts(make_shapes, tmp_path):
    datasets = [make_shapes(8, seed, name=name) for seed, name in enumerate("ab")]
    model = db.Detector(["ring", "bar"], parts=2, rounds=2).fit(datasets[0])
    assert model.score(datasets[1]) > 0.9
    first, resumed = (
        db.study("cross", datasets, "ring", parts=2, rounds=1, out=tmp_path) for _ in "12"
    )
    assert first.record["results"] == resumed.record["results"]
    assert next(iter(resumed.outcomes.values())).detections[0].parts.shape[1:] == (2, 4)


def test_a_network_refuses_parts(drawn):
    with pytest.raises(db.InputError, match="parts are for HOG"):
        db.Detector("car", features="dinov2", parts=8).fit(drawn)
