"""The boxes that a network's templates reward most, which figures show in place of strokes."""

import numpy as np

from dpmbias.data import image_ids
from dpmbias.detection._settings import PATCHES, TrainingBox
from dpmbias.detection._training.trainer import Trainer
from dpmbias.svm import WORLD


def rewarded_boxes(trainer: Trainer) -> dict[str, list[list[TrainingBox]]]:
    """For each component, the training boxes with the highest product with a vector, best first.

    The keys are "w:NAME" for w_vw and each w_i, and "+:NAME" and "-:NAME" for Δ_i and -Δ_i. No two
    boxes of a row come from one image.
    """
    positives, weights = trainer.positives, trainer.weights

    def best(responses: np.ndarray, component: int) -> list[TrainingBox]:
        order = np.argsort(-responses, kind="stable")
        order = order[positives.components[order] == component]
        firsts = np.sort(np.unique(positives.images[order], return_index=True)[1])
        chosen = [positives.boxes[index] for index in order[firsts[:PATCHES]]]
        ids = image_ids(trainer.images[each.image].sample for each in chosen).tolist()
        return list(map(TrainingBox, ids, (tuple(each.box.tolist()) for each in chosen)))

    vectors = {f"w:{WORLD}": weights.world}
    for name, bias in weights.biases.items():
        if bias.any():
            vectors |= {f"w:{name}": weights[name], f"+:{name}": bias, f"-:{name}": -bias}
    responses = {key: trainer.cache.positive_responses(vector) for key, vector in vectors.items()}
    components = range(len(trainer.mixture.shapes))
    return {key: [best(its, c) for c in components] for key, its in responses.items()}
