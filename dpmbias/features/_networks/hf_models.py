"""A pretrained image network of the `transformers` library.

A model file names the network, so nothing here may run code that a name or a folder chooses: no
remote code, weights only as safetensors, and only the mean and deviation of its preprocessing.
"""

import inspect
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dpmbias.features._cache import digest
from dpmbias.features._networks.backbone import (
    CONFIG,
    WEIGHTS,
    as_batch,
    file_sha256,
    hub_file,
    inference,
    join_stages,
    read_config,
)

_PREPROCESSING = "preprocessor_config.json"
_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_POOLED_SIDE = 224  # pixels of the square that a classifier sees
_CONVOLUTIONAL_PATCH = 32  # pixels a cell in the last stage of a network in stages


class HubFiles(NamedTuple):
    """A network's folder, how it standardises pixels, and a digest of both. Needs no PyTorch."""

    folder: Path
    mean: list[float]
    std: list[float]
    fingerprint: str


def find_files(source: str) -> HubFiles:
    if os.path.isabs(source):
        folder = Path(source)
        if not ((folder / WEIGHTS).is_file() and (folder / CONFIG).is_file()):
            raise ValueError(f"it is not a folder that holds {WEIGHTS} and {CONFIG}")
    else:
        folder = _download(source)
    given = read_config(folder / _PREPROCESSING) if (folder / _PREPROCESSING).is_file() else {}
    mean, std = (given.get(name, usual) for name, usual in _IMAGENET.items())
    kind = read_config(folder / CONFIG)["model_type"]
    return HubFiles(folder, mean, std, digest(kind, file_sha256(folder / WEIGHTS), mean, std))


def _download(repository: str) -> Path:
    from huggingface_hub.errors import EntryNotFoundError

    hub_file(repository, CONFIG)
    with suppress(EntryNotFoundError):
        hub_file(repository, _PREPROCESSING)
    return hub_file(repository, WEIGHTS).parent


class TransformersBackbone:
    def __init__(self, files: HubFiles, device: str) -> None:
        import torch
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        model, report = transformers.AutoModel.from_pretrained(
            files.folder,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
            dtype=torch.float32,
        )
        # A classifier's checkpoint has no pooler, and nothing here reads one.
        if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise ValueError(f"{WEIGHTS} lacks {len(missing)} weights, such as {missing[0]}")
        model = getattr(model, "vision_model", model)
        accepted = inspect.signature(model.forward).parameters
        if "pixel_values" not in accepted:
            raise ValueError("it is not a network for images")
        self._options = {name: True for name in ("interpolate_pos_encoding",) if name in accepted}
        self._model, self._files, self._device = model.eval().to(device), files, device
        self._stages = hasattr(model.config, "depths")
        self.patch = _CONVOLUTIONAL_PATCH if self._stages else int(model.config.patch_size)

    def pooled(self, pixels: np.ndarray) -> np.ndarray:
        """The central square's class token if there is one, else the mean of its cells."""
        from PIL import Image, ImageOps

        side = _POOLED_SIDE // self.patch * self.patch
        square = np.asarray(ImageOps.fit(Image.fromarray(pixels), (side, side)))
        with inference(self._device):
            last = self._run(square).last_hidden_state[0]
        if last.ndim == 3:
            return last.mean(dim=(1, 2)).cpu().numpy()
        return (last[0] if len(last) > (side // self.patch) ** 2 else last.mean(0)).cpu().numpy()

    def feature_map(self, pixels: np.ndarray) -> np.ndarray:
        with inference(self._device, may_round=True):
            output = self._run(pixels)
        if self._stages:
            stages = getattr(output, "reshaped_hidden_states", None) or output.hidden_states
            sizes = {stage.shape[2]: stage for stage in stages}
            return join_stages(list(sizes.values()), len(pixels))
        rows, columns = pixels.shape[0] // self.patch, pixels.shape[1] // self.patch
        # The class token, and any registers, come before the patches.
        tokens = output.last_hidden_state[0, -rows * columns :]
        return tokens.float().cpu().numpy().reshape(rows, columns, -1)

    def _run(self, pixels: np.ndarray) -> Any:
        batch = as_batch(pixels, self._files.mean, self._files.std, self._device)
        return self._model(pixel_values=batch, output_hidden_states=self._stages, **self._options)
