"""Arrays laid out as a check asks, with poison in their guard bands and gaps."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Damage = dict[str, Any]

M_PERTURB = -6


def carrier(dtype: str) -> np.dtype[Any]:
    """NumPy has no bfloat16, so its bits travel as int16."""
    return np.dtype("int16" if dtype == "bfloat16" else dtype)


@dataclass
class Placed:
    """An array inside a block of bytes. Offset and strides count elements."""

    block: Array
    dtype: str
    shape: tuple[int, ...]
    strides: list[int]
    offset: int
    on_host: bool = False  # It stays there, even if the logits are on a device.

    def view(self) -> Array:
        element = carrier(self.dtype)
        if 0 in self.shape:
            return np.empty(self.shape, element)
        strides = [stride * element.itemsize for stride in self.strides]
        return np.ndarray(self.shape, element, self.block, self.offset * element.itemsize, strides)


def place(array: Array, dtype: str, placing: dict[str, Any]) -> Placed:
    """Puts a dense array where the harness says."""
    placed = Placed(array.reshape(-1).view(np.uint8), dtype, array.shape, placing["strides"], 0, placing["on_host"])
    if placing["bytes"] == array.nbytes and placed.view().flags.c_contiguous:
        return placed
    placed.block = np.full(placing["bytes"], placing["poison"], np.uint8)
    placed.offset = placing["start"] // array.itemsize
    placed.view()[...] = array
    return placed


def find_damage(name: str, before: Placed, after: Array) -> list[Damage]:
    """Compares an input's block after a call with a copy from before it."""
    if np.array_equal(before.block, after):
        return []
    changed = Placed(after, before.dtype, before.shape, before.strides, before.offset).view()
    return [{"array": name, "inside": changed.tobytes() != before.view().tobytes()}]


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
