"""What the worker asks of a candidate, and the plain NumPy function as one."""

from __future__ import annotations

import dataclasses
import inspect
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .buffers import Array, Placed, describe_damage

STANDARD_INPUTS = ("logits", "targets", "input_lengths", "target_lengths", "grad_loss")
STAGES = ("alpha", "beta", "blank_score", "symbol_score")


@dataclass
class Call:
    op: str
    blank: int
    options: dict[str, Any]
    inputs: dict[str, Placed]
    pipeline_width: int
    layout: str
    poison: int
    side_stream: bool
    graph: bool
    stages: bool

    @property
    def dtype(self) -> str:
        return next(self.inputs[name].dtype for name in ("logits", "am", "blank_occupancy") if name in self.inputs)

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
    damage: list[str] = field(default_factory=list)
    bfloat16: tuple[str, ...] = ()  # The outputs that hold bfloat16 bits.


@dataclass
class Timer:
    once: Callable[[], float]
    peak_bytes: float = 0


class Adapter:
    device = "cpu"
    ours = False
    environment: Mapping[str, str] = {}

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
        if (
            name not in arguments
            and parameter.default is parameter.empty
            and parameter.kind is not parameter.VAR_KEYWORD
        ):
            if name not in (*STANDARD_INPUTS, "am", "lm", "ranges", "durations"):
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
            if value is not None and name != "route" and (call.stages or name not in STAGES)
        }
        damage = [
            line for name, placed in before.items() for line in describe_damage(name, placed, call.inputs[name].block)
        ]
        return Result(outputs, str(returned.get("route", "")), damage)
