"""The real DINOv2, which is downloaded once, and small random networks of other families."""

import importlib.util
import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import dpmbias as db
from dpmbias.features import Network, byte_map
from dpmbias.features._networks.hf_models import CLASS_TOKENS, IN_STAGES, TransformersBackbone
from dpmbias.features._networks.hub import find_files

needs_deep = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ("timm", "transformers"))), reason="needs dpmbias[deep]"
)


def cosines(a, b):
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def test_without_the_extra_the_error_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    (tmp_path / "config.json").write_text('{"model_type": "vit"}')
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(db.InputError, match=r'pip install "\.\[deep\]"'):
        Network.open(f"hf:{tmp_path}").load()


@needs_deep
def test_maps_and_vectors_are_transformers_own_tokens(data):
    import torch
    from transformers import AutoModel

    photo = Image.open(min((data / "voc2007/JPEGImages").iterdir())).convert("RGB")
    pixels = np.asarray(photo.resize((224, 224)))
    batch = torch.tensor((pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float()
    peer = AutoModel.from_pretrained("facebook/dinov2-small")
    tokens = peer(batch.permute(2, 0, 1)[None]).last_hidden_state[0].detach().numpy()
    network = Network.open("dinov2")
    cells = byte_map(network, None, (224, 224), lambda: pixels).values * 1.0
    assert cosines(cells, tokens[1:].reshape(16, 16, -1)).mean() > 0.997
    assert cosines(network.pooled(pixels), tokens[0]) > 0.995
    # This is what another device runs.
    in_floats = TransformersBackbone(find_files("facebook/dinov2-small"), "cpu")
    np.testing.assert_allclose(in_floats.pooled(pixels), tokens[0], atol=1e-3)
    with pytest.raises(db.InputError, match="'no-such-device' can't be used"):
        network.on("no-such-device")


def test_dinov2_beats_hog_on_a_few_dozen_photos(data, cli, tmp_path):
    voc, classes = db.load_dataset(data / "voc2007"), ["car", "person"]
    train, test = (
        db.Dataset([s for s in voc.select(split) if s.has("car") or s.has("person")][:count])
        for split, count in (("train", 24), ("val", 16))
    )
    model = db.Detector(classes, features="dinov2").fit(train)
    assert model.score(test) > max(0.35, 0.15 + db.Detector(classes).fit(train).score(test))

    model.save(tmp_path / "m.npz")
    cli("plot", tmp_path / "m.npz", "-o", tmp_path / "m.png")
    arguments = ["predict", tmp_path / "m.npz", test[0].path, "--json", "--threshold", "-1"]
    cli(*arguments, "--heatmap", "--draw", tmp_path)
    code = "import sys; sys.modules['torch'] = None; from dpmbias.cli import main; main()"
    printed = subprocess.check_output([sys.executable, "-c", code, *arguments, "--no-cache"])
    scores = [row["score"] for row in json.loads(printed)["predictions"]]
    assert scores == model.predict(test[0].path, threshold=-1).scores.tolist() != []


def saved_network(kind, folder):
    import timm
    import torch
    import transformers as hf
    from timm.models import _hub

    torch.manual_seed(0)
    small = {"depths": [1] * 4, "hidden_sizes": [8, 8, 16, 24], "embedding_size": 8}
    thin = {
        "hidden_size": 24,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 8,
    }
    if kind == "hf:resnet":
        hf.ResNetModel(hf.ResNetConfig(**small)).save_pretrained(folder)
    elif kind == "hf:vit":
        hf.ViTForImageClassification(hf.ViTConfig(**thin)).save_pretrained(folder)
    else:
        _hub.save_for_hf(timm.create_model(kind[5:]), folder, safe_serialization=True)
    return f"{kind.partition(':')[0]}:{folder}"


@needs_deep
@pytest.mark.parametrize(
    ("kind", "channels"),
    [("hf:resnet", 40), ("hf:vit", 24), ("timm:test_resnet", 288), ("timm:test_vit", 64)],
)
def test_a_saved_folder_serves_both_tasks_unless_weights_are_missing(
    kind, channels, make_shapes, tmp_path
):
    from safetensors.numpy import load_file, save_file

    name, shapes = saved_network(kind, tmp_path), make_shapes(6)
    assert Network.open(name).feature_map(shapes[0].read()[:, :224]).shape == (10, 14, channels)
    assert (
        db.Detector("bar", features=name, rounds=2, working_size=160).fit(shapes).score(shapes)
        > 0.8
    )
    images = [shapes[0].read(), shapes[0].read() // 4]
    labelled = db.Dataset.from_arrays(images, labels=["bright", "dark"])
    db.Classifier(features=name).fit(labelled).save(tmp_path / "m.npz")
    assert db.load_model(tmp_path / "m.npz").predict(images[1]).classes[0] == "dark"

    weights = load_file(tmp_path / "model.safetensors")
    save_file({f"other.{k}": v for k, v in weights.items()}, tmp_path / "model.safetensors")
    with pytest.raises(db.InputError, match=r"lacks \d+ weights"):
        db.Detector("bar", features=name).fit(shapes)


def save_small_network(model_type, folder):
    import torch
    import transformers as hf

    torch.manual_seed(0)
    settings = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
    settings |= {"intermediate_size": 8, "patch_size": 16, "image_size": 224}
    if model_type in ("clip", "siglip"):
        text = settings | {"vocab_size": 50000, "hidden_size": 4}
        settings = {"vision_config": settings, "text_config": text}
    elif model_type in ("swin", "swinv2"):
        settings = {"depths": [1] * 4, "embed_dim": 4, "num_heads": [1] * 4}
    elif model_type in IN_STAGES:
        settings = {"depths": [1] * 4, "hidden_sizes": [32, 64, 128, 256], "embed_dim": 32}
        settings |= {"num_groups": 2, "groups_width": 8, "num_attention_heads": [1] * 4}
    elif model_type in ("dinov2_with_registers", "dinov3_vit"):
        settings["num_register_tokens"] = 3
    model = hf.AutoModel.from_config(hf.AutoConfig.for_model(model_type, **settings))
    with torch.no_grad():
        for name, tensor in model.named_parameters():
            if "position_embeddings" in name or "cls_token" in name:
                tensor.normal_(std=0.02)
    model.save_pretrained(folder)
    return model.eval()


@needs_deep
@pytest.mark.parametrize("model_type", [*CLASS_TOKENS, *IN_STAGES])
def test_each_known_layout_puts_a_mark_in_its_cell(model_type, tmp_path):
    import torch

    peer = save_small_network(model_type, tmp_path)
    network = Network.open(f"hf:{tmp_path}")
    pixels = np.random.default_rng(0).integers(100, 140, (224, 288, 3), np.uint8)
    marked = pixels.copy()
    marked[160:176, 64:80] = 255, 0, 0
    change = np.abs(network.feature_map(marked) - network.feature_map(pixels)).sum(axis=2)
    assert change.shape == (14, 18)
    cell = np.unravel_index(change.argmax(), change.shape)
    assert np.abs(np.subtract(cell, (10, 4))).max() <= (2 if model_type in IN_STAGES else 0)

    square = marked[:, :224]
    batch = torch.tensor((square / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float()
    with torch.no_grad():
        output = getattr(peer, "vision_model", peer)(batch.permute(2, 0, 1)[None])
    last = output.last_hidden_state[0].numpy()
    if last.ndim == 3:
        expected = last.mean(axis=(1, 2))
    else:
        expected = last[0] if len(last) > 14 * 14 else last.mean(axis=0)
    np.testing.assert_allclose(network.pooled(square), expected, atol=1e-3 * np.abs(expected).max())


@needs_deep
@pytest.mark.parametrize("model_type", ["vit", "clip"])
def test_a_configuration_chooses_no_kernel_and_no_pickle(model_type, tmp_path, monkeypatch):
    save_small_network(model_type, tmp_path)
    pixels = np.full((32, 32, 3), 99, np.uint8)
    expected = Network.open(f"hf:{tmp_path}").feature_map(pixels)
    for loader in ("torch.load", "transformers.integrations.hub_kernels.get_kernel"):
        monkeypatch.setattr(loader, lambda *_, **__: pytest.fail("it was loaded"), raising=False)
    (tmp_path / "adapter_model.bin").touch()
    config = json.loads((tmp_path / "config.json").read_text())
    for settings in (config, config.get("vision_config", {})):
        settings["attn_implementation"] = settings["_attn_implementation"] = "example/kernel"
        settings["transformers_weights"] = "adapter_model.bin"
    (tmp_path / "config.json").write_text(json.dumps(config))
    np.testing.assert_array_equal(Network.open(f"hf:{tmp_path}").feature_map(pixels), expected)
