"""Arrays laid out as a check asks, with poison in their guard bands and gaps."""

from __future__ import annotations

import contextlib
import ctypes
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]

GUARD_BYTES = 4096
HUGE_POISON = 0x7B
M_PERTURB = -6


def carrier(dtype: str) -> np.dtype[Any]:
    """NumPy has no bfloat16, so its bits travel as int16."""
    return np.dtype("int16" if dtype == "bfloat16" else dtype)


def dense_strides(shape: list[int]) -> list[int]:
    return [math.prod(max(size, 1) for size in shape[axis + 1 :]) for axis in range(len(shape))]


@dataclass
class Placed:
    """An array inside a block of bytes. Offset and strides count elements."""

    block: Array
    dtype: str
    shape: tuple[int, ...]
    strides: list[int]
    offset: int

    def view(self) -> Array:
        element = carrier(self.dtype)
        strides = [stride * element.itemsize for stride in self.strides]
        return np.ndarray(self.shape, element, self.block, self.offset * element.itemsize, strides)


def place(array: Array, dtype: str, layout: str, poison: int) -> Placed:
    is_index = dtype.startswith("int")
    if is_index and layout == "wide_indices":
        array, dtype = array.astype(np.int64), "int64"
    shape = list(array.shape)
    strides = dense_strides(shape)
    if poison == 0 and layout not in ("time_major", "strided", "unaligned"):
        return Placed(array.reshape(-1).view(np.uint8), dtype, array.shape, strides, 0)
    if layout == "time_major" and len(shape) >= 3 and not is_index:
        strides = dense_strides([shape[1], shape[0], *shape[2:]])
        strides[:2] = strides[1], strides[0]
    if layout == "strided":
        strides = [2 * stride for stride in dense_strides([size + 1 for size in shape])]
    offset = GUARD_BYTES // array.itemsize + (layout == "unaligned")
    span = 1 + sum(max(size - 1, 0) * stride for size, stride in zip(shape, strides))
    block = np.full((offset + span) * array.itemsize + GUARD_BYTES, poison or HUGE_POISON, np.uint8)
    placed = Placed(block, dtype, array.shape, strides, offset)
    placed.view()[...] = array
    return placed


def describe_damage(name: str, before: Placed, after: Array) -> list[str]:
    """Compares an input's block after a call with a copy from before it."""
    if np.array_equal(before.block, after):
        return []
    changed = Placed(after, before.dtype, before.shape, before.strides, before.offset).view()
    inside = changed.tobytes() != before.view().tobytes()
    return [f"it changed its input {name}" if inside else f"it wrote outside {name}"]


@contextlib.contextmanager
def poisoned_heap(poison: int) -> Iterator[None]:
    """Makes fresh host memory, such as numpy.empty returns, hold the poison."""
    if poison == 0:
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(M_PERTURB, 0x100 | (poison ^ 0xFF))
    # NumPy and glibc each keep up to 7 freed blocks of every small size, and hand them out again untouched.
    for size in range(2, 1040, 2):
        blocks = [bytearray((poison,)) * size for _ in range(7 * (size % 16 == 0))]
        arrays = [np.empty(size, np.uint8) for _ in range(7 * (size % 4 == 0 or size < 128))]
        for array in arrays:
            array.fill(poison)
        del blocks, arrays
    try:
        yield
    finally:
        libc.mallopt(M_PERTURB, 0)
