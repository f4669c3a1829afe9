import csv
import json

import numpy as np
import pytest
from PIL import Image

SIFT = "sift:step=8,sizes=16,words=8,max_side=48"
Y = np.arange(24) % 2 * 2 - 1


@pytest.fixture(autouse=True)
def _feature_files(tmp_path, monkeypatch):
    """Synthetic features of the classes -1 and 1."""
    monkeypatch.chdir(tmp_path)
    X = Y[:, None] + np.random.default_rng(0).normal(size=(3, 24, 6)) / 2
    for name, rows in zip(("home", "shop", "web"), X, strict=True):
        np.savez(name, features=rows, labels=Y)
    np.save("bare.npy", X[2])


def adapt(cli, *arguments):
    return json.loads(cli("adapt", *arguments, "--json").stdout)


def test_predictions_are_written_for_an_unlabelled_target(cli):
    result = cli("adapt", "home.npz", "bare.npy", "--method", "dam", "-o", "out/labels.csv")
    with open("out/labels.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["image"], int(row["class"])) for row in rows] == [
        (f"row {row}", label) for row, label in enumerate(Y)
    ]
    assert "no labels to score" in result.stdout


@pytest.mark.parametrize("method", ["self-labelling", "unbias"])
def test_target_labels_change_the_score_and_nothing_else(cli, method):
    np.savez("flipped", features=np.load("bare.npy"), labels=-Y)
    right, wrong, bare = (
        adapt(cli, "home.npz", "shop.npz", target, "--method", method)
        for target in ("web.npz", "flipped.npz", "bare.npy")
    )
    assert right["predictions"] == wrong["predictions"] == bare["predictions"]
    for key in ("accuracy", "baseline_accuracy"):
        assert [result[key] for result in (right, wrong, bare)] == [1, 0, None]


def test_labelled_target_images_teach_the_machine_and_are_not_scored(cli):
    X = np.load("bare.npy")
    np.savez("flipped", features=X, labels=-Y)
    # Enough of them to outweigh the source, whose scores say the opposite.
    np.savez("few", features=np.tile(X[:20], (5, 1)), labels=np.tile(-Y[:20], 5))
    arguments = ("home.npz", "flipped.npz", "--method", "dam", "--C", 1)
    assert adapt(cli, *arguments)["accuracy"] == 0
    result = cli("adapt", *arguments, "--labelled", "few.npz")
    assert "20 images are also in few, so are not scored" in result.stderr
    assert "accuracy 1.000" in result.stdout
    refused = cli("adapt", *arguments[:3], "sa", "--labelled", "few.npz", code=2)
    assert "only dam" in refused.stderr


def test_a_published_figure_from_the_command_line(cli, data):
    source, target = (data / f"office_caltech_surf/{n}_SURF_L10.mat" for n in ("dslr", "webcam"))
    result = cli("adapt", source, target, "--method", "gfk-1nn", "--components", 10, "-o", "p.csv")
    assert "gfk-1nn, n_components=10: accuracy 0.756" in result.stdout
    assert "linear SVM with no adaptation" in result.stdout


def test_folders_of_images(cli, tmp_path):
    rng = np.random.default_rng(0)
    stripes = np.tile(np.arange(48) // 4 % 2 * 150, (48, 1))
    for folder, pattern in {
        "a/Upright": stripes,
        "a/flat": stripes.T,
        "b/upright": stripes,
    }.items():
        (tmp_path / folder).mkdir(parents=True)
        for index in range(4):
            pixels = pattern + rng.integers(60, size=(48, 48))
            Image.fromarray(pixels.astype(np.uint8)).save(f"{folder}/{index}.png")
    for target, accuracy in [("b", 1), ("b/upright", None)]:
        result = adapt(cli, "a", target, "--method", "svm", "--features", SIFT, "-j", 1)
        assert result["accuracy"] == accuracy
        assert [row["class"] for row in result["predictions"]] == ["Upright"] * 4
        assert result["predictions"][3]["image"].endswith("3.png")
    assert (
        "only images"
        in cli("adapt", "a", "web.npz", "--method", "svm", "--unlabelled", code=2).stderr
    )


def test_one_class_stands_against_the_rest(cli):
    result = adapt(cli, "home.npz", "web.npz", "--method", "1nn", "--class", "1")
    assert [row["class"] for row in result["predictions"][:2]] == ["not 1", "1"]
    assert result["accuracy"] == 1


def test_a_class_missing_from_the_source_is_an_error_unless_labels_are_ignored(cli):
    np.savez("more", features=np.load("bare.npy"), labels=np.append(Y[1:], 7))
    arguments = ("home.npz", "more.npz", "--method", "svm")
    message = cli("adapt", *arguments, code=2).stderr
    assert "the source home has no example of class 7, found in more" in message
    assert adapt(cli, *arguments, "--unlabelled")["accuracy"] is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bare.npy web.npz --method svm", "bare: has no labels"),
        ("home.npz nan.npy --method svm", "not finite"),
        ("home.npz narrow.npy --method svm", "narrow has 5 features, but home has 6"),
        ("home.npz absent.npz --method svm", "absent.npz"),
        ("home.npz web.npz --method unbias", "two or more source datasets"),
        ("home.npz web.npz --method dam --components 3", "no setting n_components"),
        ("home.npz two.npy --method sa --components 3", "too few samples"),
        ("home.npz web.npz --method svm -o web.npz", "must end in .csv"),
        ("home.npz t=boxes.csv@test --method svm -o boxes.csv", "is also an input"),
    ],
)
def test_bad_input_exits_2(cli, tmp_path, arguments, message):
    X = np.load("bare.npy")
    for name, rows in {"nan": X * np.nan, "narrow": X[:, :5], "two": X[:2]}.items():
        np.save(name, rows)
    (tmp_path / "boxes.csv").touch()
    assert message in cli("adapt", *arguments.split(), code=2).stderr


def test_the_study_prints_means_and_writes_every_run(cli, tmp_path):
    options = ("--method", "sa-1nn", "--label-noise", 0.1, "-o", "out", "-j", 1)
    result = cli("study", "adapt", "home.npz", "online=web.npz", *options)
    assert "over 2 ordered pairs" in result.stdout
    saved = json.loads((tmp_path / "out/results.json").read_text())
    assert saved["settings"]["label_noise"] == 0.1
    assert [(row["source"], row["method"]) for row in saved["tables"]["runs"]["rows"]] == [
        (source, method) for source in ("home", "online") for method in ("svm", "sa-1nn")
    ]
    assert (tmp_path / "out/gains.png").exists()


def test_the_study_of_chosen_pairs_and_sizes(cli):
    options = ("--pair", "home+shop", "web", "--source-size", 3, "--method", "svm", "--json")
    saved = json.loads(cli("study", "adapt", "home.npz", "shop.npz", "web.npz", *options).stdout)
    assert [(row["source"], row["per class"]) for row in saved["tables"]["runs"]["rows"]] == [
        ("home + shop", "all"),
        ("home + shop", 3),
    ]
