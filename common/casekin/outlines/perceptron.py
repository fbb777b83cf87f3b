"""A network with two hidden layers, small enough to be trained in seconds."""

import itertools

import numpy as np
from numpy.random import Generator
from scipy.special import log_softmax, softmax

from casekin.arrays import Array

Layers = list[Array]  # The last row of each is its bias.
WIDTHS = 96, 64
BATCH, STEPS, RATE, DECAY = 256, 1500, 4e-3, 0.05


def log_chances(layers: Layers, inputs: Array) -> Array:
    return np.asarray(log_softmax(_forward(layers, inputs)[-1], axis=1))


def trained(inputs: Array, wanted: Array, random: Generator) -> Layers:
    """By AdamW, on the cross-entropy with the `wanted` chances."""
    sizes = inputs.shape[1], *WIDTHS, wanted.shape[1]
    layers = [
        random.normal(0, rows**-0.5, (rows + 1, columns)).astype(np.float32)
        for rows, columns in itertools.pairwise(sizes)
    ]
    means, squares = ([np.zeros_like(one) for one in layers] for _ in range(2))
    for step in range(STEPS):
        rows, rate = (
            random.integers(len(inputs), size=BATCH),
            RATE * min(step / 100, 1 - step / STEPS),
        )
        *values, scores = _forward(layers, inputs[rows])
        errors = (softmax(scores, axis=1) - wanted[rows]) / BATCH
        for layer, value, mean, square in reversed(
            [*zip(layers, values, means, squares, strict=True)]
        ):
            slope = np.vstack([value.T @ errors, errors.sum(axis=0)])
            errors = errors @ layer[:-1].T * (value > 0)
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope**2 - square)
            layer -= rate * (mean / (np.sqrt(square) + 1e-8) + DECAY * layer)
    return layers


def _forward(layers: Layers, inputs: Array) -> list[Array]:
    values = [inputs]
    for layer in layers:
        sums = values[-1] @ layer[:-1] + layer[-1]
        values.append(sums if layer is layers[-1] else np.maximum(sums, 0))
    return values
