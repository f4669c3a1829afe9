"""A pretrained network as an encoder. The model file names it, and holds its digest."""

import os
from typing import Any, Self

import numpy as np

from dpmbias._errors import InputError
from dpmbias._params import check_integer
from dpmbias.classification._encoders.base import PixelEncoder
from dpmbias.features import Network, digest, unit_length


class NetworkFeatures(PixelEncoder):
    """A network's pooled activations."""

    def __init__(self, network: Network, dimensions: int) -> None:
        self.network, self.dimensions = network, dimensions

    @classmethod
    def open(cls, name: str, device: str = "cpu") -> Self:
        network = Network.open(name, device)
        return cls(network, len(network.pooled(np.zeros((8, 8, 3), np.uint8))))

    @classmethod
    def restore(cls, header: dict[str, Any]) -> Self:
        check_integer("dimensions", header["dimensions"], 1)
        name = f"{header['kind']}:{os.fspath(header['source'])}"
        return cls(Network(name, header["fingerprint"]), header["dimensions"])

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        kind, _, source = self.network.name.partition(":")
        fields = {"fingerprint": self.network.fingerprint, "dimensions": self.dimensions}
        return {"kind": kind, "source": source, **fields}, {}

    @property
    def key(self) -> str:
        return digest(self.network.cache_key, self.dimensions)

    def found_at(self, features: str) -> "NetworkFeatures":
        return NetworkFeatures(self.network.found_at(features), self.dimensions)

    def on(self, device: str) -> "NetworkFeatures":
        return NetworkFeatures(self.network.on(device), self.dimensions)

    def encode(self, pixels: np.ndarray) -> np.ndarray:
        vector = self.network.pooled(pixels)
        if len(vector) != self.dimensions or not np.isfinite(vector).all():
            raise InputError(f"{self.network.name} does not give {self.dimensions} finite values")
        return unit_length(vector)
