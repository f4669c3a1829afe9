import tracemalloc

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from dpmbias import InputError
from dpmbias.classification import SiftEncoder
from dpmbias.features import dense_sift, llc_codes, pool_pyramid


@pytest.fixture(scope="module")
def papers(sources):
    return SiftEncoder(n_jobs=1, cache=False).fit(sources[0][:3])


@pytest.mark.parametrize("shape", [(60, 83, 3), (30, 1100, 3)])
def test_encoding_is_the_three_public_steps(papers, vector_path, shape):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    found = dense_sift(image)
    expected = pool_pyramid(llc_codes(found.descriptors, papers.vocabulary_), found.centres, shape)
    assert expected.shape == (papers.dimensions_,) == (5376,)
    assert np.linalg.norm(expected) == pytest.approx(1)
    np.testing.assert_allclose(papers.transform([image])[0], expected, atol=1e-6)


@pytest.mark.parametrize("shape", [(500, 500, 3), (3000, 4000, 3)])
def test_an_image_needs_far_less_memory_than_its_descriptors(papers, shape):
    image = np.zeros(shape, np.uint8)
    tracemalloc.start()
    papers.transform([image])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_it_works_in_a_grid_search_over_a_pipeline(folders, stripes):
    paths = sorted(folders("a", 1).glob("*/*.png"))
    pipeline = make_pipeline(SiftEncoder(sizes=[16], n_jobs=1), LinearSVC(C=10))
    search = GridSearchCV(pipeline, {"siftencoder__words": [8, 12]}, cv=2)
    search.fit(paths, [path.parent.name for path in paths])
    test = stripes("unseen", 3)
    assert search.predict(test).tolist() == [sample.labels[0] for sample in test]


def test_dataset_ids_give_the_classifiers_vocabulary(model, sources):
    encoder = SiftEncoder(words=16, sizes=(8, 16), cache=False)
    encoder.fit([*sources[0], *sources[1]], datasets=["a"] * 12 + [7] * 12)
    np.testing.assert_array_equal(encoder.vocabulary_, model.encoder_.vocabulary)
    assert len(encoder.get_feature_names_out()) == 21 * 16
    assert encoder.transform([]).shape == (0, 21 * 16)


def test_misuse_is_refused(papers, sources):
    with pytest.raises(NotFittedError):
        clone(papers).transform(sources[0])
    with pytest.raises(InputError, match="one image"):
        papers.transform(sources[0][0].read())
    with pytest.raises(InputError, match=r"missing\.png"):
        papers.transform(["missing.png"])
    with pytest.raises(InputError, match="1 dataset ids"):
        clone(papers).fit(sources[0], datasets=[0])
