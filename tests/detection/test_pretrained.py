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

needs_deep = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ("timm", "transformers"))), reason="needs dpmbias[deep]"
)


def cosines(a, b):
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def test_without_the_extra_the_error_says_what_to_install(drawn, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(db.InputError, match=r'pip install "\.\[deep\]"'):
        db.Detector("car", features="dinov2").fit(drawn)


@needs_deep
def test_maps_and_vectors_are_transformers_own_tokens(drawn):
    import torch
    from transformers import AutoModel

    pixels = np.asarray(Image.fromarray(drawn[0][0].read()).resize((224, 224)))
    batch = torch.tensor((pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float()
    peer = AutoModel.from_pretrained("facebook/dinov2-small")
    tokens = peer(batch.permute(2, 0, 1)[None]).last_hidden_state[0].detach().numpy()
    network = Network.open("dinov2")
    assert (
        cosines(
            byte_map(network, None, (224, 224), lambda: pixels).values * 1.0,
            tokens[1:].reshape(16, 16, -1),
        ).min()
        > 0.99
    )
    np.testing.assert_allclose(network.pooled(pixels), tokens[0], atol=1e-3)
    with pytest.raises(db.InputError, match="'no-such-device' can't be used"):
        network.on("no-such-device")


@needs_deep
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
    # With its map in the cache, an image needs no PyTorch.
    code = "import sys; sys.modules['torch'] = None; from dpmbias.cli import main; main()"
    printed = subprocess.check_output([sys.executable, "-c", code, *arguments])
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
