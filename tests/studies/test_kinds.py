"""Each study against the same models trained and scored one by one through the public API."""

import numpy as np
import pytest
from scipy.spatial import distance
from sklearn.decomposition import PCA

from dpmbias import Classifier, Dataset, Detector, InputError, study
from dpmbias.features import mirror_hog
from dpmbias.metrics._bootstrap import Estimate
from dpmbias.studies._engine.detection_task import template_cosine
from dpmbias.studies._kinds.grids import cases_table, compare, finding, with_means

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
    budget = len(models["unbias"]["search"])
    assert [len(model["search"]) for model in models.values()] == [budget, budget, 0, budget]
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
    columns = ["w[a]", "w[b]", "w[c]", "w_vw", "pooled", "pooled-C1", "weighted", "single"]
    assert list(result.tables["ap"].columns[2:]) == columns
    for dataset in result.record["datasets"]:
        assert (dataset["rule"], dataset["train"]["images"]) == ("seeded", 80)
    outcomes = [(t, o) for t, o in result.outcomes.items() if t.class_name == "cat"]
    for trial, outcome in outcomes:
        alone = outcome.model.score(outcome.dataset, weights=trial.weights, classes="cat")
        single = "single" if len(trial.sources) == 1 else trial.method.replace("unbias", "w_vw")
        column = single if trial.weights == "world" else f"w[{trial.weights}]"
        assert row(result, "ap", "cat", trial.test)[column] == pytest.approx(alone)


def test_the_weighted_baseline_is_the_svm_with_the_targets_rows_repeated():
    def drawn(rows, seed):
        y = np.arange(rows) % 2
        return np.random.default_rng(seed).normal(size=(rows, 5)) + y[:, None], y

    result = study("seen", {"small": drawn(30, 0), "large": drawn(120, 1)}, 1, n_jobs=1)
    by_case = {(t.method, t.test): o for t, o in result.outcomes.items() if len(t.sources) > 1}
    pooled, weighted = by_case["pooled", "small"], by_case["weighted", "small"]
    assert weighted.model.dataset_weights == {"small": 4}
    assert by_case["weighted", "large"].model is pooled.model
    small, large = weighted.training
    repeated = Dataset([*small] * 4, name="small")
    alone = Classifier("1", method="pooled", C1=pooled.model.C1, C2=0).fit([repeated, large])
    ours, theirs = weighted.model.weights_.world, alone.weights_.world
    assert np.linalg.norm(ours - theirs) < 0.05 * np.linalg.norm(theirs)
    assert np.linalg.norm(pooled.model.weights_.world - theirs) > 0.1 * np.linalg.norm(theirs)


def test_a_bias_is_judged_against_chance(feature_files):
    result = study("name", feature_files(), "car", tune=False, n_jobs=1)
    aps = result.tables["bias"].records()
    lead = np.mean([case[f"bias[{case['dataset']}]"] - case["chance"] for case in aps])
    assert f"{100 * lead:.1f} points of AP above chance" in result.findings[0]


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
    assert result.tables["pools"].rows == [["car", 3, 6, 18]]
    hog, colour = result.retrieval.classifications.values()
    assert hog.accuracy.low > 0.7
    only_hog = ((hog.predicted == hog.ids) & (colour.predicted != colour.ids)).sum()
    listed = [r for r in result.tables["misnamed"].records() if r["misnamed by"] == "colour"]
    assert len(listed) == only_hog > 0
    assert all(entry["as"] != entry["dataset"] for entry in listed)


def test_name_on_features_alone(feature_files):
    result, seen = (study(kind, feature_files(), n_jobs=1) for kind in ("name", "seen"))
    tuned = next(o.model for trial, o in seen.outcomes.items() if trial.method == "unbias")
    assert tuned.C1 != Classifier().C1
    np.testing.assert_array_equal(
        result.retrieval.pools["car"].model.weights_["a"], tuned.weights_["a"]
    )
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
        "A is 2.0 points of AP below B (95% interval -2.9 to -1.1 points)."
    )
    assert "includes zero" in compare("A", "B", Estimate(0.02, np.linspace(-0.01, 0.05, 41)))


def test_a_finding_counts_the_cases_and_names_those_against_its_mean():
    values = {("car", "a"): 0.2, ("car", "b"): -0.0003, ("car", "c"): np.nan}
    values |= {("dog", "a"): 0.0, ("dog", "b"): -0.05, ("dog", "c"): 0.02}
    spread = np.linspace(-0.03, 0.03, 1000)
    gains = with_means({key: {"gain": Estimate(v, v + spread)} for key, v in values.items()})
    assert finding("A", "B", gains, "gain").endswith(
        "It is higher in 2 of 5 cases, and equal in 1. "
        "It is lower for dog on b by 5.0 points, for car on b by 0.03 points."
    )
    assert cases_table(gains, ["gain"]).rows == [["gain", 2, 1, 2, 1, 1, "3 of 7"]]


def test_templates_are_compared_stretched_and_facing_either_way():
    one, other = np.random.default_rng(0).normal(size=(2, 6, 4, 32))
    assert template_cosine(one, 3 * mirror_hog(one).repeat(2, axis=0)) == pytest.approx(1)
    small, fine = other[:4, :3], one.repeat(2, 0).repeat(3, 1).ravel()
    sides = [each.repeat(3, 0).repeat(4, 1).ravel() for each in (small, mirror_hog(small))]
    expected = max(1 - distance.cosine(fine, side) for side in sides)
    assert template_cosine(one, small) == pytest.approx(expected)


def test_tommasis_protocol_chooses_from_their_grid_and_says_when_on_its_edge(feature_files):
    result = study("unseen", feature_files("ab", rows=18), "car", tuning="sources", n_jobs=1)
    assert result.record["tuning"] == {"for": "sources", "candidates": 72, "most_candidates": 72}
    models = [model for model in result.record["models"] if model["method"] == "unbias"]
    for model in models:
        top = max(model["search"], key=lambda tried: tried["ap"])
        assert [model[key] for key in ("C1", "C2", "lam")] == list(top.values())[:3]
        assert model["C1"] in (1e2, 1e3, 1e4)
    said = any("edge of the published grid" in text for text in result.findings)
    assert said == any(model["edges"] for model in result.record["models"])


def test_features_in_memory_give_what_their_files_give(feature_files):
    paths = feature_files()
    arrays = {path.stem: tuple(np.load(path).values()) for path in paths}
    result = study("unseen", arrays, tune=False, n_jobs=1)
    assert result.to_dict() == study("unseen", paths, tune=False, n_jobs=1).to_dict()
    worlds = [
        o.model.weights_.world[0, :-1]
        for trial, o in result.outcomes.items()
        if trial[::2] in [("car", "unbias", name) for name in "abc"]
    ]
    alike = result.tables["likeness"].records()[0]["w_vw"]
    assert alike == pytest.approx(1 - distance.pdist(worlds, "cosine").mean(), abs=1e-6)
    X, y = arrays["a"]
    mixed = {"<b>": (X, (y == "car").astype(int)), "c": (X[:, ::-1].tolist(), [0, 1] * 30)}
    page = study("cross", mixed, 1, n_jobs=1)._repr_html_()
    assert "on &lt;b&gt;" in page
    assert "<li>On its own dataset" in page


def test_a_users_transformer_is_fitted_on_the_sources_alone(feature_files, tmp_path):
    paths = feature_files()
    for _ in range(2):
        result = study("unseen", paths, "car", features=PCA(3), tune=False, out=tmp_path, n_jobs=1)
    alone = Classifier("car", features=PCA(3)).fit(paths[:2])
    assert row(result, "ap", "car", "c")["w_vw"] == pytest.approx(alone.score(paths[2]))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ((np.ones((4, 2)), [0, 1]), "b: .* 4 rows"),
        ((np.ones(4), [0, 1] * 2), "not a matrix"),
        ((np.full((2, 2), np.nan), [0, 1]), "not finite"),
        ((np.ones((2, 2)), [0.5, 1]), "text or whole numbers"),
        ((np.ones((2, 2)), ["a", None]), "none missing"),
        (np.ones((4, 2)), r"b: expected \(X, y\)"),
    ],
)
def test_bad_arrays_are_refused_by_name(given, message):
    with pytest.raises(InputError, match=message):
        study("cross", {"a": (np.eye(2), [0, 1]), "b": given})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "both"}, "kind must be one of"),
        ({"classes": None}, "name the class"),
        ({"classes": "cra"}, "Near matches: car"),
        ({"classes": ["car", "Car,auto"]}, "given twice"),
        ({"method": "pooled"}, "takes no method"),
        ({"lam": 0}, "lam must be above 0"),
        ({"seeds": 0}, "seeds must be"),
        ({"max_images": 0.5}, "max_images must be"),
        ({"tune": "sources"}, "tuning= chooses"),
        ({"tuning": "sources", "tune": False}, "not both"),
        ({"tuning": "sources", "kind": "cross"}, "no choice of tuning"),
        ({"kind": "adapt", "max_images": 9}, "no choice of max_images"),
        ({"kind": "adapt", "C1": 1}, "a setting must be one of"),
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
