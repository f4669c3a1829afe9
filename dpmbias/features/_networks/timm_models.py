"""Pooled activations of a pretrained timm network.

A model file names the network, so nothing here may run code that a name or a folder chooses. The
architecture must be one of timm's own, weights are read only by safetensors, and only plain
preprocessing settings are taken from a folder's configuration.
"""

import hashlib
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dpmbias._errors import InputError
from dpmbias.features._cache import digest

TIMM_PREFIX = "timm:"
_WEIGHTS, _CONFIG = "model.safetensors", "config.json"
_NAME = re.compile(r"\w[\w.-]*")
_PREPROCESSING = ("input_size", "mean", "std", "interpolation", "crop_pct", "crop_mode")
_MAX_ASPECT = 8
_MAX_CONFIG_BYTES = 2**20


class TimmNetwork(NamedTuple):
    model: Any
    transform: Any
    key: str


def pooled_activations(network: TimmNetwork, pixels: np.ndarray) -> np.ndarray:
    """One image on one thread, so that a vector never depends on its batch or on the cores."""
    import torch
    from PIL import Image

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode():
            batch = network.transform(Image.fromarray(_not_too_long(pixels)))[None]
            return network.model(batch).numpy().ravel()
    finally:
        torch.set_num_threads(threads)


def _not_too_long(pixels: np.ndarray) -> np.ndarray:
    """The middle of a thin strip, whose shorter side timm would enlarge before it crops."""
    height, width = pixels.shape[:2]
    top = max(0, height - _MAX_ASPECT * width) // 2
    left = max(0, width - _MAX_ASPECT * height) // 2
    return pixels[top : height - top, left : width - left]


def load_timm(source: str) -> TimmNetwork:
    try:
        import timm
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"{TIMM_PREFIX}{source} needs timm, from the extra dpmbias[deep]: "
            f'run pip install ".[deep]" in the dpmbias folder ({error})'
        ) from error
    try:
        architecture, weights, config = _locate(timm, source)
        preprocessing = {name: config[name] for name in _PREPROCESSING if name in config}
        overlay = {"file": str(weights), "custom_load": False, **preprocessing}
        model = timm.create_model(
            architecture, pretrained=True, num_classes=0, pretrained_cfg_overlay=overlay
        )
        settings = timm.data.resolve_model_data_config(model)
        with open(weights, "rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
        key = digest(architecture.partition(".")[0], content, sorted(settings.items()))
        return TimmNetwork(model.eval(), timm.data.create_transform(**settings), key)
    except Exception as error:  # timm, safetensors and the hub's client each have their own.
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).strip()
        summary = (cause or type(error).__name__).splitlines()[0]
        raise InputError(f"{TIMM_PREFIX}{source} can't be loaded: {summary}") from error


def _locate(timm: Any, source: str) -> tuple[str, Path, dict[str, Any]]:
    """The architecture, the file of weights and the preprocessing settings."""
    if _NAME.fullmatch(source):
        _check_architecture(timm, source)
        return source, _download(timm.models.get_pretrained_cfg(source).hf_hub_id), {}
    folder = Path(source)
    if not ((folder / _WEIGHTS).is_file() and (folder / _CONFIG).is_file()):
        raise ValueError(f"it is not a folder that holds {_WEIGHTS} and {_CONFIG}")
    with open(folder / _CONFIG, "rb") as file:
        config = json.loads(file.read(_MAX_CONFIG_BYTES))
    if config.get("model_args"):
        raise ValueError(f"{_CONFIG} has model_args; only timm's own architectures are built")
    _check_architecture(timm, config["architecture"])
    return config["architecture"], folder / _WEIGHTS, config.get("pretrained_cfg", config)


def _check_architecture(timm: Any, name: str) -> None:
    if not (_NAME.fullmatch(name) and timm.is_model(name)):
        raise ValueError(f"timm has no model {name!r}; timm.list_pretrained() lists them")


def _download(repository: str | None) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if not repository:
        raise ValueError("it has no weights on the Hugging Face hub")
    known = try_to_load_from_cache(repository, _WEIGHTS)
    return Path(known if isinstance(known, str) else hf_hub_download(repository, _WEIGHTS))
