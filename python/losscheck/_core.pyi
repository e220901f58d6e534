from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np

# An array is anything that DLPack carries.
_Arrays = Mapping[str, Any]
_Options = Mapping[str, int | float | str]

class _Array(TypedDict):
    name: str
    axes: str
    role: str
    gradient_of: str

class _Op(TypedDict):
    inputs: list[_Array]
    outputs: list[_Array]
    is_loss: bool

class _Option(TypedDict):
    is_text: bool
    couples_batch: bool

version: str
ops: dict[str, _Op]
options: dict[str, _Option]

def evaluate(
    op: str,
    arrays: _Arrays,
    options: _Options,
    gradient_dtype: str,
    occupancies: bool,
    nan_on_bad_input: bool,
    threads: int,
) -> dict[str, np.ndarray[Any, Any]]: ...
def solve(
    op: str, arrays: _Arrays, options: _Options, reduction: str, occupancies: bool, /
) -> dict[str, np.ndarray[Any, Any]]: ...
def validate(op: str, arrays: _Arrays, options: _Options, /) -> int: ...

has_cuda: bool
cuda_api: object | None

class Arrays:
    def __init__(self, arrays: _Arrays, /) -> None: ...
    def add(self, more: _Arrays, /) -> None: ...

class Plan:
    def workspace_bytes(self) -> int: ...
    def forward(self, arrays: Arrays, stream: int, /) -> None: ...
    def backward(self, arrays: Arrays, stream: int, /) -> None: ...

def plan_loss(api: object, op: str, inputs: Arrays, options: _Options, loss_only: bool, /) -> Plan: ...
def plan_pruning(
    api: object, op: str, options: _Options, batch: int, frames: int, width: int, symbols: int, classes: int
) -> Plan: ...
