import numpy as np
import pytest

from dpmbias import detection, features, study
from dpmbias._recipes import RECIPE_REVISIONS
from dpmbias.studies._engine import classification_task, training


@pytest.fixture
def fitted(monkeypatch):
    """The models that classification studies fit. Set `limit` to interrupt them."""

    class Fitted(list):
        limit = np.inf

    done, fit = Fitted(), classification_task.fit

    def counted(plans, **options):
        if len(done) >= done.limit:
            raise KeyboardInterrupt
        done.extend(plans)
        return fit(plans, **options)

    monkeypatch.setattr(classification_task, "fit", counted)
    return done


def test_another_studys_files_are_moved_aside(feature_files, tmp_path):
    out = tmp_path / "out"
    first = study("unseen", feature_files(), "car", tune=False, out=out)
    assert first.to_dict()["versions"]["vector_path"] == features.vector_path()
    for name in ("gains.png", "mine.csv"):
        (out / name).touch()
    first.save(out)
    assert not (out / "earlier").exists()
    second = study("cross", feature_files(), "car", out=out)
    assert {path.stem for path in out.glob("*.csv")} == {"mine", *second.tables}
    moved = {path.stem for path in (out / "earlier/unseen").iterdir()}
    assert moved == {"gains", "results", *first.tables}


def test_an_interrupted_study_trains_only_the_rest(feature_files, fitted, tmp_path, monkeypatch):
    paths, out = feature_files(), tmp_path / "out"
    whole = study("unseen", paths, "car", n_jobs=2).to_dict()
    total, fitted.limit = len(fitted), 1
    fitted.clear()
    with pytest.raises(KeyboardInterrupt):
        study("unseen", paths, "car", out=out, n_jobs=1)
    assert 0 < len(fitted) < total
    assert not (out / "results.json").exists()
    fitted.limit = np.inf
    monkeypatch.setattr(training, "validate", None)
    assert study("unseen", paths, "car", out=out, n_jobs=1).to_dict() == whole
    assert len(fitted) == total


def test_changed_settings_or_data_are_not_taken_for_finished_work(feature_files, fitted, tmp_path):
    def trained(paths, **options):
        fitted.clear()
        result = study("unseen", paths, "car", out=tmp_path / "out", tune=False, **options)
        count = len(fitted)
        assert result.to_dict() == study("unseen", paths, "car", tune=False, **options).to_dict()
        return count

    assert trained(feature_files()) == 12
    assert trained(feature_files(), metric="coco", n_jobs=1, cache=False) == 0
    assert trained(feature_files(), seed=1) == 12
    assert trained(feature_files(), C2=0.123) == 9
    assert trained(feature_files(relabel="a")) == 8


def test_work_of_another_recipe_is_redone_with_a_notice(
    feature_files, fitted, tmp_path, monkeypatch, caplog
):
    def trained():
        fitted.clear()
        caplog.clear()
        study("cross", feature_files(), "car", out=tmp_path / "out")
        return len(fitted), "trained differently" in caplog.text

    assert trained() == (3, False)
    monkeypatch.setitem(RECIPE_REVISIONS, "detect", -1)
    assert trained() == (0, False)
    monkeypatch.setitem(RECIPE_REVISIONS, "classify", -1)
    assert trained() == (3, True)
    assert trained() == (0, False)


def test_a_changed_file_of_features_is_noticed(scenes, tmp_path):
    options = {"task": "classify", "features": tmp_path / "{dataset}.npy", "out": tmp_path / "out"}
    results = []
    for seed in (0, 1):
        for dataset in scenes:
            np.save(tmp_path / f"{dataset.name}.npy", np.random.default_rng(seed).random((16, 4)))
        outcome, *_ = study("cross", scenes, "car", **options).outcomes.values()
        results.append(outcome.ranking.scores.tolist())
    assert results[0] != results[1]


def test_a_damaged_file_is_redone(feature_files, fitted, tmp_path, caplog):
    paths, out = feature_files(), tmp_path / "out"
    first = study("cross", paths, out=out).to_dict()
    for kind in ("model", "predictions"):
        next((out / "work").glob(f"{kind}-*")).write_bytes(b"PK")
    fitted.clear()
    assert study("cross", paths, out=out).to_dict() == first
    assert len(fitted) == 1
    assert caplog.text.count("doing that work again") == 2


def test_a_finished_detection_study_neither_trains_nor_detects(scenes, tmp_path, monkeypatch):
    first = study("seen", scenes[:2], "car", out=tmp_path, rounds=1, n_jobs=1).to_dict()
    monkeypatch.setattr(detection, "fit_together", None)
    monkeypatch.setattr(detection, "detect_together", None)
    assert study("seen", scenes[:2], "car", out=tmp_path, rounds=1).to_dict() == first
