"""A network by its name: `dinov2`, `hf:NAME_OR_FOLDER`, `timm:NAME_OR_FOLDER`, or a function."""

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from dpmbias._errors import InputError
from dpmbias.features._cache import digest
from dpmbias.features._networks import dinov2
from dpmbias.features._networks.backbone import Backbone
from dpmbias.features._networks.hf_models import TransformersBackbone, check_layout
from dpmbias.features._networks.hub import DINOV2, NetworkFiles, find_files
from dpmbias.features._networks.timm_models import TimmBackbone

MapFunction = Callable[[np.ndarray], Any]

NETWORK_NAMES = "dinov2, hf:NAME[@REVISION], hf:FOLDER, timm:NAME, timm:FOLDER"
_ALIASES = {"dinov2": f"hf:{DINOV2}"}
_FUNCTION = "function:"
_loading = threading.RLock()


def names_network(features: object) -> bool:
    return isinstance(features, str) and _ALIASES.get(features, features).startswith(
        ("hf:", "timm:")
    )


class Network:
    """A pretrained network, loaded when first run.

    `name` says where it is, with its commit if that is on the hub. `fingerprint` is a digest of its
    weights and its normalization.
    """

    def __init__(
        self, name: str, fingerprint: str, device: str = "cpu", function: MapFunction | None = None
    ) -> None:
        if not (names_network(name) or name.startswith(_FUNCTION)):
            raise ValueError(f"{name!r} is not the name of a network")
        if not re.fullmatch("[0-9a-f]{32}", fingerprint):
            raise ValueError("the network's fingerprint is not a digest")
        self.name, self.fingerprint, self.device = name, fingerprint, device
        self._function = function
        self._files: NetworkFiles | None = None
        self._copies: dict[str, Network] = {device: self}
        self._backbone: Backbone | str | None = _FunctionBackbone(function) if function else None

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), (self.name, self.fingerprint, self.device, self._function)

    @classmethod
    def open(cls, features: str | MapFunction, device: str = "cpu") -> Self:
        if callable(features):
            name = getattr(features, "__qualname__", type(features).__qualname__)
            return cls(
                _FUNCTION + name, _FunctionBackbone(features).fingerprint(), device, features
            )
        check_device(device)
        library, _, source = _ALIASES.get(features, features).partition(":")
        if os.path.isdir(folder := os.path.expanduser(source)):
            source = os.path.abspath(folder)
        name = f"{library}:{source}"
        with _explained(name, "can't be loaded"):
            if library == "hf":
                files = find_files(source)
                check_layout(files.config["model_type"])
                network = cls(f"hf:{files.source}", files.fingerprint, device)
                network._files = files
            else:
                backbone = TimmBackbone(source, device)
                network = cls(name, backbone.fingerprint, device)
                network._backbone = backbone
        return network

    def found_at(self, features: str | MapFunction) -> "Network":
        """The same network under another name, such as a folder that it was copied to."""
        if not (callable(features) or names_network(features)):
            raise InputError(f"the model needs {self.name}, not {features}")
        moved = self.open(features, self.device)
        if moved.fingerprint != self.fingerprint:
            raise InputError(f"{moved.name} is not the network that the model was trained on")
        return moved

    def on(self, device: str) -> "Network":
        with _loading:
            if device not in self._copies:
                check_device(device)
                self._copies[device] = Network(self.name, self.fingerprint, device, self._function)
            return self._copies[device]

    @property
    def cache_key(self) -> str:
        """A digest of the weights and of the arithmetic that may run them. It loads nothing."""
        if self.name.startswith("hf:") and self.device == "cpu":
            return digest(self.fingerprint, dinov2.arithmetic())
        return self.fingerprint

    @property
    def patch(self) -> int:
        return self.load().patch

    def pooled(self, pixels: np.ndarray) -> np.ndarray:
        backbone = self.load()
        with _explained(self.name, "gives no features"):
            return backbone.pooled(pixels)

    def feature_map(self, pixels: np.ndarray) -> np.ndarray:
        backbone = self.load()
        with _explained(self.name, "gives no feature map"):
            return _checked_map(backbone.feature_map(pixels))

    def load(self) -> Backbone:
        """The loaded network. A failure is remembered, so that each image doesn't wait for it."""
        with _loading:
            if self._backbone is None:
                try:
                    self._backbone = self._load()
                except InputError as error:
                    self._backbone = str(error)
                    raise
        if isinstance(self._backbone, str):
            raise InputError(self._backbone)
        return self._backbone

    def _load(self) -> Backbone:
        if self.name.startswith(_FUNCTION):
            raise InputError(
                f"the model's features come from the function {self.name.removeprefix(_FUNCTION)}; "
                "in Python, pass it to load_model(path).relocate_features(function)"
            )
        found = self if self._files else self.found_at(self.name)
        if found._files is None:
            return found.load()
        with _explained(self.name, "can't be loaded"):
            if self.device == "cpu" and dinov2.runs_in_integers(found._files.config):
                return dinov2.IntegerDinov2(found._files)
            return TransformersBackbone(found._files, self.device)


class _FunctionBackbone:
    """A user's function from uint8 RGB to rows × columns × channels."""

    patch = 1

    def __init__(self, function: MapFunction) -> None:
        self.feature_map = function

    def pooled(self, pixels: np.ndarray) -> np.ndarray:
        return _checked_map(self.feature_map(pixels)).mean(axis=(0, 1))

    def fingerprint(self) -> str:
        """A digest of the function's output for one fixed picture, coarsely rounded."""
        blocks = np.random.default_rng(0).integers(0, 192, (14, 14, 3), np.uint8)
        noise = np.random.default_rng(1).integers(0, 64, (336, 336, 3), np.uint8)
        with _explained("the function", "gives no feature map"):
            cells = _checked_map(self.feature_map(blocks.repeat(24, 0).repeat(24, 1) + noise))
        # Few numbers of few digits, so that another machine's rounding rarely changes one.
        mixing = np.random.default_rng(2).standard_normal((3, cells.size), np.float32)
        return digest(
            cells.shape, [f"{value:.2e}" for value in mixing @ cells.ravel().astype(float)]
        )


def check_device(device: str) -> None:
    if device != "cpu":
        with _explained(f"the device {device!r}", "can't be used"):
            import torch

            torch.zeros(1).to(device).cpu()


def _checked_map(result: Any) -> np.ndarray:
    cells = np.asarray(result, np.float32)
    if cells.ndim != 3 or not cells.size:
        raise ValueError(f"it returned the shape {cells.shape}, not rows × columns × channels")
    if not np.isfinite(cells).all():
        raise ValueError("it returned values that are not finite")
    return cells


@contextmanager
def _explained(name: str, what: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except ImportError as error:
        raise InputError(
            f"{name} needs {error.name or 'PyTorch'}, from the extra dpmbias[deep]: "
            f'run pip install ".[deep]" in the dpmbias folder ({error})'
        ) from error
    except Exception as error:  # PyTorch, each library and the hub's client have their own.
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).strip()
        raise InputError(
            f"{name} {what}: {(cause or type(error).__name__).splitlines()[0]}"
        ) from error
