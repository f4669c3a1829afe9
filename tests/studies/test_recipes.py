"""Trained weights change only with the recipe's revision, or a resumed study would mix two."""

import numpy as np
import pytest

import dpmbias as db
from dpmbias._recipes import RECIPE_REVISIONS

MODELS = {
    "roots": db.Detector("car", rounds=2),
    "parts": db.Detector("car", rounds=2, components=1, parts=2),
    "sift": db.Classifier("car", features="sift:step=16,words=16"),
}
# By model and revision: the length of w_vw, that of a bias, and the best score in a test image.
RECORDED = {
    ("roots", 4): [0.4729, 0.38156, -0.22798],
    ("parts", 4): [0.30447, 0.34608, -0.68496],
    ("sift", 1): [6.73454, 2.30387, 0.85623],
}


@pytest.mark.parametrize("name", MODELS)
def test_training_gives_what_its_revision_gave(name, scenes):
    model = MODELS[name].set_params(n_jobs=1).fit(scenes[:2])
    image = scenes[0].for_testing()[0].read()
    options = {"threshold": -2} if model.task == "detect" else {}
    measured = [
        np.linalg.norm(model.weights_.world),
        np.linalg.norm(model.weights_.biases["marked"]),
        model.predict(image, **options).scores[0],
    ]
    recorded = RECORDED.get((name, RECIPE_REVISIONS[model.task]))
    advice = "training has changed: raise RECIPE_REVISIONS, and record these values under it"
    assert measured == pytest.approx(recorded, rel=0.005), advice
