"""The reference and problem files, on NumPy arrays."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _core

if TYPE_CHECKING:
    import numpy as np

    Array = np.ndarray[Any, Any]

INTEGER_INPUTS = ("targets", "input_lengths", "target_lengths", "ranges", "durations")
INPUTS = (
    *INTEGER_INPUTS,
    "logits",
    "am",
    "lm",
    "grad_loss",
    "blank_occupancy",
    "symbol_occupancy",
    "grad_am_pruned",
    "grad_lm_pruned",
)


def _to_array(name: str, value: Any, widen: bool) -> Array:
    import numpy as np  # Not at the top, so that the `verify` command starts without it.

    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy()
    array = np.asarray(value)
    if array.dtype.name == "bfloat16":
        array = array.astype(np.float32)
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{name} has dtype {array.dtype}; expected a rectangular array of numbers")
    is_integer = array.dtype.kind != "f" or (array.size == 0 and name in INTEGER_INPUTS)
    if is_integer and (name in INTEGER_INPUTS or not widen):
        return array.astype(np.int64)
    return np.require(array, np.float64 if is_integer else array.dtype.newbyteorder("="), "A")


def _to_setting(value: Any) -> int | float | str:
    value = value.item() if hasattr(value, "item") else value
    return int(value) if isinstance(value, bool) else value


def reference(op: str, *, occupancies: bool = False, **problem: Any) -> dict[str, Array]:
    """Computes the right answer in double precision.

    `problem` holds the op's inputs and options, named as in a problem file; a loss needs `blank`. Returns the outputs
    by name, such as `loss` and `grad`. Raises ValueError, with the field, index and value, on bad input.
    """
    given = {name: value for name, value in problem.items() if value is not None}
    if "blank" not in given and not op.startswith("prune_"):
        raise ValueError("blank is missing, and libraries disagree on it; pass blank=0, or blank=-1 for the last class")
    arrays = {name: _to_array(name, value, widen=True) for name, value in given.items() if name in INPUTS}
    options = {name: _to_setting(value) for name, value in given.items() if name not in INPUTS}
    return _core.evaluate(op, arrays, options, "float64", occupancies, False, 0)


def save(path: str | os.PathLike[str], **tensors: Any) -> None:
    """Dumps a batch for `verify check` or `verify --input`, as HDF5, or as .npz if the name ends so.

    Tensors may be on any device. Plain numbers and strings, such as `op="ctc"` and `blank=0`, become settings.
    Nothing is validated, so that a bad batch is saved as it is.
    """
    import numpy as np

    given = {name: value for name, value in tensors.items() if value is not None}
    is_setting = {name: isinstance(value, str) or name in _core.option_names() for name, value in given.items()}
    settings = {name: _to_setting(value) for name, value in given.items() if is_setting[name]}
    arrays = {name: _to_array(name, value, widen=False) for name, value in given.items() if not is_setting[name]}
    for name, array in arrays.items():
        dtype = str(getattr(given[name], "dtype", "")).removeprefix("torch.")
        if dtype in ("float16", "bfloat16") and array.ndim >= 3 and "grad" not in name:
            settings.setdefault("dtype", dtype)
    if Path(path).suffix == ".npz":
        everything: dict[str, Any] = {**arrays, **settings}
        np.savez(path, **everything)
    elif Path(path).suffix in (".h5", ".hdf5"):
        _core.save(path, arrays, settings)
    else:
        raise ValueError(f"{os.fspath(path)}: the name must end in .h5, .hdf5 or .npz")
