"""The two pruning steps on either device, and as custom ops for torch.compile."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from .. import _core
from ._backend import Options, Tensors, entering, export, on_host, stream_of

Result = TypeVar("Result")


def opaque(fake: Callable[..., Result]) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Makes a function a custom op while it is compiled. Eager calls skip the dispatcher, which is slow."""

    def wrap(function: Callable[..., Result]) -> Callable[..., Result]:
        op = torch.library.custom_op(f"losscheck::{function.__name__}", function, mutates_args=())
        op.register_fake(fake)
        return lambda *arguments: (op if torch.compiler.is_compiling() else function)(*arguments)

    return wrap


def empty_ranges(blank: Tensor, symbol: Tensor, frames: Tensor, symbols: Tensor, width: int, regular: bool) -> Tensor:
    return blank.new_empty((*blank.shape[:2], width), dtype=torch.int64)


@opaque(empty_ranges)
def prune_ranges(blank: Tensor, symbol: Tensor, frames: Tensor, symbols: Tensor, width: int, regular: bool) -> Tensor:
    inputs = {
        "blank_occupancy": blank,
        "symbol_occupancy": symbol,
        "input_lengths": frames.to(blank.device),
        "target_lengths": symbols.to(blank.device),
    }
    if not blank.is_cuda:
        options: Options = {"range_width": width, "rnnt_type": "regular" if regular else "modified"}
        ranges = on_host("prune_ranges", inputs, options, gradient=False)["ranges"]
        # The reference always widens a band that is too narrow. The caller has fixed the width.
        last = (symbols[:, None, None] + 1 - width).clamp(min=0)
        return torch.minimum(ranges[:, :, :1], last) + torch.arange(width)
    ranges = empty_ranges(blank, symbol, frames, symbols, width, regular)
    with entering(blank.device):
        _core.prune_ranges(export({**inputs, "ranges": ranges}), regular, stream_of(blank.device))
    return ranges


def gather_inputs(lm: Tensor, ranges: Tensor, upstream: Tensor) -> Tensors:
    """The gather as a problem. Only its `lm` side is used, since that of `am` is just a view."""
    return {"am": upstream[:, :, 0], "lm": lm, "ranges": ranges, "grad_am_pruned": upstream, "grad_lm_pruned": upstream}


def empty_gather(lm: Tensor, ranges: Tensor) -> tuple[Tensor, Tensor]:
    return lm.new_empty((*ranges.shape, lm.shape[2])), lm.new_empty(lm.shape[0], dtype=torch.int32)


@opaque(empty_gather)
def gather(lm: Tensor, ranges: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the gathered rows, NaN where a range is bad, and a status for each sequence."""
    if not lm.is_cuda:
        valid = is_valid(ranges, lm.shape[1])
        rows = lm[torch.arange(lm.shape[0])[:, None, None], ranges * valid]
        return rows if valid.all() else rows.masked_fill_(~valid[..., None], torch.nan), (~valid).flatten(1).any(
            1
        ).int()
    pruned, status = empty_gather(lm, ranges)
    with entering(lm.device):
        _core.gather(export({"lm": lm, "ranges": ranges, "lm_pruned": pruned, "status": status}), stream_of(lm.device))
    return pruned, status


def is_valid(ranges: Tensor, positions: int) -> Tensor:
    starts = ranges[:, :, :1]
    return (starts >= 0) & (ranges < positions) & (ranges == starts + torch.arange(ranges.shape[2]))


def empty_gradient(upstream: Tensor, ranges: Tensor, positions: int) -> Tensor:
    return upstream.new_empty(upstream.shape[0], positions, upstream.shape[3])


@opaque(empty_gradient)
def gather_gradient(upstream: Tensor, ranges: Tensor, positions: int) -> Tensor:
    gradient = empty_gradient(upstream, ranges, positions)
    if not upstream.is_cuda:
        # On the CPU, index_add_ works through the rows in order. Doubles keep a long sum accurate.
        sums = torch.zeros(gradient.shape, dtype=torch.float64)
        for total, rows, windows in zip(sums, upstream, ranges * is_valid(ranges, positions)):
            total.index_add_(0, windows.flatten(), rows.flatten(0, 1).double())
        return gradient.copy_(sums)
    with entering(upstream.device):
        _core.gather(
            export({"grad_lm_pruned": upstream, "ranges": ranges, "grad_lm": gradient}), stream_of(upstream.device)
        )
    return gradient


class Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, lm: Tensor, ranges: Tensor) -> tuple[Tensor, Tensor]:
        pruned, status = gather(lm, ranges)
        ctx.positions = lm.shape[1]
        ctx.save_for_backward(ranges)
        ctx.mark_non_differentiable(status)
        return pruned, status

    @staticmethod
    def backward(ctx: Any, upstream: Tensor, unused: Tensor) -> tuple[Tensor, None]:
        return gather_gradient(upstream, ctx.saved_tensors[0], ctx.positions), None
