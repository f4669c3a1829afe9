"""DINOv2 (Oquab et al., 2023) from its safetensors, run by the integer kernels of vit_forward.c."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from dpmbias.features._networks import _vit
from dpmbias.features._networks.backbone import CONFIG, WEIGHTS, central_square
from dpmbias.features._networks.hub import NetworkFiles
from dpmbias.features._simd import path_index, vector_path

_ARITHMETIC_REVISION = 1  # part of the cache's keys: raise it when the kernels' results change
_WIDEST = 768  # channels of DINOv2-base, the largest whose quantization error has been measured
_REMEMBERED_SHAPES = 16  # position tables, of about 1 MB each
_CUBIC = -0.75  # the parameter of PyTorch's bicubic kernel; Pillow's is -0.5
# Those of the `transformers` library, for what a configuration leaves out.
_DEFAULTS: dict[str, Any] = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "mlp_ratio": 4,
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-6,
    "patch_size": 14,
    "qkv_bias": True,
    "use_swiglu_ffn": False,
}


def arithmetic() -> tuple[int, bool]:
    """What decides the kernels' rounding. All vector paths but the portable one agree."""
    return _ARITHMETIC_REVISION, vector_path() == "portable"


def runs_in_integers(config: dict[str, Any]) -> bool:
    """Whether the kernels can run the network of this configuration, on this CPU."""
    config = _DEFAULTS | config
    return bool(
        _vit.CPU_IS_SUPPORTED
        and config["model_type"] == "dinov2"
        and config["hidden_size"] == config["num_attention_heads"] * _vit.HEAD_WIDTH
        and config["hidden_size"] <= _WIDEST
        and config["mlp_ratio"] % 1 == 0
        and config["hidden_act"] == "gelu"
        and config["qkv_bias"]
        and not config["use_swiglu_ffn"]
    )


class _Checkpoint:
    """An open file of weights. The kernels trust their shapes, so each is checked as it is read."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._names = set(file.keys())
        # A classifier's checkpoint holds the network under a prefix.
        self._prefix = "dinov2." if "dinov2.layernorm.weight" in self._names else ""

    def holds(self, name: str) -> bool:
        return self._prefix + name in self._names

    def read(self, name: str, *shape: int | None) -> np.ndarray:
        if not self.holds(name):
            raise ValueError(f"{WEIGHTS} lacks weights, such as {name}")
        tensor = np.asarray(self._file.get_tensor(self._prefix + name), np.float32)
        if tensor.ndim != len(shape) or any(
            wanted not in (found, None) for found, wanted in zip(tensor.shape, shape, strict=True)
        ):
            raise ValueError(f"{name} has the shape {tensor.shape}, which {CONFIG} does not give")
        if not np.isfinite(tensor).all():
            raise ValueError(f"{name} has values that are not finite")
        return tensor

    def linear(self, name: str, outputs: int, inputs: int) -> tuple[np.ndarray, np.ndarray]:
        return self.read(f"{name}.weight", outputs, inputs), self.read(f"{name}.bias", outputs)

    def norm(self, name: str, width: int) -> np.ndarray:
        return np.stack([self.read(f"{name}.weight", width), self.read(f"{name}.bias", width)])


class IntegerDinov2:
    """The quantized network. vit.h describes its arrays."""

    def __init__(self, files: NetworkFiles) -> None:
        from safetensors import safe_open

        config = _DEFAULTS | files.config
        self.patch = int(config["patch_size"])
        self._width = width = int(config["hidden_size"])
        self._epsilon = float(config["layer_norm_eps"])
        layers = int(config["num_hidden_layers"])
        slices = int(config["mlp_ratio"])
        if min(self.patch, width, layers, slices) < 1:
            raise ValueError(f"{CONFIG} gives a size below 1")
        matrices = 4 + 2 * slices
        self._blocks = np.empty((layers, matrices, _vit.matrix_bytes(width)), np.uint8)
        self._scales = np.empty((layers, matrices, width), np.float32)
        self._biases = np.empty((layers, matrices, width), np.float32)
        self._norms = np.empty((2 * layers + 1, 2, width), np.float32)
        with safe_open(files.folder / WEIGHTS, "numpy") as file:
            checkpoint = _Checkpoint(file)
            if checkpoint.holds(f"encoder.layer.{layers}.norm1.weight"):
                raise ValueError(f"{WEIGHTS} has more than the {layers} layers that {CONFIG} gives")
            self._read_embeddings(checkpoint, files)
            for layer in range(layers):
                self._read_attention(checkpoint, layer)
                self._read_mlp(checkpoint, layer, slices)
            self._norms[-1] = checkpoint.norm("layernorm", width)
        self._positions = lru_cache(_REMEMBERED_SHAPES)(self._resized_positions)

    def pooled(self, pixels: np.ndarray) -> np.ndarray:
        """The class token of the central square."""
        return self._tokens(central_square(pixels, self.patch))[-1].copy()

    def feature_map(self, pixels: np.ndarray) -> np.ndarray:
        return self._tokens(pixels)[:-1].reshape(len(pixels) // self.patch, -1, self._width)

    def _tokens(self, pixels: np.ndarray) -> np.ndarray:
        rows, columns = pixels.shape[0] // self.patch, pixels.shape[1] // self.patch
        if not rows or not columns or pixels.shape[2:] != (3,):
            raise ValueError(f"an image of the shape {pixels.shape} holds no RGB patch")
        return _vit.forward(
            path_index(),
            np.ascontiguousarray(pixels[: rows * self.patch, : columns * self.patch]),
            self._positions(rows, columns),
            self._embedding,
            self._blocks,
            self._scales,
            self._biases,
            self._norms,
            self._epsilon,
        )

    def _resized_positions(self, rows: int, columns: int) -> np.ndarray:
        """What each patch's token starts from, then the class token."""
        table = _bicubic(_bicubic(self._position_table, rows).swapaxes(0, 1), columns)
        return np.vstack([table.swapaxes(0, 1).reshape(-1, self._width), self._class_token])

    def _read_embeddings(self, checkpoint: _Checkpoint, files: NetworkFiles) -> None:
        """The pixels' mean and deviation go into the weights, and the bias into the positions."""
        width, name = self._width, "embeddings.patch_embeddings.projection"
        filters = checkpoint.read(f"{name}.weight", width, 3, self.patch, self.patch)
        filters = filters.transpose(0, 2, 3, 1) / np.array(files.std)
        bias = checkpoint.read(f"{name}.bias", width) - (filters * files.mean).sum(axis=(1, 2, 3))
        self._embedding = np.ascontiguousarray(filters / 255, np.float32)
        positions = checkpoint.read("embeddings.position_embeddings", 1, None, width)[0]
        side = math.isqrt(len(positions) - 1)
        self._position_table = (positions[1:] + bias.astype(np.float32)).reshape(side, side, width)
        self._class_token = checkpoint.read("embeddings.cls_token", 1, 1, width)[0] + positions[0]

    def _read_attention(self, checkpoint: _Checkpoint, layer: int) -> None:
        width, name = self._width, f"encoder.layer.{layer}"
        self._norms[2 * layer] = checkpoint.norm(f"{name}.norm1", width)
        matrix, bias = checkpoint.linear(f"{name}.attention.attention.query", width, width)
        # The softmax takes powers of 2.
        self._quantize(layer, 0, matrix, bias, math.log2(math.e) / math.sqrt(_vit.HEAD_WIDTH))
        # The keys' bias changes no softmax, and is large enough to cost them their precision.
        matrix, _ = checkpoint.linear(f"{name}.attention.attention.key", width, width)
        self._quantize(layer, 1, matrix, 0.0, 1.0)
        matrix, bias = checkpoint.linear(f"{name}.attention.attention.value", width, width)
        self._quantize(layer, 2, matrix, bias, 1.0)
        matrix, bias = checkpoint.linear(f"{name}.attention.output.dense", width, width)
        layer_scale = checkpoint.read(f"{name}.layer_scale1.lambda1", width)
        self._quantize(layer, 3, matrix, bias, layer_scale)

    def _read_mlp(self, checkpoint: _Checkpoint, layer: int, slices: int) -> None:
        width, name = self._width, f"encoder.layer.{layer}"
        self._norms[2 * layer + 1] = checkpoint.norm(f"{name}.norm2", width)
        first, first_bias = checkpoint.linear(f"{name}.mlp.fc1", slices * width, width)
        second, second_bias = checkpoint.linear(f"{name}.mlp.fc2", width, slices * width)
        layer_scale = checkpoint.read(f"{name}.layer_scale2.lambda1", width)
        for index in range(slices):
            hidden = slice(index * width, (index + 1) * width)
            self._quantize(layer, 4 + 2 * index, first[hidden], first_bias[hidden], 1.0)
            self._quantize(
                layer, 5 + 2 * index, second[:, hidden], second_bias / slices, layer_scale
            )

    def _quantize(
        self,
        layer: int,
        number: int,
        matrix: np.ndarray,
        bias: np.ndarray | float,
        gain: np.ndarray | float,
    ) -> None:
        """Store the linear layer `gain * (matrix @ x + bias)`."""
        _vit.quantize(
            path_index(), matrix, self._blocks[layer, number], self._scales[layer, number]
        )
        self._scales[layer, number] *= gain
        self._biases[layer, number] = gain * bias


def _bicubic(table: np.ndarray, length: int) -> np.ndarray:
    """Resize the first of three axes as PyTorch does: no antialiasing, and the edges repeated."""
    centres = (np.arange(length) + 0.5) * len(table) / length - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)[:, None]
    distance = np.abs(centres - taps)
    near = ((_CUBIC + 2) * distance - (_CUBIC + 3)) * distance**2 + 1
    far = _CUBIC * (distance - 1) * (distance - 2) ** 2
    weights = np.where(distance <= 1, near, far).astype(np.float32)
    resized = np.zeros((length, *table.shape[1:]), np.float32)
    for tap, weight in zip(taps.clip(0, len(table) - 1), weights, strict=True):
        resized += table[tap] * weight[:, None, None]
    return resized
