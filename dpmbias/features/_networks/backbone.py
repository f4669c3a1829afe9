"""What the loaders of pretrained networks have in common."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np

WEIGHTS = "model.safetensors"
CONFIG = "config.json"
_MAX_CONFIG_BYTES = 2**20
_POOLED_SIDE = 224  # pixels of the square that a classifier sees
_COARSEST_STRIDE = 16  # pixels a cell; a coarser last stage is joined to the one before it


class Backbone(Protocol):
    """A loaded network. Both methods take uint8 RGB, and threads may call them at once."""

    patch: int
    """The sides of an image for `feature_map` are multiples of this."""

    def pooled(self, pixels: np.ndarray) -> np.ndarray:
        """One vector for an image of any size."""

    def feature_map(self, pixels: np.ndarray) -> np.ndarray:
        """The map of an image: float32 rows × columns × channels, whose cells tile it."""


def file_sha256(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_config(path: Path) -> dict[str, Any]:
    with open(path, "rb") as file:
        return json.loads(file.read(_MAX_CONFIG_BYTES))


def central_square(pixels: np.ndarray, patch: int) -> np.ndarray:
    """What a classifier sees of an image."""
    from PIL import Image, ImageOps

    side = _POOLED_SIDE // patch * patch
    return np.asarray(ImageOps.fit(Image.fromarray(pixels), (side, side)))


@contextmanager
def inference(device: str, *, may_round: bool = False) -> Iterator[None]:
    """PyTorch's inference mode on one thread, so that features never depend on the cores.

    With `may_round`, products are taken in bfloat16 where the CPU has it. That saves a quarter of
    the time, and disturbs a map no more than storing it as bytes does (a cosine of 0.9998).
    """
    import torch

    capabilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    # Without MKL, attention in bfloat16 is several times slower than in float32.
    fast = capabilities.get("avx512_bf16", False) and torch.backends.mkl.is_available()
    rounding = torch.autocast("cpu", torch.bfloat16, may_round and fast and device == "cpu")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode(), rounding:
            yield
    finally:
        torch.set_num_threads(threads)


def as_batch(pixels: np.ndarray, mean: Sequence[float], std: Sequence[float], device: str) -> Any:
    import torch

    standard = (pixels / np.float32(255) - np.array(mean, np.float32)) / np.array(std, np.float32)
    return torch.from_numpy(standard).permute(2, 0, 1)[None].to(device)


def join_stages(stages: Sequence[Any], height: int) -> np.ndarray:
    """The feature map of a network's stages, each 1 × channels × rows × columns.

    A last stage that is coarser than 16 pixels is enlarged, and joined to the one before it.
    Square roots then keep a few large activations from deciding a score.
    """
    import torch
    from torch.nn import functional

    cells = stages[-1].float()
    if len(stages) > 1 and cells.shape[2] * _COARSEST_STRIDE < height:
        finer = stages[-2].float()
        enlarged = functional.interpolate(cells, finer.shape[2:], mode="bilinear")
        roots = [stage.sign() * stage.abs().sqrt() for stage in (finer, enlarged)]
        cells = torch.cat([functional.normalize(stage) for stage in roots], dim=1)
    return cells[0].permute(1, 2, 0).cpu().numpy()
