"""Compiling and caching, in fresh processes on a copy of the package."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dpmbias

SOLVE = """
import json, sys
import numpy as np
from dpmbias.svm import _kernels
from dpmbias.svm._solve import Rows, solve

random = np.random.default_rng(0)
rows = Rows.from_matrix(random.integers(4, size=(90, 77), dtype=np.uint8), intercept_feature=1)
y, datasets = random.choice([-1, 1], 90), np.arange(90) % 2
world = solve(rows, y, datasets, n_datasets=2, C1=0.01, C2=0.01, lam=1).world
compiled = bool(_kernels.ascend.stats.cache_misses)
heavy = "sklearn" in sys.modules
print(json.dumps({"world": world.tolist(), "compiled": compiled, "heavy": heavy}))
"""
DOUBLE = """
from dpmbias.svm._kernels import kernel

@kernel
def double(x):
    return 2 * x

print(double(21), len(double.stats.cache_hits))
"""


@pytest.fixture
def run(tmp_path):
    """Run a script beside a copy of the package, for a user with no home folder."""
    source, skipped = Path(dpmbias.__file__).parent, shutil.ignore_patterns("__pycache__", "*.so")
    shutil.copytree(source, tmp_path / "dpmbias", ignore=skipped)
    script = tmp_path / "script.py"
    nowhere = {"HOME": str(script), "XDG_CACHE_HOME": str(script), "NUMBA_CACHE_DIR": ""}

    def run(code):
        if not script.exists():
            script.write_text(code)
        command, environment = [sys.executable, script], os.environ | nowhere
        return subprocess.check_output(command, env=environment, text=True)

    return run


def test_it_compiles_once_and_the_cached_code_gives_the_same_bits(run):
    first, second = json.loads(run(SOLVE)), json.loads(run(SOLVE))
    assert (first["compiled"], second["compiled"]) == (True, False)
    assert first["world"] == second["world"]
    assert not second["heavy"]


def test_it_works_with_nowhere_to_write(run, tmp_path):
    # A file in the folder's place stops even a user whom permissions don't.
    (tmp_path / "__pycache__").touch()
    assert run(DOUBLE).split() == ["42", "0"]
    assert not list(tmp_path.rglob("*.nbi"))
