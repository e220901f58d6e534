"""The libraries on JAX. Each is judged as a user's function would be."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from .contract import contract
from .jax_adapter import JaxFunction, choose_device


def optax_adapter(device: str) -> JaxFunction:
    import optax

    @contract(op="ctc")
    def ctc_loss(logits: Any, logit_paddings: Any, targets: Any, label_paddings: Any, blank: int) -> Any:
        if logits.dtype.itemsize == 2:
            raise NotImplementedError(logits.dtype.name)
        return optax.ctc_loss(logits, logit_paddings, targets, label_paddings, blank_id=blank)

    adapter = JaxFunction(ctc_loss, device)
    adapter.version = optax.__version__
    return adapter


def keras_adapter(device: str) -> JaxFunction:
    choose_device(device)
    os.environ["KERAS_BACKEND"] = "jax"
    import keras

    @contract(op="ctc", assume="float32_math")
    def ctc_loss(logits: Any, targets: Any, input_lengths: Any, target_lengths: Any, blank: int) -> Any:
        return keras.ops.ctc_loss(targets, logits, target_lengths, input_lengths, blank)

    adapter = JaxFunction(ctc_loss, device)
    adapter.version = keras.__version__
    return adapter


JAX_LIBRARIES: dict[str, Callable[[str], JaxFunction]] = {"optax": optax_adapter, "keras": keras_adapter}
