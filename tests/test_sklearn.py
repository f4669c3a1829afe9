"""The models and `Dataset` in scikit-learn's hands, against the same steps by hand."""

import copy

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.utils.validation import check_is_fitted

import dpmbias as db
from dpmbias.data import array_dataset
from dpmbias.data._synthetic import synthetic_datasets


@pytest.fixture(scope="module")
def scenes():
    return synthetic_datasets(train=8, test=2)[0]


@pytest.fixture(scope="module")
def search(scenes):
    detector = db.Detector("car", components=1, rounds=1, interval=2, n_jobs=1)
    folds = [([0, 2, 4, 6], [1, 3, 5, 7])]
    return GridSearchCV(detector, {"C1": [0.002]}, cv=folds, error_score="raise").fit(scenes)


@pytest.fixture(scope="module")
def rows():
    y = np.arange(45) // 15
    X = np.random.default_rng(0).normal(size=(45, 6)) + np.eye(6)[y]
    return array_dataset("rows", X, y), y


def test_a_detectors_search_scores_its_fold_and_refits_on_the_training_split(search, scenes):
    best = search.best_estimator_
    check_is_fitted(best)
    with pytest.raises(NotFittedError):
        check_is_fitted(clone(best))
    assert 0 < search.best_score_ == clone(best).fit(scenes[:8:2]).score(scenes[1:8:2])
    np.testing.assert_array_equal(best.weights_.world, clone(best).fit(scenes[:8]).weights_.world)


def test_a_classifiers_folds_are_stratified_and_reach_into_its_transformer(rows):
    dataset, y = rows
    model = db.Classifier(features=PCA(4), n_jobs=1)
    expected = [
        clone(model).fit(dataset[train]).score(dataset[test])
        for train, test in StratifiedKFold(3).split(y, y)
    ]
    assert len(set(expected)) == 3
    assert cross_val_score(model, dataset, y, cv=3).tolist() == expected
    grid = GridSearchCV(model, {"features__n_components": [1, 4]}, cv=3).fit(dataset, y)
    assert grid.best_score_ == pytest.approx(np.mean(expected))
    assert grid.best_estimator_.transformer_.n_components_ == 4


def test_a_dataset_takes_indices_and_masks(scenes):
    samples = list(scenes)
    assert list(scenes[[7, 0, -1]]) == [samples[7], samples[0], samples[9]]
    assert list(scenes[np.arange(10) % 4 == 1]) == samples[1::4]
    assert scenes[np.int64(3)] == samples[3]
    for wrong in ([10], [True, False], [0.5], "train"):
        with pytest.raises(db.InputError):
            scenes[wrong]


def test_set_params_after_fit_applies_whole_or_not_at_all(search, scenes, tmp_path, caplog):
    trained, image = search.best_estimator_, scenes[8].read()

    def scores(model):
        return model.predict(image, threshold=-2).scores.tolist()

    model = copy.deepcopy(trained)
    with pytest.raises(db.InputError, match="C1"):
        model.set_params(interval=5, C1=-1)
    assert model.get_params() == trained.get_params()
    model.set_params(interval=5, cell_size=6).save(tmp_path / "waiting.npz")
    assert scores(model) == scores(db.load_model(tmp_path / "waiting.npz")) == scores(trained)
    assert "until the next fit" in caplog.text
    assert (clone(model).interval, clone(model).cell_size) == (5, 6)
    assert scores(copy.deepcopy(trained).set_params(interval=5)) != scores(trained)


def test_a_dataset_has_a_short_html_form_in_which_text_stays_text():
    images = [np.zeros((8, 8), np.uint8)] * 300
    labels = [f"<i>{number:03d}" for number in range(300)]
    page = db.Dataset.from_arrays(images, labels=labels, name="<b>&")._repr_html_()
    assert "Dataset &lt;b&gt;&amp;" in page
    assert "&lt;i&gt;000" in page
    assert len(page) < 1000


def test_a_wrong_argument_is_explained_in_pythons_words(search, scenes, rows):
    dataset, y = rows
    detector, classifier = search.best_estimator_, db.Classifier(n_jobs=1).fit(dataset)
    accuracy = {"scoring": "accuracy", "error_score": "raise"}
    calls = {
        "use predict_many": lambda: detector.predict(scenes),
        "predict takes one image": lambda: detector.predict(["a.jpg", "b.jpg"]),
        "leave scoring=None": lambda: cross_val_score(classifier, dataset, y, **accuracy),
        "not the one path": lambda: classifier.transform("a.jpg"),
        "several datasets as one list": lambda: clone(detector).fit(scenes, scenes),
        "classes='car'": lambda: db.study("cross", {"a": scenes, "b": scenes}),
        "unknown format": lambda: db.load_dataset(".", format=["voc"]),
        "four numbers": lambda: db.metrics.iou("box", [[0, 0, 1, 1]]),
        "class": lambda: db.check(scenes, 1.5),
    }
    for message, call in calls.items():
        with pytest.raises(db.InputError, match=message) as raised:
            call()
        assert "--" not in str(raised.value)
