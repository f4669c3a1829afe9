"""DINOv2 in the integer kernels, against the same network in NumPy's float64; and its files."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import huggingface_hub
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file
from scipy.special import ndtr, softmax

import dpmbias as db
from dpmbias.features import Network, byte_map, stored_bytes, vector_paths
from dpmbias.features._networks.hub import find_files

MEAN = [0.485, 0.456, 0.406]
STD = [0.229, 0.224, 0.225]


def oracle(weights, pixels):
    """The class token, then each patch's."""
    w = {name: tensor.astype(float) for name, tensor in weights.items()}

    def linear(x, name):
        return x @ w[f"{name}.weight"].reshape(-1, x.shape[1]).T + w[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-6)
        return x * w[f"{name}.weight"] + w[f"{name}.bias"]

    rows, columns = pixels.shape[0] // 14, pixels.shape[1] // 14
    patches = ((pixels / 255 - MEAN) / STD).reshape(rows, 14, columns, 14, 3)
    patches = patches.transpose(0, 2, 4, 1, 3).reshape(rows * columns, -1)
    positions = w["embeddings.position_embeddings"][0]
    side = int(len(positions) ** 0.5)
    # OpenCV's bicubic is PyTorch's.
    resized = [
        cv2.resize(channel.reshape(side, side), (columns, rows), interpolation=cv2.INTER_CUBIC)
        for channel in positions[1:].T
    ]
    x = linear(patches, "embeddings.patch_embeddings.projection")
    x += np.dstack(resized).reshape(x.shape)
    x = np.vstack([w["embeddings.cls_token"][0] + positions[0], x])
    for layer in range(sum(name.endswith("norm1.bias") for name in w)):
        at = f"encoder.layer.{layer}"
        normed = norm(x, f"{at}.norm1")
        query, key, value = (
            linear(normed, f"{at}.attention.attention.{name}")
            .reshape(len(x), -1, 64)
            .swapaxes(0, 1)
            for name in ("query", "key", "value")
        )
        attended = np.hstack(softmax(query @ key.swapaxes(1, 2) / 8, axis=2) @ value)
        x += linear(attended, f"{at}.attention.output.dense") * w[f"{at}.layer_scale1.lambda1"]
        hidden = linear(norm(x, f"{at}.norm2"), f"{at}.mlp.fc1")
        x += linear(hidden * ndtr(hidden), f"{at}.mlp.fc2") * w[f"{at}.layer_scale2.lambda1"]
    return norm(x, "layernorm")


def random_weights(width=128, ratio=2):
    """Two layers, in which every weight and bias has a large effect."""
    random, weights = np.random.default_rng(0), {}

    def add(name, *shape, mean=0.0, deviation=1.0):
        weights[name] = random.normal(mean, deviation, shape).astype(np.float32)

    def linear(name, *shape, gain=1.0):
        add(f"{name}.weight", *shape, deviation=gain / np.sqrt(np.prod(shape[1:])))
        add(f"{name}.bias", shape[0], deviation=0.3)

    def norm(name):
        add(f"{name}.weight", width, mean=1, deviation=0.3)
        add(f"{name}.bias", width, deviation=0.3)

    add("embeddings.cls_token", 1, 1, width)
    add("embeddings.position_embeddings", 1, 1 + 5 * 5, width)
    linear("embeddings.patch_embeddings.projection", width, 3, 14, 14)
    for at in ("encoder.layer.0", "encoder.layer.1"):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            linear(f"{at}.attention.{name}", width, width, gain=1.3)
        linear(f"{at}.mlp.fc1", ratio * width, width)
        linear(f"{at}.mlp.fc2", width, ratio * width)
        for number in (1, 2):
            norm(f"{at}.norm{number}")
            add(f"{at}.layer_scale{number}.lambda1", width)
    norm("layernorm")
    return weights


def save(weights, folder, **changes):
    width = len(weights["layernorm.bias"])
    config = {
        "model_type": "dinov2",
        "hidden_size": width,
        "num_attention_heads": width // 64,
        "num_hidden_layers": 2,
        "mlp_ratio": len(weights["encoder.layer.0.mlp.fc1.bias"]) // width,
    }
    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config | changes))
    return f"hf:{folder}"


def noise(rows, columns):
    return np.random.default_rng(1).integers(0, 256, (14 * rows, 14 * columns, 3), np.uint8)


def relative_errors(found, expected):
    found = found.reshape(expected.shape)
    return np.linalg.norm(found - expected, axis=-1) / np.linalg.norm(expected, axis=-1)


@pytest.mark.usefixtures("vector_path")
@pytest.mark.parametrize(("width", "ratio"), [(64, 1), (192, 4)])
def test_tokens_are_numpys_at_every_remainder_of_a_vector_and_of_a_group(width, ratio, tmp_path):
    weights = random_weights(width, ratio)
    network = Network.open(save(weights, tmp_path))
    for shape in [(1, 1), (3, 5), (4, 4), (5, 7), (9, 7), (8, 8), (3, 27), (13, 11)]:
        pixels = noise(*shape)
        errors = relative_errors(network.feature_map(pixels), oracle(weights, pixels)[1:])
        assert errors.mean() < 0.04, shape
        assert errors.max() < 0.09, shape
    pixels = noise(16, 16)
    assert relative_errors(network.pooled(pixels), oracle(weights, pixels)[0]) < 0.05


@pytest.mark.usefixtures("vector_path")
@pytest.mark.parametrize("worst", [np.eye(16)[0], np.ones(16), np.eye(16)[0] + np.eye(16)[1]])
def test_no_sum_overflows_when_weights_and_activations_are_parallel(worst, tmp_path):
    """Tokens attend evenly, to equal values; and each layer's rows are plus or minus its input."""
    weights = random_weights(128, 1)
    direction = np.tile(worst, 8).astype(np.float32)
    rows = np.outer(direction, direction) / (direction @ direction)
    for name, tensor in weights.items():
        if ".norm" in name:
            tensor[:] = 3 * direction if name.endswith("bias") else 0
        elif name.startswith("encoder") and name.endswith("weight"):
            tensor[:] = -rows if name.endswith(("dense.weight", "key.weight")) else rows
        elif name.startswith("encoder") and name.endswith("bias"):
            tensor[:] = 0
    pixels = noise(12, 12)
    found = Network.open(save(weights, tmp_path)).feature_map(pixels)
    # Equal values all round the same way, by up to 3% in a product. An overflow changes its sign.
    assert relative_errors(found, oracle(weights, pixels)[1:]).max() < 0.06


def test_threads_and_wider_vectors_give_the_same_bits(tmp_path, monkeypatch):
    name, images = save(random_weights(), tmp_path), [noise(9, side) for side in range(3, 12)]
    paths = vector_paths()[1:] or vector_paths()
    monkeypatch.setenv("DPMBIAS_VECTOR_PATH", paths[0])
    expected = list(map(Network.open(name).feature_map, images))
    for path in paths:
        monkeypatch.setenv("DPMBIAS_VECTOR_PATH", path)
        with ThreadPoolExecutor(3) as pool:
            for found, wanted in zip(
                pool.map(Network.open(name).feature_map, images), expected, strict=True
            ):
                np.testing.assert_array_equal(found, wanted)


def test_maps_of_another_arithmetic_are_not_reused(tmp_path, monkeypatch):
    network = Network.open(save(random_weights(), tmp_path))
    byte_map(network, "image.map", (28, 28), lambda: noise(2, 2))
    assert stored_bytes(network, "image.map")
    assert not stored_bytes(Network(network.name, network.fingerprint, "cuda"), "image.map")
    monkeypatch.setattr("dpmbias.features._networks.dinov2._ARITHMETIC_REVISION", 0)
    assert not stored_bytes(network, "image.map")


@pytest.mark.parametrize(
    ("config", "tensors", "message"),
    [
        ({"num_hidden_layers": 3}, {}, "lacks weights, such as encoder.layer.2"),
        ({"num_hidden_layers": 1}, {}, "more than the 1 layers"),
        ({"num_hidden_layers": 0}, {}, "below 1"),
        ({"patch_size": 16}, {}, "has the shape"),
        ({"mlp_ratio": 4}, {}, "has the shape"),
        ({}, {"layernorm.weight": np.full(128, np.nan, np.float32)}, "not finite"),
        ({"model_type": "yolos"}, {}, "token layout of 'yolos' is not known"),
        ({"quantization_config": {}}, {}, "quantized"),
    ],
)
def test_a_folder_that_would_be_misread_is_refused(config, tensors, message, tmp_path):
    name = save(random_weights() | tensors, tmp_path, **config)
    with pytest.raises(db.InputError, match=message):
        Network.open(name).load()


def test_pixels_are_normalized_as_the_folder_says_or_refused(tmp_path):
    def open_with(**settings):
        (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
        return Network.open(name)

    weights, pixels = random_weights(), noise(3, 3)
    name = save(weights, tmp_path)
    for network, standard in [
        (open_with(do_normalize=False), pixels / 255),
        (
            open_with(image_mean=[0.5] * 3, image_std=[0.5, 1, 2]),
            (pixels / 255 - 0.5) / [0.5, 1, 2],
        ),
    ]:
        expected = oracle(weights, 255 * (standard * STD + MEAN))[1:]
        assert relative_errors(network.feature_map(pixels), expected).mean() < 0.04
    for settings in ({"do_flip_channel_order": True}, {"do_rescale": False}, {"rescale_factor": 1}):
        with pytest.raises(db.InputError, match="other pixels than RGB"):
            open_with(image_mean=MEAN, image_std=STD, **settings)
    with pytest.raises(db.InputError, match="no image_mean"):
        open_with(do_resize=True)


@pytest.fixture
def offline_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    offline = partial(huggingface_hub.hf_hub_download, local_files_only=True)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    return tmp_path / "hub"


@pytest.mark.usefixtures("offline_cache")
def test_offline_and_with_no_copy_the_error_says_how_to_get_one():
    with pytest.raises(db.InputError, match="hf download facebook/dinov2-small --revision ed25f3"):
        Network.open("dinov2")


def test_a_model_keeps_its_commit_and_being_offline_changes_no_normalization(
    offline_cache, tmp_path
):
    repository, first, second = offline_cache / "models--example--net", "a" * 40, "b" * 40
    save(random_weights(), repository / "snapshots" / first)
    save(random_weights(64), repository / "snapshots" / second)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(first)
    (repository / "refs/v2").write_text(second)
    with pytest.raises(db.InputError, match=r"preprocessor_config\.json is not on this machine"):
        Network.open("hf:example/net")
    for commit in (first, second):  # The hub has said that there is no such file.
        (repository / ".no_exist" / commit).mkdir(parents=True)
        (repository / ".no_exist" / commit / "preprocessor_config.json").touch()
    assert Network.open("hf:example/net@v2").name == f"hf:example/net@{second}"

    images = [noise(4, 4), noise(4, 4) // 8]
    dataset = db.Dataset.from_arrays(images, labels=["bright", "dark"])
    db.Classifier(features="hf:example/net", cache=False).fit(dataset).save(tmp_path / "m.npz")
    (repository / "refs/main").write_text(second)
    model = db.load_model(tmp_path / "m.npz").set_params(cache=False)
    assert model.predict(images[1]).classes[0] == "dark"


@pytest.fixture(scope="module")
def dinov2_folder():
    """The real DINOv2-small, which is downloaded once."""
    try:
        return find_files(Network.open("dinov2").name.removeprefix("hf:")).folder
    except db.InputError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.mark.parametrize(("blank_rows", "cosine"), [(0, 0.997), (84, 0.99)])
def test_the_real_network_is_close_to_its_floats(blank_rows, cosine, dinov2_folder, data):
    photo = Image.open(min((data / "voc2007/JPEGImages").iterdir())).convert("RGB")
    pixels = np.array(photo.resize((252, 196)))
    pixels[:blank_rows] = 255  # Blank regions are the hardest.
    expected = oracle(load_file(dinov2_folder / "model.safetensors"), pixels)[1:]
    found = Network.open("dinov2").feature_map(pixels).reshape(expected.shape)
    lengths = np.linalg.norm(found, axis=1) * np.linalg.norm(expected, axis=1)
    assert np.mean((found * expected).sum(axis=1) / lengths) > cosine


def test_a_model_with_no_commit_finds_dinov2_and_so_does_a_copy_without_pytorch(
    dinov2_folder, tmp_path
):
    """The name and the fingerprint are those that the release f2a4922 stored."""
    shutil.copytree(dinov2_folder, tmp_path / "copy")
    code = f"""
import sys
import numpy as np
sys.modules.update(torch=None, transformers=None)
from dpmbias.features import Network
stored = Network("hf:facebook/dinov2-small", "152f5259185b46b287daef29e92f9e41")
moved = stored.found_at({f"hf:{tmp_path / 'copy'}"!r})
pixels = np.full((28, 28, 3), 90, np.uint8)
assert (stored.feature_map(pixels) == moved.feature_map(pixels)).all()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
