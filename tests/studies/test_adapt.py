import numpy as np
import pytest

from dpmbias import InputError, study
from dpmbias.adaptation import NoAdaptation, ReshapeAlignment
from dpmbias.metrics import Resampler
from dpmbias.plots import study_figures
from dpmbias.studies import compare_adaptation
from dpmbias.studies._domains import Domain
from dpmbias.studies._kinds.adaptation import corrupt_labels, sample_labels
from dpmbias.studies._kinds.adaptation_tables import Run, Transfer, summarise

Y = np.arange(30) % 3


@pytest.fixture
def files(tmp_path):
    """Three synthetic feature files of the same classes, each shifted its own way."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(3, 8))
    for name in "abc":
        X = centres[Y] + rng.normal(size=(30, 8)) + rng.normal(size=8) / 2
        np.savez(tmp_path / name, features=X.astype(np.float32), labels=Y)
    return [tmp_path / f"{name}.npz" for name in "abc"]


def features(path):
    with np.load(path) as file:
        return file["features"]


def runs(result):
    rows = result.tables["runs"].records()
    return {(row["source"], row["target"], row["method"]): row for row in rows}


def test_every_pair_and_every_rest_stand_beside_the_svm(files):
    result = compare_adaptation(files, methods=["1nn", "unbias"], n_jobs=1)
    found = runs(result)
    assert len(found) == 6 * 2 + 3 * 3
    assert [source for source, _, method in found if method == "unbias"] == [
        "b + c",
        "a + c",
        "a + b",
    ]
    source, target = features(files[2]), features(files[0])
    svm, nearest = (
        NoAdaptation(classifier=kind).fit(source, Y, X_target=target).score(target, Y)
        for kind in ("svm", "1nn")
    )
    row = found["c", "a", "1nn"]
    assert (row["accuracy"]["value"], row["svm"]) == (nearest, svm)
    assert row["gain"]["value"] == pytest.approx(nearest - svm)
    gains = [row["gain"]["value"] for key, row in found.items() if key[2] == "1nn"][:6]
    mean = result.tables["pairs"].records()[1]
    assert mean["gain"]["value"] == pytest.approx(np.mean(gains))
    assert mean["losses"] == sum(gain < 0 for gain in gains)
    assert (
        compare_adaptation(files, methods=["1nn", "unbias"], n_jobs=2).to_dict() == result.to_dict()
    )


def test_only_the_oracle_row_takes_the_best_domain(files):
    found = runs(compare_adaptation(files[:2], methods="reshape-sa", n_jobs=1))
    target = features(files[1])
    method = ReshapeAlignment().fit(features(files[0]), Y, X_target=target)
    worst, best = sorted(np.mean(each == Y) for each in method._alternatives(target))
    assert found["a", "b", "reshape-sa (oracle)"]["accuracy"]["value"] == best > worst
    assert found["a", "b", "reshape-sa"]["accuracy"]["value"] == method.score(target, Y)


def test_noise_replaces_exactly_its_share_of_the_labelled_rows():
    labels = np.array(["a", "b", "c", ""] * 20)
    clean = Domain("one", np.zeros((80, 1)), labels.copy(), [])
    noisy = corrupt_labels(clean, 0.25, np.random.default_rng(0))
    assert (noisy.labels != labels).sum() == 15
    np.testing.assert_array_equal(noisy.labelled, clean.labelled)
    np.testing.assert_array_equal(clean.labels, labels)


def test_noise_reaches_sources_and_not_targets(tmp_path):
    y = np.arange(20) % 2
    np.savez(tmp_path / "both", X=np.eye(2)[y] / 2, y=y, datasets=np.repeat(["a", "b"], 10))
    for share, accuracy in [(0, 1), (1, 0)]:
        result = compare_adaptation(tmp_path / "both.npz", methods=[], label_noise=share, n_jobs=1)
        assert [row["accuracy"]["value"] for row in runs(result).values()] == [accuracy] * 2


def test_a_method_that_refuses_one_pair_gets_no_mean(files, caplog):
    np.savez(files[1], features=features(files[1])[:3], labels=Y[:3])
    result = compare_adaptation(files[:2], methods=["reshape"], n_jobs=1)
    assert "at least 2 examples" in runs(result)["b", "a", "reshape"]["note"]
    assert runs(result)["a", "b", "reshape"]["accuracy"]["value"] is not None
    assert result.tables["pairs"].records()[1]["accuracy"]["value"] is None
    assert "reshape, b to a" in caplog.text


def test_what_is_refused(files):
    np.savez(files[2], features=features(files[2]), labels=Y % 2)
    for datasets, options, message in [
        (files[:1], {}, "two or more datasets"),
        (files[:2], {"methods": ["unbias"]}, "three or more"),
        (files[:2], {"methods": ["magic"]}, "method must be one of"),
        (files[:2], {"label_noise": 20}, "label_noise"),
        (files[:2], {"features": "timm:resnet18"}, "already hold features"),
        (files, {"pairs": [("a", "d")]}, "one of a, b, c, not 'd'"),
        (files, {"pairs": ("a", "b")}, "list of \\(source, target\\)"),
        (files, {"pairs": []}, "list of"),
        (files, {"pairs": [(["a", "b"], "b")]}, "both a source and the target"),
        (files, {"pairs": [("a", "b")], "methods": ["unbias"]}, "several sources"),
        (files, {"source_sizes": [0.5]}, "source size"),
        (files, {}, "the source c has no example of class 2, found in a"),
    ]:
        with pytest.raises(InputError, match=message):
            compare_adaptation(datasets, **options)


def test_chosen_pairs_score_as_they_do_among_all(files):
    every = runs(compare_adaptation(files, methods=[], label_noise=0.2, n_jobs=1))
    pairs = [("c", "a"), (["c", "b"], "a"), ("c", "a")]
    result = compare_adaptation(files, methods=[], label_noise=0.2, pairs=pairs, n_jobs=1)
    assert list(runs(result)) == [("c", "a", "svm"), ("b + c", "a", "svm")]
    for key, row in runs(result).items():
        assert row["accuracy"]["value"] == every[key]["accuracy"]["value"]


def test_samples_of_the_source_are_nested_and_keep_small_classes():
    labels = np.array(["a"] * 20 + ["b"] * 3 + [""] * 4)
    domain = Domain("one", np.zeros((27, 1)), labels, [])
    small, large = (sample_labels(domain, n, np.random.default_rng(0)) for n in (2, 5))
    assert sorted(small.labels[small.labelled]) == list("aabb")
    assert sorted(large.labels[large.labelled]) == list("aaaaabbb")
    assert large.labelled[small.labelled].all()


def test_source_sizes_over_seeds(files):
    options = {"methods": ["1nn"], "pairs": [("a", "b")], "source_sizes": [10, 2], "n_jobs": 1}

    def nearest(**seeds):
        rows = compare_adaptation(files, **options, **seeds).tables["source_size"].records()
        return {row["per class"]: row["accuracy"] for row in rows if row["method"] == "1nn"}

    together, alone = nearest(seeds=2), [nearest(seed=seed) for seed in (0, 1)]
    assert list(together) == [2, 10, "all"]
    assert together[10] == together["all"]
    first, second = (each[2] for each in alone)
    assert first["value"] != second["value"]
    assert together[2]["value"] == pytest.approx((first["value"] + second["value"]) / 2)
    assert together[2]["high"] - together[2]["low"] > first["high"] - first["low"]


def test_a_finding_names_the_pairs_that_go_against_its_mean():
    made = [
        Run(Transfer((source,), "t"), method, np.arange(100) < right, "")
        for source, its in {"a": 90, "b": 45}.items()
        for method, right in (("svm", 50), ("sa", its))
    ]
    _, (finding,) = summarise(made, {"t": Resampler(100)})
    assert "Better: sa (+0.175; but loses on b to t)." in finding


def test_study_takes_arrays_and_draws_what_its_tables_say(files):
    arrays = {name: (features(path), Y) for name, path in zip(("a$", "b"), files, strict=False)}
    result = study("adapt", arrays, methods=["1nn"], source_sizes=[3], n_jobs=1)
    figures = {name: draw() for name, draw in study_figures(result).items()}
    assert list(figures) == ["gains", "pairs", "source_size"]
    mean = result.tables["pairs"].records()[1]["gain"]["value"]
    assert figures["gains"].axes[0].lines[0].get_xdata() == pytest.approx([100 * mean])
    assert figures["pairs"].axes[0].collections[0].get_array().mean() == pytest.approx(100 * mean)
    assert figures["pairs"].axes[0].get_yticklabels()[0].get_text().startswith(r"a\$ → b")
    svm = [row["svm"] for row in result.tables["source_size"].records()[::2]]
    assert figures["source_size"].axes[0].lines[0].get_ydata() == pytest.approx(100 * np.array(svm))
