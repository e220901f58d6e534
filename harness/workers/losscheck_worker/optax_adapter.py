"""optax.ctc_loss, which takes logits and padding masks."""

from __future__ import annotations

import os
from typing import Any

import jax
import numpy as np
import optax

from .adapter import Adapter, Call, Result, Timer, wall_seconds


def loss_and_gradient(
    logits: Any, frame_padding: Any, labels: Any, label_padding: Any, weights: Any, blank: int
) -> Any:
    loss, pull_back = jax.vjp(lambda x: optax.ctc_loss(x, frame_padding, labels, label_padding, blank_id=blank), logits)
    return loss, pull_back(weights.astype(loss.dtype))[0]


class OptaxAdapter(Adapter):
    def __init__(self, device: str) -> None:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Other candidates share the card.
        kind, _, index = device.partition(":")
        if kind == "cpu":
            jax.config.update("jax_platforms", "cpu")
        self.device = device
        self.place = jax.devices(kind)[int(index or 0)]
        self.compiled = jax.jit(loss_and_gradient, static_argnames="blank")

    def arguments(self, call: Call) -> list[Any]:
        call.allow(("ctc",), ("float32", "float64"), ())
        if call.layout != "dense" or call.graph:
            raise NotImplementedError("this layout")
        logits, labels, weights = (call.inputs[name].view() for name in ("logits", "targets", "grad_loss"))

        def padding(size: int, lengths: str) -> Any:
            return (np.arange(size) >= call.inputs[lengths].view()[:, None]).astype(logits.dtype)

        arrays = [
            logits,
            padding(logits.shape[1], "input_lengths"),
            labels,
            padding(labels.shape[1], "target_lengths"),
            weights,
        ]
        return [jax.device_put(array, self.place) for array in arrays]

    def run(self, call: Call) -> Result:
        # optax takes its precision from this switch, not from its inputs.
        with jax.enable_x64(call.dtype == "float64"):
            loss, gradient = self.compiled(*self.arguments(call), blank=call.blank)
            return Result({"loss": np.asarray(loss), "grad": np.asarray(gradient)})

    def timer(self, call: Call) -> Timer:
        with jax.enable_x64(call.dtype == "float64"):
            arguments = self.arguments(call)

        def step() -> None:
            with jax.enable_x64(call.dtype == "float64"):
                jax.block_until_ready(self.compiled(*arguments, blank=call.blank))

        return Timer(lambda: wall_seconds(step))
