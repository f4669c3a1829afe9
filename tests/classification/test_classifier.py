import math
import pickle

import numpy as np
import pytest
from sklearn.svm import LinearSVC

from dpmbias import Classifier, Dataset, InputError, load_dataset
from dpmbias.classification._encoders import encode_datasets, fit_encoder
from dpmbias.classification._encoders.sift import _plan_draws
from dpmbias.data._classes import parse_classes


def relabelled(dataset, labels, **options):
    return Dataset.from_arrays([sample.read() for sample in dataset], labels=labels, **options)


def test_it_learns_every_class_and_generalises(model, stripes):
    test = stripes("unseen", 3)
    assert model.classes_ == ["across", "down", "slanted"]
    assert model.weights_.world.shape == model.weights_.biases["noisy"].shape == (3, 21 * 16 + 1)
    found = model.predict(test[1].read())
    assert found.classes[0] == "down"
    assert found.scores[0] > 0 > found.scores[1] >= found.scores[2]
    results = model.evaluate(test, weights=["world", "clean"])
    assert [(r.weights, r.class_name) for r in results] == [
        (weights, name) for weights in ("world", "clean") for name in model.classes_
    ]
    assert {(r.ap, r.accuracy, r.positives, r.images) for r in results} == {(1, 1, 4, 12)}


def test_weights_match_liblinear_on_stacked_rows(small, sources):
    C1, C2, lam = 0.5, 2.0, 0.25
    model = small("down", C1=C1, C2=C2, lam=lam).fit(sources)
    X = np.c_[encode_datasets(model.encoder_, sources).X, np.ones(24)]
    first = np.arange(24)[:, None] < 12
    rows = np.block([[X, 0 * X, 0 * X], [X, X * first / lam**0.5, X * ~first / lam**0.5]])
    y = [sample.has("down") for dataset in sources for sample in dataset] * 2
    oracle = LinearSVC(loss="hinge", fit_intercept=False, tol=1e-6, max_iter=10**5, random_state=0)
    world, clean, _ = oracle.fit(rows, y, np.repeat([C1, C2], 24)).coef_.reshape(3, -1)
    for ours, theirs in [("world", world), ("clean", world + clean / lam**0.5)]:
        assert np.linalg.norm(model.weights_[ours][0] - theirs) < 0.05 * np.linalg.norm(theirs)
    score = model.predict(sources[0][0].read(), weights="clean").scores[0]
    assert score == pytest.approx(X[0] @ model.weights_["clean"][0], abs=1e-5)


def test_pooled_is_one_svm_with_the_sum_of_the_costs(small, sources):
    pooled = small("down", method="pooled", C1=0.25, C2=0.5).fit(sources).weights_
    plain = small("down", C1=0.75, C2=0).fit(sources).weights_
    np.testing.assert_array_equal(pooled.world, plain.world)
    assert not any(bias.any() for bias in pooled.biases.values())


def test_threads_and_the_cache_change_nothing(small, sources, model):
    again = small(n_jobs=3, cache=False).fit(sources)
    np.testing.assert_array_equal(again.weights_["noisy"], model.weights_["noisy"])


def test_the_test_split_never_reaches_the_vocabulary_or_the_weights(small, stripes):
    def trained(test_seed):
        samples = [*stripes("a", 1), *stripes("b", test_seed)]
        dataset = Dataset(samples, splits={"train": range(12), "test": range(12, 24)})
        return small(cache=False).fit(dataset).weights_.world

    np.testing.assert_array_equal(trained(2), trained(3))


def test_the_vocabulary_samples_datasets_evenly_up_to_a_cap(stripes):
    few, many = stripes("few", 1, count=3), Dataset(list(stripes("many", 2)) * 100)
    draws = _plan_draws([few, many], 4096, 0, 1)
    from_few = sum(draw.patches for draw in draws if draw.sample.name.startswith("few"))
    assert from_few == pytest.approx(50_000, rel=0.01)
    assert sum(draw.patches for draw in draws) == pytest.approx(100_000, rel=0.01)
    assert len(draws) == 203


def test_the_vocabulary_ignores_the_order_of_datasets_but_not_the_seed(sources):
    def key(datasets, seed):
        return fit_encoder("sift:words=8,step=8", datasets, seed=seed, cache=False).key

    assert key(sources, 0) == key(sources[::-1], 0) != key(sources, 1)


def test_labels_from_boxes():
    box = [0, 0, 4, 4]
    dataset = Dataset.from_arrays(
        np.zeros((5, 8, 8, 3), np.uint8),
        [[box], [box], [box, box], [box], []],
        [["Car"], ["car"], ["car", "car"], ["dog"], []],
        ignore=[[False], [True], [True, False], [False], []],
    )
    labels = dataset.presence(parse_classes(["car", "dog", "cow"]))
    assert labels.T.tolist() == [[1, 0, 1, -1, -1], [-1, -1, -1, 1, -1], [0] * 5]
    dataset.background = True
    assert dataset.presence(parse_classes("cow")).ravel().tolist() == [-1] * 5


def test_undefined_ap_is_left_out_of_the_mean(model, stripes):
    test = stripes("unseen", 3)
    no_slanted = test.select(lambda sample: not sample.has("slanted"))
    assert [math.isnan(r.ap) for r in model.evaluate(no_slanted)] == [False, False, True]
    assert model.score(no_slanted) == 1
    only_down = test.select(lambda sample: sample.has("down"))
    assert math.isnan(model.score(only_down))
    assert model.evaluate(only_down)[0].accuracy == 1


def test_accuracy_counts_mistakes_and_needs_single_labels(model, stripes):
    test = stripes("unseen", 3, count=4)
    one_wrong = relabelled(test, ["across", "down", "slanted", "down"])
    assert model.evaluate(one_wrong)[0].accuracy == 0.75
    two_at_once = relabelled(test, ["across", "down", "slanted", ["down", "across"]])
    assert model.evaluate(two_at_once)[0].accuracy is None


def test_a_dataset_may_have_its_own_words(model, stripes, caplog):
    test = relabelled(stripes("unseen", 3, count=3), ["across", "vertical", "slanted"])
    assert math.isnan(model.evaluate(test)[1].ap)
    assert "never labels down" in caplog.text
    assert [r.ap for r in model.evaluate(test, classes="down,vertical")] == [1]
    with pytest.raises(InputError, match="no class 'vertical'"):
        model.evaluate(test, classes="vertical")


def test_evaluating_on_training_images_warns(model, sources, stripes, caplog):
    model.score(stripes("unseen", 3))
    assert "trained on" not in caplog.text
    model.score(sources[0])
    assert "trained on 12 of these 12" in caplog.text


def test_an_unreadable_image_is_skipped_and_reported(small, folders, caplog):
    dataset = load_dataset(folders("stripes", 1))
    dataset[0].path.write_bytes(b"not an image")
    model = small().fit(dataset)
    assert caplog.text.count("skipped") == 1
    assert model.evaluate(dataset)[0].images == 11
    with pytest.raises(InputError, match=r"00\.png"):
        model.predict(dataset[0].path)


def test_an_image_smaller_than_a_patch_scores_the_intercept(model):
    found = model.predict(np.zeros((1, 1), np.uint8))
    np.testing.assert_allclose(found.scores, np.sort(model.weights_.world[:, -1])[::-1])


def test_a_fitted_model_pickles(model, sources):
    image = sources[0][0].read()
    copy = pickle.loads(pickle.dumps(model)).set_params(cache=False)
    np.testing.assert_array_equal(copy.predict(image).scores, model.predict(image).scores)


@pytest.mark.parametrize(
    ("classes", "settings", "message"),
    [
        ("dwon", {}, "Near matches: down"),
        ([], {}, "no class"),
        (["down", "across,Down"], {}, "two classes"),
        ("down,across,slanted", {}, "no negatives"),
        (None, {"C1": 0, "C2": 0}, "both be 0"),
        (None, {"method": "other"}, "method"),
        (None, {"features": "surf"}, "features must be"),
        (None, {"features": "sift:stride=2"}, "SIFT setting"),
        (None, {"features": "sift:step=two"}, "can't read"),
        (None, {"features": "sift:step=1,max_side=2000"}, "patches an image"),
        (None, {"features": "sift:sizes=100"}, "0 patches"),
    ],
)
def test_bad_settings_are_refused(small, sources, classes, settings, message):
    with pytest.raises(InputError, match=message):
        small(classes, **settings).fit(sources)


def test_it_needs_training_and_known_weights(model, sources):
    with pytest.raises(InputError, match="not trained"):
        Classifier("car").predict(sources[0][0].read())
    with pytest.raises(InputError, match="world, clean, noisy"):
        model.evaluate(sources[0], weights="other")
