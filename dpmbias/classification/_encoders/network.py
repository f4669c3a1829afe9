"""A pretrained network as an encoder. The model file names it, and holds its digest."""

import os
import re
import threading
from typing import Any, Self

import numpy as np

from dpmbias._errors import InputError
from dpmbias._params import check_integer
from dpmbias.classification._encoders.base import PixelEncoder
from dpmbias.features import (
    TIMM_PREFIX,
    TimmNetwork,
    digest,
    load_timm,
    pooled_activations,
    unit_length,
)

_loading = threading.Lock()


class TimmFeatures(PixelEncoder):
    """The network at `source`, a name or a folder. It is loaded only to encode a new image."""

    def __init__(self, source: str, fingerprint: str, dimensions: int) -> None:
        self.source, self.fingerprint, self.dimensions = source, fingerprint, dimensions
        self._network: TimmNetwork | str | None = None

    def __reduce__(self) -> tuple[type, tuple[str, str, int]]:
        return type(self), (self.source, self.fingerprint, self.dimensions)

    @classmethod
    def open(cls, source: str) -> Self:
        if os.path.isdir(folder := os.path.expanduser(source)):
            source = os.path.abspath(folder)
        network = load_timm(source)
        encoder = cls(
            source, network.key, len(pooled_activations(network, np.zeros((8, 8, 3), "u1")))
        )
        encoder._network = network
        return encoder

    @classmethod
    def restore(cls, header: dict[str, Any]) -> Self:
        check_integer("dimensions", header["dimensions"], 1)
        if not re.fullmatch("[0-9a-f]{32}", header["fingerprint"]):
            raise ValueError("the network's fingerprint is not a digest")
        return cls(os.fspath(header["source"]), header["fingerprint"], header["dimensions"])

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        fields = {name: getattr(self, name) for name in ("source", "fingerprint", "dimensions")}
        return {"kind": "timm", **fields}, {}

    @property
    def key(self) -> str:
        return digest(self.fingerprint, self.dimensions)

    def found_at(self, features: str) -> "TimmFeatures":
        if not features.startswith(TIMM_PREFIX):
            raise InputError(f"the model needs {TIMM_PREFIX}{self.source}, not {features}")
        moved = self.open(features.removeprefix(TIMM_PREFIX))
        self._check_same(moved.source, moved.fingerprint)
        return moved

    def _check_same(self, source: str, fingerprint: str) -> None:
        if fingerprint != self.fingerprint:
            raise InputError(
                f"{TIMM_PREFIX}{source} is not the network that the model was trained on"
            )

    def _loaded(self) -> TimmNetwork:
        """A failure is cached_vector, so that each of many images doesn't wait for it again."""
        with _loading:
            if self._network is None:
                try:
                    network = load_timm(self.source)
                    self._check_same(self.source, network.key)
                    self._network = network
                except InputError as error:
                    self._network = str(error)
                    raise
        if isinstance(self._network, str):
            raise InputError(self._network)
        return self._network

    def encode(self, pixels: np.ndarray) -> np.ndarray:
        vector = pooled_activations(self._loaded(), pixels)
        if len(vector) != self.dimensions or not np.isfinite(vector).all():
            raise InputError(
                f"{TIMM_PREFIX}{self.source} does not give {self.dimensions} finite values"
            )
        return unit_length(vector)
