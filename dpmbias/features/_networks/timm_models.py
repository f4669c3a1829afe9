"""A pretrained network of the `timm` library.

A model file names the network, so nothing here may run code that a name or a folder chooses. The
architecture must be one of timm's own, weights are read only by safetensors, and only plain
settings of size and preprocessing are taken from a folder's configuration.
"""

import logging
import re
from pathlib import Path
from typing import Any

import numpy as np

from dpmbias.features._cache import digest
from dpmbias.features._networks.backbone import (
    CONFIG,
    WEIGHTS,
    as_batch,
    file_sha256,
    inference,
    join_stages,
    read_config,
)
from dpmbias.features._networks.hub import hub_file

_NAME = re.compile(r"\w[\w.-]*")
_PREPROCESSING = ("input_size", "mean", "std", "interpolation", "crop_pct", "crop_mode")
_ARGUMENTS = ("in_chans", "img_size", "global_pool")
_MAX_ASPECT = 8  # longer side over shorter; a longer strip is cropped


class TimmBackbone:
    def __init__(self, source: str, device: str) -> None:
        import timm

        architecture, weights, config, arguments = _locate(timm, source)
        preprocessing = {name: config[name] for name in _PREPROCESSING if name in config}
        model = _build(timm, architecture, weights, preprocessing, **arguments)
        if hasattr(model, "dynamic_img_size"):  # A vision transformer, of one size unless asked.
            arguments["dynamic_img_size"] = True
            model = _build(timm, architecture, weights, preprocessing, **arguments)
        self._settings = settings = timm.data.resolve_model_data_config(model)
        self._transform = timm.data.create_transform(**settings)
        self._model, self._device = model.eval().to(device), device
        name = architecture.partition(".")[0]
        self.fingerprint = digest(name, file_sha256(weights), sorted(settings.items()))
        self.patch = (
            int(model.feature_info[-1]["reduction"]) if hasattr(model, "feature_info") else 32
        )

    def pooled(self, pixels: np.ndarray) -> np.ndarray:
        from PIL import Image

        with inference(self._device):
            batch = self._transform(Image.fromarray(_not_too_long(pixels)))[None]
            return self._model(batch.to(self._device)).cpu().numpy().ravel()

    def feature_map(self, pixels: np.ndarray) -> np.ndarray:
        batch = as_batch(pixels, self._settings["mean"], self._settings["std"], self._device)
        with inference(self._device, may_round=True):
            stages = self._model.forward_intermediates(
                batch, indices=2, norm=True, intermediates_only=True
            )
        return join_stages(stages, len(pixels))


def _build(timm: Any, name: str, weights: Path, preprocessing: dict[str, Any], **more: Any) -> Any:
    """The network without its classifier. timm would leave absent weights random, so check."""
    import torch
    from safetensors import safe_open

    def build(**source: Any) -> Any:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            return timm.create_model(name, num_classes=0, **source, **more)

    logging.getLogger("timm").setLevel(logging.ERROR)  # It would list every key that it ignores.
    overlay = {"file": str(weights), "custom_load": False, **preprocessing}
    model = build(pretrained=True, pretrained_cfg_overlay=overlay)
    with safe_open(weights, "pt") as file:
        stored = set(file.keys())
    # timm renames the keys of some checkpoints, so one that is absent may still have been set.
    state = model.state_dict()
    if absent := [key for key in state if key not in stored and state[key].is_floating_point()]:
        untrained = build().state_dict()
        if unset := [key for key in absent if state[key].equal(untrained[key])]:
            raise ValueError(f"{WEIGHTS} lacks {len(unset)} weights of {name}, such as {unset[0]}")
    return model


def _not_too_long(pixels: np.ndarray) -> np.ndarray:
    """The middle of a thin strip, whose shorter side timm would enlarge before it crops."""
    height, width = pixels.shape[:2]
    top = max(0, height - _MAX_ASPECT * width) // 2
    left = max(0, width - _MAX_ASPECT * height) // 2
    return pixels[top : height - top, left : width - left]


def _locate(timm: Any, source: str) -> tuple[str, Path, dict[str, Any], dict[str, Any]]:
    """The architecture, the file of weights, the preprocessing and the architecture's arguments."""
    if _NAME.fullmatch(source):
        _check_architecture(timm, source)
        if not (repository := timm.models.get_pretrained_cfg(source).hf_hub_id):
            raise ValueError("it has no weights on the Hugging Face hub")
        return source, hub_file(repository, WEIGHTS), {}, {}
    folder = Path(source)
    if not ((folder / WEIGHTS).is_file() and (folder / CONFIG).is_file()):
        raise ValueError(f"it is not a folder that holds {WEIGHTS} and {CONFIG}")
    config = read_config(folder / CONFIG)
    arguments = {k: v for k, v in (config.get("model_args") or {}).items() if k != "num_classes"}
    if others := arguments.keys() - set(_ARGUMENTS):
        raise ValueError(
            f"{CONFIG} has the model_args {', '.join(sorted(others))}; "
            "only timm's own architectures are built"
        )
    _check_architecture(timm, config["architecture"])
    return config["architecture"], folder / WEIGHTS, config.get("pretrained_cfg", config), arguments


def _check_architecture(timm: Any, name: str) -> None:
    if not (_NAME.fullmatch(name) and timm.is_model(name)):
        raise ValueError(f"timm has no model {name!r}; timm.list_pretrained() lists them")
