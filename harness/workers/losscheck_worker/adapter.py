"""What the worker asks of a candidate, and the plain NumPy function as one."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .buffers import Array, Damage, Placed, find_damage
from .contract import contract_of
from .function import Function, outputs_of


class NoBackwardError(NotImplementedError):
    """The loss was computed, and then its backward pass raised the NotImplementedError that is this one's cause."""


@dataclass
class OpSpec:
    """What the harness says about an op."""

    gradients: dict[str, str]  # From an input to its gradient.
    upstream: dict[str, str]  # From an output to the input that holds its upstream gradient.
    stages: list[str]


@dataclass
class Call:
    op: str
    spec: OpSpec
    dtype: str
    blank: int
    options: dict[str, Any]
    inputs: dict[str, Placed]
    arguments: dict[str, Any]  # What each parameter of a function gets.
    forms: list[str]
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
    version = ""  # Of a library.
    functions: Sequence[Function] = ()  # One, or one for each op. Without any, it takes the arrays by our names.
    takes_upstream = False  # Whether its functions get `grad_loss` and the like.

    def describe(self) -> list[dict[str, Any]]:
        """Its contracts, each with the signature that it is for."""
        return [one.describe(self.takes_upstream) for one in self.functions] or [{"contract": contract_of(self)}]

    def function_for(self, call: Call) -> Function:
        return next((one for one in self.functions if one.contract["op"] == call.op), self.functions[0])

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


class NumpyFunction(Adapter):
    takes_upstream = True

    def __init__(self, function: Callable[..., Any]) -> None:
        self.functions = [Function(function)]

    def run(self, call: Call) -> Result:
        if call.dtype == "bfloat16":
            raise NotImplementedError("bfloat16")
        if call.layout in ("host_indices", "far_indices", "in_place", "expanded_weights") or call.graph:
            raise NotImplementedError("this layout")
        watched = call.inputs if call.poison else {}
        before = {name: dataclasses.replace(placed, block=placed.block.copy()) for name, placed in watched.items()}
        returned = self.function_for(call)(
            call.arguments, {name: placed.view() for name, placed in call.inputs.items()}
        )
        if not isinstance(returned, (Mapping, tuple)):
            raise TypeError(
                f"the function returned {type(returned).__name__}; expected a dict such as {{'loss': ..., 'grad': ...}}"
                " or the pair (loss, grad)"
            )
        named = outputs_of(returned, ("loss", *call.spec.gradients.values()))
        route = str(named.pop("route", ""))
        outputs = {
            name: np.asarray(value) for name, value in named.items() if call.stages or name not in call.spec.stages
        }
        damage = [one for name, placed in before.items() for one in find_damage(name, placed, call.inputs[name].block)]
        return Result(outputs, route, damage)
