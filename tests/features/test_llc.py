import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from dpmbias import InputError
from dpmbias.features import dense_sift, learn_vocabulary, llc_codes
from dpmbias.features._sift.search import projected_search
from dpmbias.features._simd import path_index


def constrained_solve(descriptor, words, beta):
    """Minimise |x - B'w|² + ridge |w|² subject to sum(w) = 1, by a Lagrange multiplier."""
    words, k = words.astype(float), len(words)
    ridge = beta * ((words - descriptor) ** 2).sum()
    system = np.ones((k + 1, k + 1))
    system[:k, :k], system[k, k] = words @ words.T + ridge * np.eye(k), 0
    return np.linalg.solve(system, [*(words @ descriptor), 1])[:k]


def assert_nearest(codes, descriptors, vocabulary):
    distances = cdist(descriptors, vocabulary, "sqeuclidean")
    found = np.take_along_axis(distances, codes.words, axis=1)
    np.testing.assert_allclose(found, np.sort(distances)[:, : found.shape[1]], rtol=2e-6)
    assert (np.diff(np.sort(codes.words)) > 0).all()


@pytest.fixture(scope="module")
def photo_descriptors(shared):
    photos = np.load(shared / "reference/photos.npz")
    return [dense_sift(photos[name], step=8).descriptors for name in ("img_000084", "img_000061")]


@pytest.fixture(scope="module")
def vocabulary(photo_descriptors):
    return learn_vocabulary(photo_descriptors[1][::2], n_jobs=1)


def test_the_search_is_exact_on_a_photo(photo_descriptors, vocabulary, vector_path):
    assert_nearest(llc_codes(photo_descriptors[0], vocabulary), photo_descriptors[0], vocabulary)


@pytest.mark.parametrize(("neighbours", "beta"), [(3, 0.03), (5, 1e-4), (1, 0.03), (16, 0.01)])
def test_weights_match_a_direct_solve(photo_descriptors, vocabulary, vector_path, neighbours, beta):
    descriptors = photo_descriptors[0][::67]
    codes = llc_codes(descriptors, vocabulary, neighbours=neighbours, beta=beta)
    expected = [
        constrained_solve(descriptor, vocabulary[words], beta)
        for descriptor, words in zip(descriptors, codes.words, strict=True)
    ]
    np.testing.assert_allclose(codes.weights, expected, atol=1e-4)


def vectors(random, kind, count, length):
    values = random.random((count, length))
    if kind == "spiky":
        values **= 60
    if kind == "close":
        values = 1 + values / 100
    if kind == "signed":
        values -= 0.5
    unit = values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-30)
    scale = {"long": 300, "short": random.random((count, 1)) ** 4}.get(kind, 1)
    return (unit * scale).astype(np.float32)


KINDS = st.sampled_from(["unit", "spiky", "close", "short", "signed", "long"])


@given(
    kinds=KINDS.map(lambda kind: (kind, kind)) | st.tuples(KINDS, KINDS),
    count=st.integers(0, 21),
    words=st.integers(1, 200),
    length=st.integers(2, 40) | st.sampled_from([128, 1024]),
    neighbours=st.integers(1, 16),
)
def test_the_search_is_exact_on_any_vectors(vector_path, kinds, count, words, length, neighbours):
    random = np.random.default_rng(0)
    descriptors = vectors(random, kinds[0], count, length)
    vocabulary = vectors(random, kinds[1], words, length)
    codes = llc_codes(descriptors, vocabulary, neighbours=min(neighbours, words))
    assert_nearest(codes, descriptors, vocabulary)
    np.testing.assert_allclose(codes.weights.sum(axis=1), 1, atol=1e-5)


def test_words_that_round_to_the_same_bytes_are_told_apart(vector_path):
    random = np.random.default_rng(0)
    cloud = (0.08 + random.random((330, 128)) / 500).astype(np.float32)
    assert_nearest(llc_codes(cloud[256:], cloud[:256]), cloud[256:], cloud[:256])


def share_missed(descriptors, vocabulary, k):
    """The share of descriptors for which the projected search misses one of the nearest words."""
    words, found = projected_search(vocabulary).nearest(descriptors.copy(), k, path_index())
    distances = cdist(descriptors, vocabulary, "sqeuclidean")
    np.testing.assert_allclose(found, np.take_along_axis(distances, words, axis=1), rtol=2e-6)
    return np.mean((found > np.sort(distances)[:, :k] * (1 + 2e-6)).any(axis=1))


@pytest.mark.parametrize(("words", "k"), [(256, 3), (65, 1), (150, 16)])
def test_projecting_misses_no_word_on_a_photo(photo_descriptors, vocabulary, vector_path, words, k):
    assert share_missed(photo_descriptors[0][::2], vocabulary[:words], k) == 0


def test_the_projected_search_holds_the_most_extreme_descriptors(vocabulary, vector_path):
    axes = np.linalg.svd(vocabulary - vocabulary.mean(axis=0), full_matrices=False).Vh[:8]
    extremes = np.vstack([axes, -axes, vocabulary]).clip(0)
    extremes /= np.linalg.norm(extremes, axis=1, keepdims=True)
    assert share_missed(np.vstack([extremes, 0 * extremes[:1]]), vocabulary, 1) == 0


@pytest.mark.parametrize("kind", ["unit", "spiky", "close", "short", "signed", "long", "equal"])
def test_the_projected_search_takes_any_vocabulary(photo_descriptors, vector_path, kind):
    words = vectors(np.random.default_rng(0), kind, 100, 128)
    if kind == "equal":
        words[:] = words[0]
    assert share_missed(photo_descriptors[0][::101], words, 3) == 0


def test_a_descriptor_equal_to_its_words_gets_equal_weights(vector_path):
    codes = llc_codes(np.zeros((1, 128)), np.zeros((5, 128)))
    assert codes.words.tolist() == [[0, 1, 2]]
    np.testing.assert_allclose(codes.weights, 1 / 3)


@pytest.mark.parametrize(
    ("descriptors", "vocabulary", "options"),
    [
        (np.ones((2, 8)), np.ones((4, 9)), {}),
        (np.ones((2, 8)), np.ones((2, 8)), {}),
        (np.ones((2, 8)), np.ones((0, 8)), {}),
        (np.ones(8), np.ones((4, 8)), {}),
        (np.full((2, 8), np.nan), np.ones((4, 8)), {}),
        (np.ones((2, 8)), np.full((4, 8), 1e30), {}),
        (np.ones((2, 8)), np.ones((4, 8)), {"beta": 0}),
        (np.ones((2, 2000)), np.ones((4, 2000)), {}),
    ],
)
def test_bad_input_is_refused(descriptors, vocabulary, options):
    with pytest.raises(InputError):
        llc_codes(descriptors, vocabulary, **options)


def test_the_vocabulary_is_as_good_as_scikit_learns(photo_descriptors):
    descriptors = photo_descriptors[0][::3]
    ours = learn_vocabulary(descriptors, 32, n_jobs=1)
    theirs = KMeans(32, n_init=1, random_state=0).fit(descriptors)
    assert cdist(descriptors, ours, "sqeuclidean").min(axis=1).sum() < 1.02 * theirs.inertia_


def test_the_vocabulary_depends_on_the_seed_but_not_on_threads():
    points = vectors(np.random.default_rng(0), "unit", 13_000, 10)
    one, three = (learn_vocabulary(points, 8, n_jobs=n_jobs) for n_jobs in (1, 3))
    np.testing.assert_array_equal(one, three)
    assert not np.array_equal(one, learn_vocabulary(points, 8, seed=1))


def test_a_vocabulary_needs_enough_descriptors_but_not_distinct_ones():
    np.testing.assert_array_equal(learn_vocabulary(np.ones((9, 4)), 5), np.ones((5, 4)))
    with pytest.raises(InputError, match="only 4"):
        learn_vocabulary(np.eye(4), 5)
