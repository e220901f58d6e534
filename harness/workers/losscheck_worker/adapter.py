"""What the worker asks of a candidate, and the plain NumPy function as one."""

from __future__ import annotations

import dataclasses
import inspect
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .buffers import Array, Damage, Placed, find_damage


class NoBackwardError(NotImplementedError):
    """The loss was computed, and then its backward pass raised the NotImplementedError that is this one's cause."""


@dataclass
class OpSpec:
    """What the harness says about an op."""

    gradients: dict[str, str]  # From an input to its gradient.
    upstream: dict[str, str]  # From an output to the input that holds its upstream gradient.
    stages: list[str]
    inputs_of_any_loss: list[str]


@dataclass
class Call:
    op: str
    spec: OpSpec
    dtype: str
    blank: int
    options: dict[str, Any]
    inputs: dict[str, Placed]
    pipeline_width: int
    layout: str
    poison: int
    side_stream: bool
    graph: bool
    stages: bool

    def lengths(self, name: str) -> list[int]:
        return list(self.inputs[name].view().tolist())

    def allow(self, ops: tuple[str, ...], dtypes: tuple[str, ...], options: tuple[str, ...]) -> None:
        """Declares everything else unsupported."""
        for name, supported in [(self.op, ops), (self.dtype, dtypes), *((option, options) for option in self.options)]:
            if name not in supported:
                raise NotImplementedError(name)


@dataclass
class Result:
    outputs: dict[str, Array]
    route: str = ""
    damage: list[Damage] = field(default_factory=list)
    bfloat16: tuple[str, ...] = ()  # The outputs that hold bfloat16 bits.


@dataclass
class Timer:
    once: Callable[[], float]
    peak_bytes: float = 0


class Adapter:
    device = "cpu"
    environment: Mapping[str, str] = {}
    signature = inspect.Signature()  # Of a user's function.
    takes_upstream = True  # Whether such a function gets `grad_loss` and the like.

    def run(self, call: Call) -> Result:
        """Raises NotImplementedError for what it does not support."""
        raise NotImplementedError

    def timer(self, call: Call) -> Timer:
        if call.pipeline_width:
            raise NotImplementedError("it has no pipeline to time")
        return Timer(lambda: wall_seconds(lambda: self.run(call)))

    def is_usable(self) -> bool:
        """False after a fault on the device, which only a new process recovers from."""
        return True


def wall_seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def is_named(parameter: inspect.Parameter) -> bool:
    return parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)


def call_by_name(
    function: Callable[..., Any], signature: inspect.Signature, call: Call, arrays: Mapping[str, Any]
) -> Any:
    """Passes what the function has parameters for. An option that it cannot take makes the problem unsupported."""
    parameters = signature.parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    arguments = {"op": call.op, "blank": call.blank, **arrays, **call.options}
    for name in arguments:
        if not takes_all and name not in parameters:
            raise NotImplementedError(f"it takes no {name}")
    for name, parameter in parameters.items():
        if name not in arguments and parameter.default is parameter.empty and is_named(parameter):
            if name not in call.spec.inputs_of_any_loss:
                raise NotImplementedError(f"it requires {name}, which is not always given")
            arguments[name] = None
    return function(**arguments)


class NumpyFunction(Adapter):
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.signature = inspect.signature(function)

    def run(self, call: Call) -> Result:
        if call.dtype == "bfloat16":
            raise NotImplementedError("bfloat16")
        if call.layout in ("host_indices", "far_indices", "in_place") or call.graph:
            raise NotImplementedError("this layout")
        watched = call.inputs if call.poison else {}
        before = {name: dataclasses.replace(placed, block=placed.block.copy()) for name, placed in watched.items()}
        returned = call_by_name(
            self.function, self.signature, call, {name: placed.view() for name, placed in call.inputs.items()}
        )
        if not isinstance(returned, Mapping):
            raise TypeError(
                f"the function returned {type(returned).__name__}; expected a dict such as {{'loss': ..., 'grad': ...}}"
            )
        outputs = {
            str(name): np.asarray(value)
            for name, value in returned.items()
            if value is not None and name != "route" and (call.stages or name not in call.spec.stages)
        }
        damage = [one for name, placed in before.items() for one in find_damage(name, placed, call.inputs[name].block)]
        return Result(outputs, str(returned.get("route", "")), damage)
