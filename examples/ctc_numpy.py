"""CTC in NumPy, as a candidate:  verify --candidate examples/ctc_numpy.py:ctc"""

from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]


def lattice(scores: Array, states: Array) -> Array:
    """The log-weight that enters each state in each frame, and after the last one."""
    may_skip = states[2:] != states[:-2]
    entering = np.full((len(scores) + 1, len(states)), -np.inf, scores.dtype)
    entering[0, :2] = 0
    for t, row in enumerate(scores):
        here, after = entering[t] + row, entering[t + 1]
        after[0], after[1:] = here[0], np.logaddexp(here[1:], here[:-1])
        after[2:] = np.where(may_skip, np.logaddexp(after[2:], here[:-2]), after[2:])
    return entering


def ctc(
    *, op: str, logits: Array, targets: Array, input_lengths: Array, target_lengths: Array, grad_loss: Array, blank: int
) -> dict[str, Array]:
    if op != "ctc":
        raise NotImplementedError
    logits = logits.astype(grad_loss.dtype)  # Half precision is computed in float32.
    loss, grad = np.empty_like(grad_loss), np.zeros_like(logits)
    for b, (frames, symbols) in enumerate(zip(input_lengths, target_lengths)):
        shifted = logits[b, :frames] - logits[b, :frames].max(1, keepdims=True)
        log_probs = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
        states = np.full(2 * symbols + 1, blank)
        states[1::2] = targets[b, :symbols]
        scores = log_probs[:, states]
        alpha, beta = lattice(scores, states), lattice(scores[::-1, ::-1], states[::-1])[-2::-1, ::-1]
        loss[b] = -alpha[-1, -1]
        if frames > 0 and np.isfinite(loss[b]):
            counts = np.zeros_like(log_probs)
            np.add.at(counts.T, states, np.exp(alpha[:-1] + scores + beta + loss[b]).T)
            grad[b, :frames] = grad_loss[b] * (np.exp(log_probs) - counts)
    return {"loss": loss, "grad": grad}
