"""A pretrained image network of the `transformers` library, run by PyTorch.

A model file names the network, so nothing here may run code that a name or a folder chooses. The
library never sees the folder: it is given the weights, read by safetensors, and only those settings
that belong to the architecture.
"""

import inspect
from typing import Any

import numpy as np

from dpmbias.features._networks.backbone import (
    WEIGHTS,
    as_batch,
    central_square,
    inference,
    join_stages,
)
from dpmbias.features._networks.hub import NetworkFiles

# For each `model_type`, the tokens that come before any registers and the patches.
CLASS_TOKENS = {
    "beit": 1,
    "clip": 1,
    "clip_vision_model": 1,
    "data2vec-vision": 1,
    "deit": 2,
    "dinov2": 1,
    "dinov2_with_registers": 1,
    "dinov3_vit": 1,
    "ijepa": 0,
    "siglip": 0,
    "siglip_vision_model": 0,
    "vit": 1,
    "vit_msn": 1,
}
IN_STAGES = (
    "bit",
    "convnext",
    "convnextv2",
    "focalnet",
    "poolformer",
    "pvt_v2",
    "regnet",
    "resnet",
    "segformer",
    "swin",
    "swinv2",
)
_CONVOLUTIONAL_PATCH = 32  # pixels a cell in the last stage of a network in stages


def check_layout(model_type: str) -> None:
    """Other types reorder, hide or add tokens, or want other pixels, and would fail in silence."""
    if model_type not in CLASS_TOKENS and model_type not in IN_STAGES:
        known = ", ".join(sorted([*CLASS_TOKENS, *IN_STAGES]))
        raise ValueError(f"the token layout of {model_type!r} is not known; these are: {known}")


class TransformersBackbone:
    def __init__(self, files: NetworkFiles, device: str) -> None:
        import torch
        import transformers
        from safetensors.torch import load_file

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        model_type = files.config["model_type"]
        config_class = transformers.CONFIG_MAPPING[model_type]
        model, report = transformers.MODEL_MAPPING[config_class].from_pretrained(
            None,
            config=config_class(**_architecture(config_class, files.config)),
            state_dict=load_file(files.folder / WEIGHTS),
            output_loading_info=True,
            dtype=torch.float32,
        )
        # A classifier's checkpoint has no pooler, and nothing here reads one.
        if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise ValueError(f"{WEIGHTS} lacks {len(missing)} weights, such as {missing[0]}")
        model = getattr(model, "vision_model", model)
        self._options = {}
        if "interpolate_pos_encoding" in inspect.signature(model.forward).parameters:
            self._options["interpolate_pos_encoding"] = True
        self._model, self._files, self._device = model.eval().to(device), files, device
        self._stages = model_type in IN_STAGES
        registers = getattr(model.config, "num_register_tokens", 0)
        self._leading_tokens = CLASS_TOKENS.get(model_type, 0) + registers
        self.patch = _CONVOLUTIONAL_PATCH if self._stages else int(model.config.patch_size)

    def pooled(self, pixels: np.ndarray) -> np.ndarray:
        """The central square's class token if there is one, else the mean of its cells."""
        with inference(self._device):
            last = self._run(central_square(pixels, self.patch)).last_hidden_state[0]
        if last.ndim == 3:
            return last.mean(dim=(1, 2)).cpu().numpy()
        return (last[0] if self._leading_tokens else last.mean(0)).cpu().numpy()

    def feature_map(self, pixels: np.ndarray) -> np.ndarray:
        with inference(self._device, may_round=True):
            output = self._run(pixels)
        if self._stages:
            stages = getattr(output, "reshaped_hidden_states", None) or output.hidden_states
            sizes = {stage.shape[2]: stage for stage in stages}
            return join_stages(list(sizes.values()), len(pixels))
        rows, columns = pixels.shape[0] // self.patch, pixels.shape[1] // self.patch
        tokens = output.last_hidden_state[0, self._leading_tokens :]
        if len(tokens) != rows * columns:
            raise ValueError(f"it gives {len(tokens)} tokens for {rows * columns} patches")
        return tokens.float().cpu().numpy().reshape(rows, columns, -1)

    def _run(self, pixels: np.ndarray) -> Any:
        batch = as_batch(pixels, self._files.mean, self._files.std, self._device)
        return self._model(pixel_values=batch, output_hidden_states=self._stages, **self._options)


def _architecture(config_class: Any, given: dict[str, Any]) -> dict[str, Any]:
    """The settings that this architecture declares. Those common to all networks are left out,
    since they can choose a kernel to download or a file to unpickle."""
    from transformers import PretrainedConfig

    own = inspect.signature(config_class).parameters.keys()
    names = own - inspect.signature(PretrainedConfig).parameters.keys() - {"kwargs"}
    settings = {name: value for name, value in given.items() if name in names}
    for name, part_class in config_class.sub_configs.items():
        # Older files of CLIP keep the part's true settings under a second name.
        part = (given.get(name) or {}) | (given.get(f"{name}_dict") or {})
        settings[name] = _architecture(part_class, part)
    return settings
