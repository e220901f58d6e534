"""The reference and problem files, on NumPy arrays."""

from __future__ import annotations

import os
import warnings
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _core
from ._tables import INPUTS, INTEGER_INPUTS, LOSSES, OPTIONS, REAL_INPUTS

if TYPE_CHECKING:
    import numpy as np

    Array = np.ndarray[Any, Any]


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


def reference(op: str, *, occupancies: bool = False, reduction: str = "none", **problem: Any) -> dict[str, Array]:
    """Computes the right answer in double precision.

    `problem` holds the op's inputs and options, named as in a problem file; a loss needs `blank`. Returns the outputs
    by name, such as `loss` and `grad`. Raises ValueError, with the field, index and value, on bad input.

    k2's `boundary` may stand for the lengths. Packed logits get a packed gradient. With a `reduction`, `loss` is one
    number, and the gradients are those of that number.
    """
    given = {name: value for name, value in problem.items() if value is not None}
    if "blank" not in given and op in LOSSES:
        raise ValueError("blank is missing, and libraries disagree on it; pass blank=0, or blank=-1 for the last class")
    arrays = {name: _to_array(name, value, widen=True) for name, value in given.items() if name in INPUTS}
    options = {name: _to_setting(value) for name, value in given.items() if name not in INPUTS}
    return _core.solve(op, arrays, options, str(reduction), occupancies)


def _spellings(standard: str) -> list[str]:
    """The standard name, and then the others that `verify check` reads."""
    from . import _files  # Not at the top, so that training loads no HDF5.

    return _files.names_of(standard)


def _real_inputs_among(tensors: dict[str, Any], op: str) -> list[Any]:
    found = []
    for standard in REAL_INPUTS[op]:
        given = [tensors[name] for name in _spellings(standard) if name in tensors]
        found += given[:1]
    return found


def _own_real_inputs(tensors: dict[str, Any]) -> list[Any]:
    """The real inputs of the op. If `op` names none, those of the first op that has any here."""
    op = tensors.get("op")
    ops = [op] if isinstance(op, str) and op in REAL_INPUTS else list(REAL_INPUTS)
    for candidate in ops:
        found = _real_inputs_among(tensors, candidate)
        if found:
            return found
    return []


def _half_dtype(tensors: dict[str, Any]) -> str | None:
    dtypes = {str(getattr(value, "dtype", "")).removeprefix("torch.") for value in _own_real_inputs(tensors)}
    return dtypes.pop() if dtypes in ({"float16"}, {"bfloat16"}) else None


def _to_entry(name: str, value: Any) -> Array | int | float | str:
    """An array or a setting that both formats can hold."""
    if name in ("", ".") or "/" in name or not name.isprintable():
        raise ValueError("a file cannot hold that name")
    if isinstance(value, str):
        value.encode()  # Raises for a lone surrogate.
        return str(value)
    if name in OPTIONS:
        return _to_setting(value)
    array = _to_array(name, value, widen=False)
    if array.itemsize > 8:
        return array.astype("float64")
    return array


def _write_npz(path: str | os.PathLike[str], entries: dict[str, Any]) -> None:
    """As numpy.savez, which would take an entry named `file` for its own argument."""
    import numpy as np

    with zipfile.ZipFile(path, "w") as archive:
        for name, value in entries.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(value), allow_pickle=False)


def _write_hdf5(path: str | os.PathLike[str], entries: dict[str, Any]) -> None:
    from . import _files

    arrays = {name: value for name, value in entries.items() if hasattr(value, "ndim")}
    settings = {name: value for name, value in entries.items() if name not in arrays}
    _files.save(path, arrays, settings)


def save(path: str | os.PathLike[str], **tensors: Any) -> None:
    """Dumps a batch for `verify check` or `verify --input`, as HDF5, or as .npz if the name ends so.

    Tensors may be on any device. Plain numbers and strings, such as `op="ctc"` and `blank=0`, become settings.
    Nothing is validated, so that a bad batch is saved as it is. An unrelated entry that is no array of numbers is left
    out, with a warning.
    """
    suffix = Path(path).suffix
    if suffix not in (".h5", ".hdf5", ".npz"):
        raise ValueError(f"{os.fspath(path)}: the name must end in .h5, .hdf5 or .npz")
    given = {name: value for name, value in tensors.items() if value is not None}
    entries: dict[str, Any] = {}
    left_out = []
    for name, value in given.items():
        try:
            entries[name] = _to_entry(name, value)
        except Exception as error:  # A foreign object may raise anything when it is read as an array.
            if name in (*INPUTS, *_spellings("logits"), *OPTIONS):
                raise
            left_out.append(f"{name} ({error})")
    half = _half_dtype(given)
    if half is not None:
        entries.setdefault("dtype", half)

    if suffix == ".npz":
        _write_npz(path, entries)
    else:
        _write_hdf5(path, entries)
    if left_out:
        warnings.warn(f"{os.fspath(path)} was saved without {', '.join(left_out)}", stacklevel=2)
