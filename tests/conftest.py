import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from dpmbias import InputError
from dpmbias.data._synthetic import street_dataset, write_drawn, write_synthetic
from dpmbias.features import vector_paths

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference values."""
    folder = os.environ.get("DPMBIAS_SHARED")
    if folder and Path(folder, "data").is_dir():
        return Path(folder).resolve()
    reason = "DPMBIAS_SHARED does not name the folder of real data and reference values"
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def data(shared):
    return shared / "data"


@pytest.fixture(params=vector_paths())
def vector_path(request, monkeypatch):
    """Run the test once on each vector path that this CPU has."""
    monkeypatch.setenv("DPMBIAS_VECTOR_PATH", request.param)
    return request.param


@pytest.fixture(scope="session", autouse=True)
def _private_feature_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DPMBIAS_CACHE", str(tmp_path_factory.mktemp("feature-cache")))
        yield


@pytest.fixture(scope="session")
def cli():
    """Run the command line in this process, and check its exit code."""
    from click.testing import CliRunner

    from dpmbias.cli import main

    def run(*arguments, code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_synthetic(folder / "datasets", train=12, test=8)
    write_drawn(street_dataset(train=32, test=8), folder / "datasets")
    return folder


@pytest.fixture
def no_network(monkeypatch):
    """As on a machine that can't get a teacher's network."""

    def refuse(features, device):
        raise InputError(f"{features}: can't be loaded: there is no connection")

    monkeypatch.setattr("dpmbias.completion._teacher.Network", SimpleNamespace(open=refuse))


@pytest.fixture
def beside_the_demo(demo_folder, tmp_path, monkeypatch):
    (tmp_path / "dpmbias-demo").symlink_to(demo_folder)
    monkeypatch.chdir(tmp_path)
