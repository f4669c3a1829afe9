import signal
from contextlib import contextmanager

import pytest

import dpmbias as db


@pytest.fixture(scope="session")
def quick_model(demo_folder, tmp_path_factory):
    """The file of a detector of the demo's cars."""
    path = tmp_path_factory.mktemp("quick") / "car.npz"
    model = db.Detector("car", components=1, rounds=1, n_jobs=1)
    model.fit(demo_folder / "datasets" / "marked").save(path)
    return path


@pytest.fixture
def full_disk():
    """A block within which no file can grow past so many bytes."""
    resource = pytest.importorskip("resource")
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN

    @contextmanager
    def limit(size):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limit
