"""Real photos. docs/classification.md has the full runs, which these shorten."""

import numpy as np

from dpmbias import Classifier, load_dataset
from dpmbias.classification._encoders import encode_datasets, fit_encoder
from dpmbias.classification._labels import all_classes


def test_car_on_voc2007_is_well_above_chance(data):
    voc = load_dataset(data / "voc2007")
    model = Classifier("car", features="sift:step=8,max_side=200", n_jobs=1)
    model.fit(voc.for_training()[::2])
    (result,) = model.evaluate(voc)
    assert result.split == "test"
    assert result.ap > result.positives / result.images + 0.25


def test_sift_transfers_to_an_unseen_office_caltech_domain(data):
    """The vocabulary comes from other photos, so that one encoding serves all four trainings."""
    encoder = fit_encoder("sift:step=6", [load_dataset(data / "coco_json")], n_jobs=1)
    domains = [load_dataset(path) for path in sorted((data / "office_caltech").glob("*/"))]
    accuracies = []
    for unseen in domains:
        sources = [domain for domain in domains if domain is not unseen]
        rows = encode_datasets(encoder, sources, n_jobs=1)
        model = Classifier(n_jobs=1)._fit_encoded(all_classes(sources), encoder, sources, rows)
        accuracies.append(model.evaluate(unseen)[0].accuracy)
    assert len(accuracies) == 4
    assert np.mean(accuracies) >= 0.65
