"""Pictures for a network's templates, which have no strokes to draw: the boxes they reward most."""

from functools import cache

import numpy as np

from dpmbias.detection._settings import PATCHES
from dpmbias.detection._training.trainer import Trainer
from dpmbias.svm import WORLD

PATCH_SIDE = 64


def rewarded_patches(trainer: Trainer) -> dict[str, list[list[np.ndarray]]]:
    """For each component, the training boxes with the highest product with a vector, best first.

    The keys are "w:NAME" for w_vw and each w_i, and "+:NAME" and "-:NAME" for Δ_i and -Δ_i. Every
    patch is stretched to a square, and no two of a row come from one image.
    """
    from PIL import Image

    positives, weights = trainer.positives, trainer.weights

    @cache
    def patch(index: int) -> np.ndarray:
        positive = positives.boxes[index]
        pixels = trainer.images[positive.image].sample.read_or_skip()
        picture = Image.new("RGB", (1, 1)) if pixels is None else Image.fromarray(pixels)
        x0, y0, x1, y1 = positive.box.tolist()
        cut = picture.crop((int(x0), int(y0), int(x1) + 1, int(y1) + 1))
        return np.asarray(cut.resize((PATCH_SIDE, PATCH_SIDE)))

    def best(responses: np.ndarray, component: int) -> list[np.ndarray]:
        order = np.argsort(-responses, kind="stable")
        order = order[positives.components[order] == component]
        firsts = np.sort(np.unique(positives.images[order], return_index=True)[1])
        return [patch(index) for index in order[firsts[:PATCHES]].tolist()]

    vectors = {f"w:{WORLD}": weights.world}
    for name, bias in weights.biases.items():
        if bias.any():
            vectors |= {f"w:{name}": weights[name], f"+:{name}": bias, f"-:{name}": -bias}
    responses = {key: trainer.cache.positive_responses(vector) for key, vector in vectors.items()}
    components = range(len(trainer.mixture.shapes))
    return {key: [best(its, c) for c in components] for key, its in responses.items()}
