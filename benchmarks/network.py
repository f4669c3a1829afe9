"""DINOv2 in our integer kernels, against PyTorch and ONNX Runtime's int8, on one thread.

    pip install ".[deep]" onnx onnxruntime && python benchmarks/network.py DATA

DATA holds voc2007. Use an idle machine. A ratio is PyTorch's time over that row's.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

import numpy as np
import torch
import transformers
from _timing import race, require
from PIL import Image
from run import cpu_name

import dpmbias as db
from dpmbias.features import Network, vector_paths
from dpmbias.features._networks.backbone import as_batch
from dpmbias.features._networks.hub import DINOV2, find_files

WORKING_SIZE = (448, 336)  # of a 500×375 photo
PHOTOS = 5  # over which the cosine is averaged
ROUNDS = 5
COMMAND = "from dpmbias.cli import main; main()"
THROUGH_PYTORCH = (
    "from dpmbias.features._networks import dinov2; dinov2.runs_in_integers = lambda _: False; "
)

MapFunction = Callable[[np.ndarray], np.ndarray]


class PatchTokens(torch.nn.Module):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.model = transformers.AutoModel.from_pretrained(folder)

    def forward(self, batch: Any) -> Any:
        return self.model(batch).last_hidden_state[0, 1:]


def peers(example: np.ndarray, folder: Path) -> dict[str, MapFunction]:
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    onnxruntime.disable_telemetry_events()
    files = find_files(DINOV2)
    model = PatchTokens(files.folder).eval()
    batch = partial(as_batch, mean=files.mean, std=files.std, device="cpu")
    torch.onnx.export(model, (batch(example),), folder / "float.onnx", dynamo=False)
    quantize_dynamic(
        folder / "float.onnx",
        folder / "int8.onnx",
        op_types_to_quantize=["MatMul"],
        per_channel=True,
        reduce_range="avx512vnni" not in vector_paths(),  # Its sums would saturate.
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "int8.onnx", options, ["CPUExecutionProvider"])
    input_name = session.get_inputs()[0].name

    @torch.inference_mode()
    def pytorch(pixels: np.ndarray) -> np.ndarray:
        return model(batch(pixels)).numpy()

    def onnx(pixels: np.ndarray) -> np.ndarray:
        return session.run(None, {input_name: batch(pixels).numpy()})[0]

    return {"PyTorch": pytorch, "ONNX Runtime, int8": onnx}


def on_path(network: Network, path: str, pixels: np.ndarray) -> np.ndarray:
    with mock.patch.dict(os.environ, DPMBIAS_VECTOR_PATH=path):
        cells = network.feature_map(pixels)
    return cells.reshape(-1, cells.shape[2])


def compare_maps(photos: list[np.ndarray], folder: Path) -> None:
    runners, network = peers(photos[0], folder), Network.open("dinov2")
    for path in vector_paths():
        runners[f"dpmbias, {path}"] = partial(on_path, network, path)
    maps = {name: np.vstack(list(map(run, photos))) for name, run in runners.items()}
    seconds = race({name: partial(run, photos[0]) for name, run in runners.items()}, ROUNDS)
    print("\n| a 500×375 photo | seconds | ratio | mean cosine to PyTorch |\n|---|---|---|---|")
    for name, cells in maps.items():
        cosine = torch.cosine_similarity(torch.tensor(cells), torch.tensor(maps["PyTorch"])).mean()
        ratio = seconds["PyTorch"] / seconds[name]
        print(f"| {name} | {seconds[name]:.3f} | {ratio:.1f}× | {cosine:.3f} |", flush=True)


def compare_commands(dataset: db.Dataset, photo: Path, folder: Path) -> None:
    """A new process, from its start until it has printed the boxes of one photo."""
    cars = db.Dataset([sample for sample in dataset.for_training() if sample.has("car")][:12])
    db.Detector("car", features="dinov2", working_size=336).fit(cars).save(folder / "car.npz")

    def predict(code: str) -> None:
        arguments = ["predict", folder / "car.npz", photo, "--no-cache", "--json", "--threshold=-2"]
        printed = subprocess.check_output([sys.executable, "-c", code, *arguments])
        require(b'"score"' in printed, "a command found no box")

    calls = {"PyTorch": THROUGH_PYTORCH + COMMAND, "dpmbias": COMMAND}
    seconds = race({name: partial(predict, code) for name, code in calls.items()}, ROUNDS)
    print("\n| from the command's start to its first box | seconds | ratio |\n|---|---|---|")
    for name, its in seconds.items():
        print(f"| {name} | {its:.2f} | {seconds['PyTorch'] / its:.1f}× |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of datasets")
    dataset = db.load_dataset(parser.parse_args().data / "voc2007")
    samples = [sample for sample in dataset.for_testing() if sample.size == (500, 375)][:PHOTOS]
    photos = [np.asarray(Image.fromarray(s.read()).resize(WORKING_SIZE)) for s in samples]
    print(f"CPU: {cpu_name()}. PyTorch {torch.__version__}.")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DPMBIAS_CACHE"] = folder
        compare_maps(photos, Path(folder))
        compare_commands(dataset, samples[0].path, Path(folder))


if __name__ == "__main__":
    main()
