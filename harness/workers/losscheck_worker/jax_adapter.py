"""Candidates that turn JAX arrays into a loss, with the gradient taken by `jax.vjp`."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from .adapter import Adapter, Call, Result, Timer, wall_seconds
from .function import Function, outputs_of

Arrays = dict[str, Any]


def choose_device(device: str) -> Any:
    if not hasattr(jax, "enable_x64"):
        raise ImportError(f"JAX {jax.__version__} is too old: losscheck needs 0.8 or later")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Other candidates share the card.
    kind, _, index = device.partition(":")
    return jax.devices(kind)[int(index or 0)]


@contextlib.contextmanager
def full_precision(call: Call) -> Iterator[None]:
    """JAX takes its precision from switches, not from its inputs. By default a GPU may multiply in TF32."""
    with jax.enable_x64(call.dtype == "float64"), jax.default_matmul_precision("highest"):
        yield


class JaxFunction(Adapter):
    def __init__(self, function: Callable[..., Any], device: str) -> None:
        self.device = device
        self.place = choose_device(device)
        self.environment = {} if device == "cpu" else {"gpu": self.place.device_kind}
        self.functions = [Function(function)]
        self.compiled: dict[str, Callable[[Arrays], Arrays]] = {}
        self.can_be_jitted = True

    def upload(self, call: Call) -> Arrays:
        # JAX copies its inputs into a layout of its own.
        if call.layout != "dense" or call.graph:
            raise NotImplementedError("this layout")
        views = {name: placed.view() for name, placed in call.inputs.items()}
        for name, placed in call.inputs.items():
            if placed.dtype == "bfloat16":
                views[name] = views[name].view(jax.numpy.bfloat16)
        return {name: jax.device_put(view, self.place) for name, view in views.items()}

    def step_for(self, call: Call) -> Callable[[Arrays], Arrays]:
        """From the inputs to the outputs and the gradients. All that is no array is a constant in it."""
        lists = {
            source["array"]: call.inputs[source["array"]].view()
            for source in call.arguments.values()
            if source.get("as_list")
        }
        function, arguments, spec = self.function_for(call), call.arguments, call.spec

        def step(arrays: Arrays) -> Arrays:
            def forward(leaves: Arrays) -> tuple[Arrays, Arrays]:
                outputs = outputs_of(function(arguments, {**arrays, **leaves, **lists}), ("loss",))
                return {name: value for name, value in outputs.items() if name in spec.upstream}, outputs

            roots, pull_back, outputs = jax.vjp(forward, {name: arrays[name] for name in spec.gradients}, has_aux=True)
            if not roots or any(root.shape != arrays[spec.upstream[name]].shape for name, root in roots.items()):
                return dict(outputs)
            (gradients,) = pull_back(
                {name: arrays[spec.upstream[name]].astype(root.dtype) for name, root in roots.items()}
            )
            return {**outputs, **{spec.gradients[name]: gradient for name, gradient in gradients.items()}}

        if not self.can_be_jitted:
            return step
        key = json.dumps([call.op, arguments, {name: values.tolist() for name, values in lists.items()}])
        return self.compiled.setdefault(key, jax.jit(step))

    def run(self, call: Call) -> Result:
        with full_precision(call):
            arrays = self.upload(call)
            try:
                outputs = self.step_for(call)(arrays)
            except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
                # It reads its lengths in Python. That is slow, and no fault.
                self.can_be_jitted = False
                outputs = self.step_for(call)(arrays)
            result = Result({name: np.asarray(value) for name, value in outputs.items()})
        result.route = "" if self.can_be_jitted else "not jitted"
        result.bfloat16 = tuple(name for name, array in result.outputs.items() if array.dtype.name == "bfloat16")
        for name in result.bfloat16:
            result.outputs[name] = np.ascontiguousarray(result.outputs[name]).view(np.int16)
        return result

    def timer(self, call: Call) -> Timer:
        with full_precision(call):
            arrays = self.upload(call)
        compiled = self.step_for(call)

        def step() -> None:
            with full_precision(call):
                jax.block_until_ready(compiled(arrays))

        return Timer(lambda: wall_seconds(step))
