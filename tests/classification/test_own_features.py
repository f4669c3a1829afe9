"""A user's function or transformer as features, against the same vectors computed by hand."""

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, normalize

from dpmbias import Classifier, InputError, load_model
from dpmbias.data import array_dataset


def edges(image):
    grey = image.mean(axis=2)
    return [abs(np.diff(grey, step, axis)).mean() for axis in (0, 1) for step in (1, 2)]


def all_edges(images):
    return np.array(list(map(edges, images)))


def vectors(dataset):
    return all_edges(sample.read() for sample in dataset)


def test_a_function_gives_the_model_of_its_vectors(sources):
    model = Classifier(features=edges, n_jobs=1).fit(sources)
    given = [array_dataset(d.name, vectors(d), [s.labels[0] for s in d]) for d in sources]
    expected = Classifier(n_jobs=1).fit(given).weights_
    np.testing.assert_allclose(model.weights_["noisy"], expected["noisy"], atol=1e-4)
    X = model.transform(sources[0])
    np.testing.assert_allclose(X, normalize(vectors(sources[0])), atol=1e-6)
    np.testing.assert_array_equal(model.transform([sources[0][3].read()]), X[3:4])


def test_a_copy_of_a_transformer_is_fitted_on_the_training_images(sources, stripes):
    given, test = make_pipeline(FunctionTransformer(all_edges), PCA(2)), stripes("test", 3)
    model = Classifier(features=given, n_jobs=1).fit(sources)
    expected = PCA(2).fit(np.vstack(list(map(vectors, sources)))).transform(vectors(test))
    np.testing.assert_allclose(model.transform(test), normalize(expected), atol=1e-5)
    assert not hasattr(given[-1], "components_")


@pytest.mark.parametrize("fitted", [False, True], ids=["function", "transformer"])
def test_the_file_says_what_to_pass_and_knows_it_again(fitted, sources, tmp_path):
    path, image = tmp_path / "model.npz", sources[0][0].read()
    model = Classifier(features=FunctionTransformer(all_edges) if fitted else edges, n_jobs=1)
    model.fit(sources).save(path)
    named = "FunctionTransformer.*transformer_" if fitted else "function edges"
    with pytest.raises(InputError, match=rf"{named}.*load_model\(path, features="):
        load_model(path).predict(image)
    loaded = load_model(path, features=model.transformer_ if fitted else edges)
    np.testing.assert_array_equal(loaded.predict(image).scores, model.predict(image).scores)
    other = FunctionTransformer(lambda x: all_edges(x) ** 2) if fitted else lambda x: edges(x)[::-1]
    with pytest.raises(InputError, match="other vectors than in training"):
        load_model(path, features=other)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda image: None, "finite numbers"),
        (lambda image: image.colour, "AttributeError"),
        (lambda image: np.ones(1 + image[0, 0, 0]), "always give as many"),
    ],
)
def test_a_faulty_function_is_named(function, message, sources):
    with pytest.raises(InputError, match=f"<lambda>.*{message}"):
        Classifier(features=function, n_jobs=1).fit(sources)


def test_multitask_has_no_loss_under_the_world_and_descent_nears_the_dual(sources):
    def trained(**settings):
        return Classifier("down", features=edges, n_jobs=1, **settings).fit(sources).weights_

    shared = trained(method="multitask", C1=1, C2=2, lam=0.5)
    np.testing.assert_array_equal(shared["noisy"], trained(C1=0, C2=3, lam=0.5)["noisy"])
    np.testing.assert_allclose(shared.world, 0.5 * sum(shared.biases.values()), atol=1e-5)
    dual, descent = (trained(C1=0.5, C2=0.5, solver=solver).world for solver in ("dual", "sgd"))
    assert 0 < np.linalg.norm(descent - dual) < 0.3 * np.linalg.norm(dual)
