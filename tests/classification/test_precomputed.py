import io
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.io import savemat

from dpmbias import Classifier, InputError, load_dataset, load_model
from dpmbias.classification._encoders import encode_datasets, fit_encoder
from dpmbias.data._feature_files import is_feature_file, read_feature_file

CLASSES = ["across", "down", "slanted"]


def revealing(dataset):
    """Features that show each image's class, and differ for every image."""
    rows = [[sample.has(name) for name in CLASSES] for sample in dataset]
    return np.c_[rows, np.arange(len(dataset)) / 100]


def save(path, **arrays):
    if path.suffix == ".mat":
        cells = {k: np.array(v, object) if isinstance(v, list) else v for k, v in arrays.items()}
        savemat(path, cells, do_compression=True)
    else:
        np.savez(path, **arrays)
    return path


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_rows_are_found_by_the_ends_of_paths(folders, tmp_path, suffix):
    datasets = [load_dataset(folders(name, 1)) for name in "ab"]
    paths = ["\\".join(sample.path.parts[-3:]) for dataset in datasets for sample in dataset]
    features = np.vstack([revealing(dataset) for dataset in datasets])
    file = save(tmp_path / f"f{suffix}", features=features[::-1], paths=paths[::-1])
    Classifier(features=file).fit(datasets[0]).save(tmp_path / "model.npz")
    model = load_model(tmp_path / "model.npz")
    assert model.evaluate(datasets[1])[0].accuracy == 1
    assert model.predict(datasets[1][5].path).classes[0] == datasets[1][5].labels[0]
    assert model.predict([0, 0, 7, 0]).classes[0] == "slanted"
    with pytest.raises(InputError, match="no row for"):
        model.score(folders("c", 1))


def test_a_row_never_serves_two_images(folders, tmp_path):
    datasets = [load_dataset(folders(name, 1)) for name in "ab"]
    names = [sample.path.name for sample in datasets[0]]
    file = save(tmp_path / "f.npz", features=revealing(datasets[0]), paths=names)
    with pytest.raises(InputError, match="fits both"):
        Classifier(features=file).fit(datasets)


def test_bare_rows_follow_the_whole_dataset(sources, tmp_path):
    features = revealing(sources[0])
    np.save(tmp_path / "clean.npy", features)
    subset = sources[0].select([7, 2])
    X = encode_datasets(fit_encoder(tmp_path / "clean.npy", [subset]), [subset]).X
    np.testing.assert_allclose(X / X.max(axis=1, keepdims=True), features[[7, 2]], atol=1e-6)


def test_bare_rows_serve_one_dataset_each(sources, stripes, tmp_path):
    for dataset in sources:
        np.save(tmp_path / f"{dataset.name}.npy", revealing(dataset))
    assert Classifier(features=tmp_path / "{dataset}.npy").fit(sources).score(sources[1]) == 1
    model = Classifier(features=tmp_path / "clean.npy").fit(sources[0])
    with pytest.raises(InputError, match="can't serve noisy"):
        model.score(sources[1])
    assert model.relocate_features(tmp_path / "noisy.npy").score(sources[1]) == 1
    with pytest.raises(InputError, match="can't serve clean"):
        model.score(sources[0])
    with pytest.raises(InputError, match="has 12 rows"):
        model.score(stripes("noisy", 1, count=6))


def test_labelled_files_are_datasets(data, model):
    amazon, dslr, webcam = (
        data / f"office_caltech_surf/{name}_SURF_L10.mat" for name in ("amazon", "dslr", "webcam")
    )
    trained = Classifier(n_jobs=1).fit([f"shop={amazon}", webcam])
    assert trained.classes_ == [str(label) for label in range(1, 11)]
    assert trained.datasets_ == ["shop", "webcam_SURF_L10"]
    assert trained.evaluate(dslr)[0].accuracy > 0.5
    with pytest.raises(InputError, match="where images are needed"):
        model.score(dslr)
    with pytest.raises(InputError, match="holds images"):
        trained.score(data / "office_caltech/dslr")


def test_a_mat_file_of_boxes_is_not_taken_for_features(tmp_path):
    assert not is_feature_file(save(tmp_path / "boxes.mat", box_coord=np.ones((2, 4))))
    assert is_feature_file(save(tmp_path / "rows.mat", X=np.ones((2, 4))))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": np.eye(3), "b": np.eye(3)}, "name one array"),
        ({"features": np.ones(3)}, "not a matrix"),
        ({"features": [[1, 2], [1, np.inf]]}, "row 1"),
        ({"features": np.eye(4), "labels": np.eye(2)}, "4 rows"),
        ({"features": np.eye(2), "labels": [0.5, 1]}, "whole numbers"),
        ({"features": np.eye(2), "paths": np.array(["a", None], object)}, "pickle"),
    ],
)
def test_unclear_files_are_refused(tmp_path, arrays, message):
    with pytest.raises(InputError, match=rf"f\.npz.*{message}"):
        read_feature_file(save(tmp_path / "f.npz", **arrays))


@given(st.sampled_from([".npy", ".npz", ".mat"]), st.integers(0, 400), st.binary(max_size=4))
def test_a_damaged_file_gives_features_or_our_error(tmp_path, suffix, at, patch):
    whole, features = io.BytesIO(), np.eye(3)
    if suffix == ".npy":
        np.save(whole, features)
    elif suffix == ".npz":
        np.savez(whole, features=features, labels=[1, 2, 3])
    else:
        savemat(whole, {"fts": features, "labels": [1, 2, 3]})
    content = whole.getvalue()
    path = tmp_path / f"f{suffix}"
    path.write_bytes(content[:at] + (patch and patch + content[at + len(patch) :]))
    with suppress(InputError):
        assert np.isfinite(read_feature_file(path).features).all()
