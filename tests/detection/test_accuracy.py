"""All-point AP on real data, with default settings."""

import logging

import numpy as np
import pytest

import dpmbias as db
from dpmbias.detection._detector import fit_together
from dpmbias.metrics import match_detections


def test_voc2007(data):
    voc = db.load_dataset(data / "voc2007")
    car, person = db.Detector(["car", "person"]).fit(voc).evaluate(voc)
    assert car.ap >= 0.39
    assert person.ap >= 0.20


def test_penn_fudan(data):
    model = db.Detector("person").fit(f"{data}/pennfudan@PennPed*")
    assert model.score(f"{data}/pennfudan@FudanPed*") >= 0.80

    # The default threshold gives a picture with most of the people, and little else.
    matches = []
    for sample in db.load_dataset(f"{data}/pennfudan@FudanPed*"):
        found = model.predict(sample.path)
        matches.append(match_detections(found.boxes, found.scores, sample.boxes))
    outcomes = np.concatenate([match.outcomes for match in matches])
    assert outcomes.mean() > 0.7
    assert outcomes.sum() > 0.6 * sum(match.positives for match in matches)


def test_the_cascade_keeps_the_weaker_objects_of_a_crowd(data):
    cells = db.load_dataset(data / "blood/draaslan")
    model = db.Detector("rbc").fit(cells[:60])
    with_cascade = model.score(cells[60:])
    assert with_cascade >= model.set_params(cascade=False).score(cells[60:]) - 0.02


@pytest.fixture(scope="module")
def car_datasets(data):
    names = ("voc2007", "openimages", "caltech101", "roadside")
    return [db.load_dataset(data / name) for name in names]


def test_a_datasets_own_weights_undo_the_damage_of_merging(car_datasets, monkeypatch):
    """By the SVM's raw scores, as in the paper: with no folds, no component is calibrated."""
    monkeypatch.setattr("dpmbias.detection._training.held_out._assign_folds", lambda _: None)
    unbias, pooled = (db.Detector("car,car_side", method=m) for m in ("unbias", "pooled"))
    training = [dataset.for_training() for dataset in car_datasets]
    fit_together([(unbias, training), (pooled, training)])
    own = unbias.score(car_datasets[0], weights="voc2007")
    assert own >= 0.37
    assert own > pooled.score(car_datasets[0])


def test_the_defaults_undo_it_for_a_pooled_detector_too(car_datasets):
    pooled = db.Detector("car,car_side", method="pooled").fit(car_datasets)
    assert pooled.score(car_datasets[0]) >= 0.40


def test_objects_that_fill_their_photos_are_not_found_everywhere(data, caplog):
    caplog.set_level(logging.INFO, "dpmbias")
    dogs = [s for s in db.load_dataset(data / "caltech101") if s.has("dalmatian")]
    model = db.Detector("dalmatian").fit(db.Dataset(dogs[:50]))
    assert "70 stock images" in caplog.text
    assert model.score(db.Dataset(dogs[50:])) > 0.85
    photos = [s for s in db.load_dataset(data / "voc2007@test") if s.has("dog") is False][:100]
    assert sum(len(found) > 0 for found in model.predict_many(photos)) <= 10
