"""Packed logits have no padding: each sequence's T_b * (U_b + 1) rows follow the last one's, frame by frame.

The kernels take only the padded form, so the rows are copied into it, and autograd packs the gradient again.
"""

from __future__ import annotations

import torch
from torch import Tensor

from ._backend import Tensors
from ._integers import INVALID, can_wait, send


def is_packed(logits: Tensor) -> bool:
    return logits.dim() == 2


def check_shapes(inputs: Tensors) -> None:
    shape = inputs["targets"].shape
    if len(shape) != 2 or shape[0] == 0:
        raise ValueError(f"targets has shape {list(shape)}; packed logits need [B, U], with at least one sequence")
    for name in ("input_lengths", "target_lengths"):
        if inputs[name].shape != shape[:1]:
            raise ValueError(f"{name} has shape {list(inputs[name].shape)}; expected [{shape[0]}]")


def check_range(name: str, lengths: list[int], limit: int) -> None:
    for sequence, length in enumerate(lengths):
        if not 0 <= length <= limit:
            raise ValueError(f"{name}[{sequence}] is {length}; expected 0 to {limit}")


def check_rows(logits: Tensor, frames: list[int], symbols: list[int]) -> None:
    nodes = sum(t * (u + 1) for t, u in zip(frames, symbols))
    if nodes != logits.shape[0]:
        raise ValueError(
            f"logits has shape {list(logits.shape)}; expected [B, T, U + 1, V], or if packed {nodes} rows, "
            "the sum of input_lengths * (target_lengths + 1)"
        )


def padded_frames(inputs: Tensors, max_frames: int | None, validate: bool) -> int:
    """The T of the padded form, at least 1. Lengths that may be read are checked on the way."""
    logits, frames = inputs["logits"], inputs["input_lengths"]
    if max_frames is not None and max_frames < 1:
        raise ValueError(f"max_frames is {max_frames}; expected 1 or more")
    limit = logits.shape[0] if max_frames is None else max_frames
    if validate and can_wait(logits):
        frame_counts, symbol_counts = frames.tolist(), inputs["target_lengths"].tolist()
        check_range("input_lengths", frame_counts, limit)
        check_range("target_lengths", symbol_counts, inputs["targets"].shape[1])
        check_rows(logits, frame_counts, symbol_counts)
        return max(1, *frame_counts)
    if max_frames is not None:
        return max_frames
    if frames.is_cpu and can_wait(logits):
        return max(1, min(int(frames.max()), limit))
    raise ValueError(
        "packed logits need max_frames, a bound on the frames of a sequence, where the lengths may not be read: under "
        "torch.compile, in a CUDA graph, and with validate=False if they are on a GPU"
    )


def unpacked(inputs: Tensors, max_frames: int | None, validate: bool) -> Tensors:
    """`inputs` with logits [B, T, U + 1, V].

    If the lengths do not add up to the rows, no sequence's are known. That raises, or else makes every length invalid.
    """
    check_shapes(inputs)
    most_frames = padded_frames(inputs, max_frames, validate)
    logits = inputs["logits"]
    rows, classes = logits.shape
    batch, most_symbols = inputs["targets"].shape
    frames = send("input_lengths", inputs["input_lengths"], logits.device).long()
    symbols = send("target_lengths", inputs["target_lengths"], logits.device).long()

    # Clamped, so that bad lengths still give places inside the padded form.
    positions = symbols.clamp(0, most_symbols) + 1
    nodes = frames.clamp(0, most_frames) * positions
    ends = nodes.cumsum(0)
    row = torch.arange(rows, device=logits.device)
    sequence = torch.searchsorted(ends, row, right=True).clamp(max=batch - 1)
    node = row - (ends - nodes)[sequence]
    frame = (node // positions[sequence]).clamp(max=most_frames - 1)
    position = node % positions[sequence]
    padded = logits.new_zeros(batch, most_frames, most_symbols + 1, classes)
    padded[sequence, frame, position] = logits

    if validate and can_wait(logits):
        return {**inputs, "logits": padded}  # Lengths that are on the host stay there, which spares a wait.
    in_range = (frames >= 0) & (frames <= most_frames) & (symbols >= 0) & (symbols <= most_symbols)
    adds_up = in_range.all() & (ends[-1] == rows)
    return {**inputs, "logits": padded, "input_lengths": torch.where(adds_up, frames, INVALID)}
