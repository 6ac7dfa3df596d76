"""The pieces of a transformer in floats, for the clients' logits to be compared with."""

import numpy as np


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def rms_norm(x):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5)


def attend(q, k, v, heads):
    """Causal attention. Each argument has a row for each token."""
    q, k, v = (x.reshape(len(x), heads, -1).swapaxes(0, 1) for x in (q, k, v))
    scores = q @ k.swapaxes(1, 2) / np.sqrt(q.shape[-1])
    scores += np.triu(np.full(scores.shape[1:], -np.inf), 1)
    return (softmax(scores) @ v).swapaxes(0, 1).reshape(scores.shape[1], -1)


def errors(actual, expected):
    """The relative error of each row."""
    return np.linalg.norm(actual - expected, axis=-1) / np.linalg.norm(expected, axis=-1)
