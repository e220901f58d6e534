from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np

# An array is anything that DLPack carries.
_Arrays = Mapping[str, Any]
_Options = Mapping[str, int | float | str]

version: str
has_cuda: bool

def option_names() -> list[str]: ...
def evaluate(
    op: str,
    arrays: _Arrays,
    options: _Options,
    gradient_dtype: str,
    occupancies: bool,
    nan_on_bad_input: bool,
    threads: int,
    /,
) -> dict[str, np.ndarray[Any, Any]]: ...
def validate(op: str, arrays: _Arrays, options: _Options, /) -> None: ...
def range_width(lengths: _Arrays, symbols: int, options: _Options, /) -> int: ...
def save(path: str | PathLike[str], arrays: _Arrays, attributes: _Options, /) -> None: ...

class DeviceLoss:
    workspace_bytes: int
    def __init__(self, op: str, inputs: _Arrays, options: _Options, loss_only: bool, /) -> None: ...
    def forward(self, arrays: _Arrays, stream: int, /) -> None: ...
    def backward(self, arrays: _Arrays, stream: int, /) -> None: ...

def prune_ranges(arrays: _Arrays, regular: bool, stream: int, /) -> None: ...
def gather(arrays: _Arrays, stream: int, /) -> None: ...
