"""AVX-512 gives the bits of AVX2, so that a seed trains one model on both."""

import numpy as np
import pytest

import dpmbias as db
from dpmbias.features import FilterBank, Shortlist, Star, vector_paths
from dpmbias.features._scoring.cascade import Cascade


def outputs(width):
    random = np.random.default_rng(width)
    image = random.integers(0, 256, (90, width, 3), np.uint8)
    pyramid = db.hog_pyramid(image, 3, padding=4, finer_octave=True)
    root, parts = random.normal(size=(3, 4, 32)), random.normal(size=(2, 3, 3, 32))
    anchors = np.array([[[0, 1], [2, 5]], [[0, 4], [2, 0]]])
    stars = Star(root, 0), Star(root, 0, parts, anchors, np.full((2, 4), 0.05))
    shortlists = [Cascade([s], [(1, 1)]).candidates(pyramid, -np.inf, Shortlist(40)) for s in stars]
    assert all(len(locations) >= 20 for locations in shortlists)
    overhang = np.array([[1, 1]])
    banks = FilterBank([[stars[0]]], overhang), FilterBank([[stars[1]]], overhang, (2, 2))
    hits = [banks[0].scan(pyramid, 0), banks[1].scan(pyramid, -np.inf, shortlist=Shortlist(40))]
    searched = [hits[0].scores, hits[1].scores, hits[1].displacements]
    return [db.hog(image), db.hog(image / 255), *pyramid.levels, *shortlists, *searched]


@pytest.mark.parametrize("path", ["avx512", "avx512vnni"])
@pytest.mark.parametrize("width", [63, 64, 65, 66, 129, 301])
def test_avx512_gives_the_bits_of_avx2(path, width, monkeypatch):
    if path not in vector_paths():
        pytest.skip(f"this CPU cannot run {path}")
    monkeypatch.setenv("DPMBIAS_VECTOR_PATH", "avx2")
    expected = outputs(width)
    monkeypatch.setenv("DPMBIAS_VECTOR_PATH", path)
    for found, wanted in zip(outputs(width), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)
