"""Synthetic files in the layouts of Khosla et al.'s archive and of VLCS. We have neither."""

import json
from contextlib import suppress

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import sparse
from scipy.io import savemat
from sklearn.metrics import average_precision_score

from dpmbias import Classifier, InputError, study
from dpmbias.cli._commands.study import command
from dpmbias.data import feature_datasets, is_feature_file, read_feature_file

CLASSES = ["bird", "car"]


def cells(values):
    array = np.empty(len(values), object)
    for index, value in enumerate(values):
        array[index] = value
    return array


def archive(seed=0, *, matrix=np.asarray, absent=-1):
    """An image may hold both classes or neither, and a class's own column gives it away."""
    random, arrays = np.random.default_rng(seed), {"classes": cells(CLASSES)}
    for split, rows in (("train", 40), ("test", 30)):
        present = random.random((rows, 2)) < 0.4
        X = np.c_[present + 0.4 * random.normal(size=(rows, 2)), random.normal(size=(rows, 3))]
        arrays[f"{split}_features"] = matrix(X.clip(0))
        labels = np.where(present, 1.0, absent)
        arrays[f"{split}_labels"] = cells([column[:, None] for column in labels.T])
    return arrays


def save(path, arrays):
    savemat(path, arrays, do_compression=True)
    return path


@pytest.mark.parametrize(("matrix", "absent"), [(np.asarray, -1), (sparse.csc_matrix, 0)])
def test_the_archive_keeps_its_splits_and_every_class_of_an_image(tmp_path, matrix, absent):
    path = save(tmp_path / "SUN09.mat", archive(matrix=matrix, absent=absent))
    (dataset,), plain = feature_datasets(path), archive()
    for split, part in (("train", dataset.for_training()), ("test", dataset.for_testing())):
        vectors = [sample.vector for sample in part]
        np.testing.assert_allclose(vectors, plain[f"{split}_features"], rtol=1e-6)
        np.testing.assert_array_equal(part.presence(CLASSES), np.hstack(plain[f"{split}_labels"]))


def test_a_zero_among_signs_is_neither_present_nor_absent(tmp_path):
    arrays = archive()
    arrays["train_labels"][1][:3, 0] = 0, 1, -1
    (dataset,) = feature_datasets(save(tmp_path / "a.mat", arrays))
    assert dataset.presence(["car"])[:3, 0].tolist() == [0, 1, -1]


def test_a_study_of_the_archive_scores_its_test_split(tmp_path):
    paths = [save(tmp_path / f"{name}.mat", archive(seed)) for seed, name in enumerate("ab")]
    result = study("seen", paths, tune=False, n_jobs=1)
    assert [each["rule"] for each in result.record["datasets"]] == ["own", "own"]
    outcome = result.outcomes["car", ("a", "b"), "unbias", "b", "b"]
    X, y = archive(1)["test_features"], archive(1)["test_labels"][1][:, 0]
    unit = X / np.linalg.norm(X, axis=1, keepdims=True).clip(1e-9)
    scores = unit @ outcome.model.weights_["b"][1, :-1]
    assert outcome.ap.value == pytest.approx(average_precision_score(y, scores), abs=0.03)
    assert outcome.ranking.positives.sum() == (y > 0).sum()


def test_one_command_runs_a_study_of_the_archive(tmp_path):
    paths = [str(save(tmp_path / f"{name}.mat", archive(seed))) for seed, name in enumerate("abc")]
    ran = CliRunner().invoke(command, ["unseen", *paths, "--no-tune", "--json", "-j", "1"])
    assert json.loads(ran.stdout)["datasets"][0]["test"]["images"] == 30


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"classes": None}, "it has no classes"),
        ({"classes": cells(["car", "car"])}, "names a class twice"),
        ({"classes": cells(["bird", "car", "dog"])}, "for each of the 3 classes"),
        ({"classes": np.array(["bird", "car"])}, "for each of the 1 classes"),
        ({"test_features": np.ones((30, 4))}, "test_features has 4"),
        ({"test_features": np.ones((29, 5))}, "a vector of 29 labels"),
        ({"test_labels": cells([np.ones(30), np.ones(29)])}, "a vector of 30 labels"),
        ({"test_labels": cells([np.ones(30), np.full(30, 2)])}, "only 1, -1 and 0"),
    ],
)
def test_a_wrong_archive_is_refused_by_name(tmp_path, changed, message):
    arrays = {name: value for name, value in (archive() | changed).items() if value is not None}
    with pytest.raises(InputError, match=f"a.mat: .*{message}"):
        read_feature_file(save(tmp_path / "a.mat", arrays))


def test_a_damaged_sparse_matrix_is_read_or_refused(tmp_path):
    savemat(path := tmp_path / "a.mat", {"fts": sparse.csc_matrix(np.eye(3))})
    content = path.read_bytes()
    for index in range(128, len(content)):
        path.write_bytes(content[:index] + b"\xff" + content[index + 1 :])
        with suppress(InputError):
            assert np.isfinite(read_feature_file(path).features).all()


def test_vlcs_has_its_label_in_the_last_column(tmp_path):
    labels = 1 + np.arange(50) % 5
    X = np.eye(5)[labels - 1] + np.random.default_rng(0).random((50, 5)) / 3
    path = save(tmp_path / "LabelMe.mat", {"data": np.c_[X, labels]})
    assert is_feature_file(path)
    file = read_feature_file(path)
    np.testing.assert_allclose(file.features, X, rtol=1e-6)
    assert file.labels.tolist() == labels.tolist()
    assert Classifier().fit(path).classes_ == list("12345")


@pytest.mark.parametrize("data", [np.arange(12.0).reshape(4, 3), np.arange(12).reshape(4, 3) / 7])
def test_other_matrices_called_data_keep_their_last_column(tmp_path, data):
    file = read_feature_file(save(tmp_path / "a.mat", {"data": data}))
    assert (file.features.shape, file.labels) == ((4, 3), None)
