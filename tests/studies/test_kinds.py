"""Each study against the same models trained and scored one by one through the public API."""

import numpy as np
import pytest

from dpmbias import Classifier, Dataset, Detector, InputError, study
from dpmbias.metrics._bootstrap import Estimate
from dpmbias.studies._kinds.grids import compare

SIFT = "sift:step=12,sizes=16,words=8,levels=2"


def row(result, table, *key):
    return next(r for r in result.tables[table].records() if tuple(r.values())[:2] == key)


def test_unseen_detection_equals_training_one_by_one(scenes):
    result = study("unseen", scenes, "car", tune=False, rounds=1, C1=0.002, C2=0.004, n_jobs=2)
    found = row(result, "ap", "car", "marked")
    methods = {
        "w_vw": {"C1": 0.002, "C2": 0.004},
        "pooled": {"method": "pooled", "C1": 0.002, "C2": 0.004},
        "pooled-C1": {"method": "pooled", "C1": 0.002, "C2": 0},
        "multitask": {"C1": 0, "C2": 0.006},
    }
    outcomes = [o for trial, o in result.outcomes.items() if trial.test == "marked"]
    for outcome, (column, settings) in zip(outcomes, methods.items(), strict=True):
        alone = Detector("car", rounds=1, n_jobs=1, **settings).fit([scenes[0], scenes[2]])
        np.testing.assert_array_equal(alone.weights_.world, outcome.model.weights_.world)
        assert found[column] == pytest.approx(alone.score(scenes[1]))
    gain = row(result, "gain", "car", "marked")["over multitask"]
    assert gain["value"] == pytest.approx(found["w_vw"] - found["multitask"])


def test_tuned_models_are_the_best_of_equal_searches(feature_files):
    paths = feature_files()
    result = study("unseen", paths, n_jobs=1)
    models = {m["method"]: m for m in result.record["models"] if m["trained_on"] == ("a", "b")}
    assert [len(model["search"]) for model in models.values()] == [11, 11, 0, 11]
    for model in (models["unbias"], models["pooled"], models["multitask"]):
        top = max(tried["ap"] for tried in model["search"])
        assert (model["C1"], model["C2"], top) in [
            (t["C1"], t["C2"], t["ap"]) for t in model["search"]
        ]
    assert (models["pooled-C1"]["C1"], models["pooled-C1"]["C2"]) == (models["unbias"]["C1"], 0)
    settings = {name: models["unbias"][name] for name in ("C1", "C2", "lam")}
    for alone in Classifier(**settings).fit(paths[:2]).evaluate(paths[2]):
        assert row(result, "ap", alone.class_name, "c")["w_vw"] == pytest.approx(alone.ap)
        accuracy = row(result, "accuracy", "(all)", "c")["w_vw"]
        assert accuracy["value"] == pytest.approx(alone.accuracy)
    cells = [o.ap.value for trial, o in result.outcomes.items() if trial.method == "pooled"]
    assert row(result, "ap", "(mean)", "(mean)")["pooled"] == pytest.approx(np.mean(cells))


def relabelled(dataset):
    """The same images, with other shapes of box, and the class where it wasn't."""
    boxes = [[] if index % 2 else [[10, 10, 50, 130]] for index in range(len(dataset))]
    images, splits = [s.read() for s in dataset], {"train": range(8), "test": range(8, 16)}
    return Dataset.from_arrays(images, boxes, "car", name=dataset.name, splits=splits)


@pytest.mark.parametrize(
    "options", [{"task": "detect", "rounds": 1}, {"task": "classify", "features": SIFT}]
)
def test_the_held_out_labels_never_touch_the_weights(scenes, options):
    before = study("unseen", scenes, "car", n_jobs=1, **options)
    after = study("unseen", [*scenes[:2], relabelled(scenes[2])], "car", n_jobs=1, **options)
    for trial, outcome in before.outcomes.items():
        same = np.array_equal(
            outcome.model.weights_.world, after.outcomes[trial].model.weights_.world
        )
        assert same == (trial.test == "fenced"), trial


def test_the_vocabulary_comes_from_the_sources_alone(scenes):
    result = study("unseen", scenes, "car", task="classify", features=SIFT, tune=False, n_jobs=1)
    model = next(o.model for trial, o in result.outcomes.items() if trial.test == "fenced")
    alone = Classifier("car", features=SIFT, cache=False).fit(scenes[:2])
    np.testing.assert_array_equal(model.encoder_.vocabulary, alone.encoder_.vocabulary)


def test_seen_scores_every_weight_vector_on_every_test_split(feature_files):
    result = study("seen", feature_files(rows=120), n_jobs=1)
    columns = ["w[a]", "w[b]", "w[c]", "w_vw", "pooled", "pooled-C1", "single"]
    assert list(result.tables["ap"].columns[2:]) == columns
    for dataset in result.record["datasets"]:
        assert (dataset["rule"], dataset["train"]["images"]) == ("seeded", 80)
    outcomes = [(t, o) for t, o in result.outcomes.items() if t.class_name == "cat"]
    for trial, outcome in outcomes:
        alone = outcome.model.score(outcome.dataset, weights=trial.weights, classes="cat")
        single = "single" if len(trial.sources) == 1 else trial.method.replace("unbias", "w_vw")
        column = single if trial.weights == "world" else f"w[{trial.weights}]"
        assert row(result, "ap", "cat", trial.test)[column] == pytest.approx(alone)


def test_cross_gives_the_percent_drop(scenes):
    result = study("cross", scenes, "car", rounds=1, n_jobs=1, metric="11-point")
    alone = Detector("car", method="pooled", rounds=1, n_jobs=1).fit(scenes[0])
    own, *others = (alone.score(dataset, metric="11-point") for dataset in scenes)
    assert list(row(result, "ap", "car", "tilted").values())[2:] == pytest.approx([own, *others])
    drop = row(result, "drop", "car", "tilted")["percent drop"]
    assert drop["value"] == pytest.approx(100 * (own - np.mean(others)) / own)
    assert 0 < drop["low"] < drop["value"] < drop["high"]


def test_name_finds_the_planted_biases(scenes):
    result = study("name", scenes, "car", rounds=1, n_jobs=1)
    table = np.array([cells[2:5] for cells in result.tables["bias"].rows])
    assert table.argmax(axis=1).tolist() == [0, 1, 2]
    sources = [picture.source for picture in result.retrieval.pools["car"].pictures]
    assert [sources.count(dataset.name) for dataset in scenes] == [6, 6, 6]
    hog, colour = result.retrieval.namings.values()
    assert hog.accuracy.low > 0.7
    only_hog = ((hog.predicted == hog.ids) & (colour.predicted != colour.ids)).sum()
    listed = [r for r in result.tables["misnamed"].records() if r["misnamed by"] == "colour"]
    assert len(listed) == only_hog > 0
    assert all(entry["as"] != entry["dataset"] for entry in listed)


def test_name_on_features_alone(feature_files):
    result = study("name", feature_files(), n_jobs=1)
    assert row(result, "own-bias", "(mean)", "(mean)")["difference"]["low"] > 0.2
    assert result.tables["classifier"].records()[0]["accuracy"]["low"] > 0.8


def test_a_dataset_without_the_class_or_without_negatives_is_named_and_left_out(
    tmp_path, feature_files
):
    paths, X = feature_files("ab"), np.random.default_rng(9).normal(size=(20, 20))
    np.savez(tmp_path / "cars.npz", features=X, labels=["car"] * 20)
    result = study("unseen", [*paths, tmp_path / "cars.npz"], ["car", "dog"], tune=False)
    assert not any("cars" in (t.test, *t.sources) for t in result.outcomes if t.class_name == "dog")
    assert row(result, "ap", "car", "cars")["w_vw"] is None
    defined = [row(result, "ap", "car", name)["w_vw"] for name in "ab"]
    assert row(result, "ap", "car", "(mean)")["w_vw"] == pytest.approx(np.mean(defined))
    text = " ".join(result.findings)
    assert "No test image of cars holds dog" in text
    assert "AP of car on cars is undefined" in text


def test_a_sentence_says_when_its_interval_includes_zero():
    assert compare("A", "B", Estimate(-0.02, np.linspace(-0.03, -0.01, 41))) == (
        "A is 2.0 points of AP below B (95% interval -2.9 to -1.1)."
    )
    assert "includes zero" in compare("A", "B", Estimate(0.02, np.linspace(-0.01, 0.05, 41)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "both"}, "kind must be one of"),
        ({"classes": None}, "name the class"),
        ({"classes": "cra"}, "Near matches: car"),
        ({"classes": ["car", "Car,auto"]}, "given twice"),
        ({"method": "pooled"}, "takes no method"),
        ({"C1": 0}, "C1 must be above 0"),
        ({"C2": 0}, "C2 must be above 0"),
        ({"feature": "sift"}, "a setting must be one of"),
        ({"compare": "hog"}, "only the study 'name'"),
        ({"out": __file__}, "is not a folder"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(scenes, options, message):
    with pytest.raises(InputError, match=message):
        study(**{"kind": "unseen", "datasets": scenes, "classes": "car", **options})


def test_one_dataset_is_refused(scenes):
    with pytest.raises(InputError, match="two datasets or more"):
        study("seen", scenes[:1], "car")
