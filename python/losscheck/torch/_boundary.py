"""k2 holds both lengths in one array, with a row (0, 0, symbols, frames) for each sequence."""

from __future__ import annotations

import torch

from ._backend import Tensors
from ._integers import INVALID, Integers, as_integers

ROW_FORM = "boundary rows must be (0, 0, target_lengths, input_lengths)"


def lengths_of(boundary: Integers | None, batch: int, frames: int, symbols: int, device: torch.device) -> Tensors:
    """A row with any other start gives an invalid length. With no boundary, nothing is padding."""
    if boundary is None:
        return {
            "input_lengths": torch.full((batch,), frames, device=device),
            "target_lengths": torch.full((batch,), symbols, device=device),
        }
    rows = as_integers("boundary", boundary)
    if rows.shape != (batch, 4):
        raise ValueError(f"boundary has shape {list(rows.shape)}; expected [{batch}, 4]")
    ends = torch.where(rows[:, :2] == 0, rows[:, 2:], INVALID)
    return {"input_lengths": ends[:, 1], "target_lengths": ends[:, 0]}


def blame_boundary(error: ValueError, boundary: Integers | None) -> None:
    """If `error` is about a length, raises it in terms of the boundary, which is what the caller gave."""
    if boundary is None or "_lengths[" not in str(error):
        return
    starts = as_integers("boundary", boundary)[:, :2]
    if not starts.any():
        raise ValueError(f"{ROW_FORM}: {error}") from None
    place = [int(index) for index in starts.nonzero()[0]]
    raise ValueError(f"{ROW_FORM}: boundary{place} is {int(starts[tuple(place)])}") from None
