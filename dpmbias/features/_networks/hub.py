"""A network's files, from a folder or from one revision of a repository on the Hugging Face hub."""

import math
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dpmbias.features._cache import digest
from dpmbias.features._networks.backbone import CONFIG, WEIGHTS, file_sha256, read_config

DINOV2 = "facebook/dinov2-small"
_PINNED = {DINOV2: "ed25f3a31f01632728cabb09d1542f84ab7b0056"}
_PREPROCESSING = "preprocessor_config.json"
_IMAGENET_MEAN = [0.485, 0.456, 0.406]
_IMAGENET_STD = [0.229, 0.224, 0.225]
_REPOSITORY = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_COMMIT = re.compile("[0-9a-f]{40}")


class NetworkFiles(NamedTuple):
    """A `transformers` checkpoint. `source` is its folder, or REPOSITORY@COMMIT."""

    source: str
    folder: Path
    config: dict[str, Any]
    mean: list[float]
    std: list[float]
    fingerprint: str


def find_files(source: str) -> NetworkFiles:
    """The files of an absolute folder, a REPOSITORY or a REPOSITORY@REVISION."""
    if os.path.isabs(source):
        folder = Path(source)
        if not ((folder / WEIGHTS).is_file() and (folder / CONFIG).is_file()):
            raise ValueError(f"it is not a folder that holds {WEIGHTS} and {CONFIG}")
    else:
        repository, _, revision = source.partition("@")
        folder = hub_file(repository, CONFIG, revision or _PINNED.get(repository)).parent
        commit = folder.name
        _optional_hub_file(repository, _PREPROCESSING, commit)
        hub_file(repository, WEIGHTS, commit)
        source = f"{repository}@{commit}"
    config = read_config(folder / CONFIG)
    if "quantization_config" in config:
        raise ValueError("its weights are quantized; only floats are read")
    mean, std = _normalization(folder / _PREPROCESSING)
    fingerprint = digest(config["model_type"], file_sha256(folder / WEIGHTS), mean, std)
    return NetworkFiles(source, folder, config, mean, std, fingerprint)


def hub_file(repository: str, name: str, revision: str | None = None) -> Path:
    """A file of the hub. One that was downloaded before needs no connection."""
    if (path := _optional_hub_file(repository, name, revision)) is None:
        raise ValueError(f"its repository has no {name}")
    return path


def _optional_hub_file(repository: str, name: str, revision: str | None) -> Path | None:
    """None only if the hub itself has said that there is no such file."""
    from huggingface_hub.constants import HF_HUB_CACHE

    if not _REPOSITORY.fullmatch(repository):
        raise ValueError("it is neither a folder nor the name of a repository")
    # Importing the hub's client takes longer than a prediction, so look in its cache first.
    if revision and _COMMIT.fullmatch(revision):
        snapshots = Path(HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "snapshots")
        if (snapshots / revision / name).is_file():
            return snapshots / revision / name

    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    known = try_to_load_from_cache(repository, name, revision=revision)
    if known is not None:
        return Path(known) if isinstance(known, str) else None
    try:
        return Path(hf_hub_download(repository, name, revision=revision))
    except errors.LocalEntryNotFoundError as error:
        raise ValueError(
            f"its {name} is not on this machine, and the Hugging Face hub can't be reached. "
            f"Connect once; or run `hf download {repository} --revision {revision or 'main'} "
            "--local-dir FOLDER` on another machine, copy FOLDER here, and name it in --features, "
            "as in hf:FOLDER or timm:FOLDER"
        ) from error
    except errors.EntryNotFoundError:
        return None


def _normalization(path: Path) -> tuple[list[float], list[float]]:
    """The mean and deviation of RGB from 0 to 1. Without such a file, they are ImageNet's."""
    if not path.is_file():
        return _IMAGENET_MEAN, _IMAGENET_STD
    given = read_config(path)
    scale = given.get("rescale_factor", 1 / 255) if given.get("do_rescale", True) else 1
    if given.get("do_flip_channel_order") or not math.isclose(scale, 1 / 255, rel_tol=1e-4):
        raise ValueError(f"{path.name} asks for other pixels than RGB from 0 to 1")
    if not given.get("do_normalize", True):
        return [0.0] * 3, [1.0] * 3
    mean, std = given.get("image_mean"), given.get("image_std")
    if mean is None or std is None or not np.all(np.greater(std, 0)):
        raise ValueError(f"{path.name} gives no image_mean and positive image_std")
    return mean, std
