"""Fitting the small perceptrons that refine and rescore boxes."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from dpmbias._parallel import stop_if_cancelled
from dpmbias.detection._refinement import Layers, activations, expected_errors

# From a batch's outputs and targets, to the gradient of each example's loss by its outputs.
Loss = Callable[[np.ndarray, np.ndarray], np.ndarray]

_INPUT_STEPS = 32  # Inputs are held as bytes, with so many steps to a unit.
_BATCH = 256  # examples
_EPOCHS = 10
_FEWEST_STEPS = 300
_MOST_STEPS = 4000
_LEARNING_RATE = 3e-3  # at its peak


def as_bytes(inputs: np.ndarray) -> np.ndarray:
    return np.rint(_INPUT_STEPS * inputs).clip(-127, 127).astype(np.int8)


def fit_perceptron(
    sizes: Sequence[int], inputs: np.ndarray, targets: np.ndarray, loss: Loss, weight_decay: float
) -> Layers:
    """AdamW on inputs from `as_bytes`.

    The learning rate rises for a twentieth of the steps, and then falls to zero.
    """
    random = np.random.default_rng(0)
    layers = tuple(
        np.r_[random.normal(0, rows**-0.5, (rows, columns)), np.zeros((1, columns))].astype("f4")
        for rows, columns in pairwise(sizes)
    )
    layers[-1][:] *= 0.1
    moments = [np.zeros((2, *layer.shape), np.float32) for layer in layers]
    steps = int(np.clip(_EPOCHS * len(inputs) // _BATCH, _FEWEST_STEPS, _MOST_STEPS))
    for step in range(1, steps + 1):
        stop_if_cancelled()
        batch = random.integers(len(inputs), size=_BATCH)
        floats = inputs[batch].astype(np.float32)
        floats *= 1 / _INPUT_STEPS
        gradients = loss_gradients(layers, floats, targets[batch], loss)
        rate = _LEARNING_RATE * min(20 * step / steps, 1 - step / (steps + 1))
        corrected = rate * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for layer, gradient, (mean, square) in zip(layers, gradients, moments, strict=True):
            # The small terms keep an idle unit's moments from sinking to slow, subnormal floats.
            mean += 0.1 * (gradient + 1e-20 - mean)
            square += 0.01 * (gradient * gradient + 1e-16 - square)
            layer[:-1] *= 1 - rate * weight_decay
            layer -= corrected * mean / np.sqrt(square)
    return layers


def loss_gradients(
    layers: Layers, inputs: np.ndarray, targets: np.ndarray, loss: Loss
) -> list[np.ndarray]:
    """Each layer's gradient of the mean loss."""
    *seen, outputs = activations(layers, inputs)
    upstream, gradients = loss(outputs, targets) / len(inputs), []
    for layer, values in zip(layers[::-1], seen[::-1], strict=True):
        gradients.append(np.vstack([values.T @ upstream, upstream.sum(axis=0)]))
        if values is not inputs:
            upstream = (upstream @ layer[:-1].T) * (values > 0)
    return gradients[::-1]


def laplace_loss(outputs: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """The `Loss` of a shift and a spread: the negative log-likelihood of a Laplace distribution.

    A shift's gradient is divided only by the root of its expected error, so that hard sides are
    not given up.
    """
    misses, errors = outputs[:, 0] - shifts, expected_errors(outputs[:, 1])
    of_shifts = np.sign(misses) / np.sqrt(errors * np.e)
    of_spreads = 0.3 * (1 - np.abs(misses) / errors).clip(-5)
    return np.column_stack([of_shifts, of_spreads])


def logistic_loss(logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The `Loss` of one logit: its cross-entropy with a target between 0 and 1."""
    return 0.5 + 0.5 * np.tanh(logits / 2) - targets[:, None]
