"""Finished work of a study, kept under a digest of everything that it depends on."""

import json
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from dpmbias import features
from dpmbias._errors import InputError
from dpmbias._files import strict_json, write_text
from dpmbias._load_model import load_model
from dpmbias._modelfile import read_model, write_model
from dpmbias._recipes import RECIPE_REVISIONS

Arrays = dict[str, np.ndarray]

_log = logging.getLogger(__name__)


def digest(*parts: Any) -> str:
    return features.digest(strict_json(parts, sort_keys=True))


class Checkpoints:
    """Models and arrays by key: in memory, and in `folder` if there is one.

    Files appear only when complete, so one that exists is finished. A damaged one is redone.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._memory: dict[str, Any] = {}

    def note_recipe(self, task: str) -> None:
        """Warn if the folder holds work of another recipe, and record this one there.

        This is only the notice. What keeps such work out is the revision in every key.
        """
        if self._folder is None:
            return
        record = self._folder / "recipes.json"
        try:
            revision = json.loads(record.read_bytes())[task]
        except (OSError, ValueError, LookupError, TypeError):
            revision = None
        if revision == RECIPE_REVISIONS[task]:
            return
        if any(self._folder.glob("*.npz")):
            _log.warning(
                "%s holds the work of a dpmbias that trained differently; training again. "
                "Its files are left as they are",
                self._folder,
            )
        write_text(record, strict_json(RECIPE_REVISIONS), kind=None)

    def model(self, key: str) -> Any:
        """The fitted model, or None."""
        return self._get(f"model-{key}.npz", load_model)

    def arrays(self, kind: str, key: str) -> Arrays | None:
        return self._get(f"{kind}-{key}.npz", _read_arrays)

    def put_model(self, key: str, model: Any) -> None:
        self._put(f"model-{key}.npz", model, model.save)

    def put_arrays(self, kind: str, key: str, arrays: Arrays) -> None:
        self._put(f"{kind}-{key}.npz", arrays, lambda path: write_model(path, kind, {}, arrays))

    def _put(self, name: str, value: Any, write: Callable[[Path], None]) -> None:
        self._memory[name] = value
        if self._folder is not None:
            with suppress(OSError):
                (self._folder / name).unlink()  # Only a damaged one can be there.
            write(self._folder / name)

    def _get(self, name: str, read: Callable[[Path], Any]) -> Any:
        if name not in self._memory and self._folder and (self._folder / name).exists():
            try:
                self._memory[name] = read(self._folder / name)
            except InputError as error:
                self._memory[name] = None
                _log.warning("%s; doing that work again", error)
        return self._memory.get(name)


def _read_arrays(path: Path) -> Arrays:
    with read_model(path) as stored:
        return stored.arrays
