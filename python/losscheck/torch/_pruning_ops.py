"""The two pruning steps on either device, and as custom ops for torch.compile."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from .. import _core
from . import _backend
from ._backend import Options, Tensors, check_integers, export, on_host
from ._derivatives import (
    Transformable,
    is_transformed,
    refuse_second_derivative,
    refuse_tangents,
    refuse_untracked_graph,
    run_backward,
    untraced,
)
from ._integers import can_wait, send

Result = TypeVar("Result")


def opaque(
    fake: Callable[..., Result], backward: Callable[..., Any] | None = None, remember: Callable[..., None] | None = None
) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Makes a function a custom op while it is compiled. Eager calls skip the dispatcher, which is slow."""

    def wrap(function: Callable[..., Result]) -> Callable[..., Result]:
        op = torch.library.custom_op(f"losscheck::{function.__name__}", function, mutates_args=())
        op.register_fake(fake)
        if backward is not None:
            op.register_autograd(backward, setup_context=remember)
        return lambda *arguments: (op if torch.compiler.is_compiling() else function)(*arguments)

    return wrap


def on_device(step: str, op: str, options: Options, arrays: Tensors, positions: int, classes: int = 0) -> None:
    """Queues a pruning op's "forward" or "backward" step. `arrays["ranges"]` [B, T, R] gives the other sizes."""
    accelerator = _backend.accelerator
    ranges = arrays["ranges"]
    batch, frames, width = ranges.shape
    plan = _core.plan_pruning(
        accelerator.api(), op, options, batch=batch, frames=frames, width=width, symbols=positions - 1, classes=classes
    )
    with accelerator.entering(ranges.device):
        getattr(plan, step)(_core.Arrays(export(arrays)), accelerator.stream(ranges.device))


def ranges_options(width: int, regular: bool) -> Options:
    return {"range_width": width, "rnnt_type": "regular" if regular else "modified"}


def empty_ranges(blank: Tensor, symbol: Tensor, frames: Tensor, symbols: Tensor, width: int, regular: bool) -> Tensor:
    return blank.new_empty((*blank.shape[:2], width), dtype=torch.int64)


@opaque(empty_ranges)
def prune_ranges(blank: Tensor, symbol: Tensor, frames: Tensor, symbols: Tensor, width: int, regular: bool) -> Tensor:
    """Windows [B, T, width] from the occupancies `blank` [B, T, U + 1] and `symbol` [B, T, U], and the lengths [B]."""
    if blank.dtype != symbol.dtype:  # The kernels take one dtype for both.
        blank, symbol = blank.double(), symbol.double()
    inputs = {
        "blank_occupancy": blank,
        "symbol_occupancy": symbol,
        "input_lengths": send("boundary", frames, blank.device),
        "target_lengths": send("boundary", symbols, blank.device),
    }
    options = ranges_options(width, regular)
    if _backend.accelerator.holds(blank):
        ranges = empty_ranges(blank, symbol, frames, symbols, width, regular)
        on_device("forward", "prune_ranges", options, {**inputs, "ranges": ranges}, positions=blank.shape[2])
        return ranges
    ranges = on_host("prune_ranges", inputs, options, gradient=False, validate=False)["ranges"]
    # The reference always widens a band that is too narrow. The caller has fixed the width.
    last = (inputs["target_lengths"][:, None, None] + 1 - width).clamp(min=0)
    return torch.minimum(ranges[:, :, :1], last) + torch.arange(width)


def gather_inputs(lm: Tensor, ranges: Tensor, upstream: Tensor) -> Tensors:
    """The gather as a problem. Only its `lm` side is used, since that of `am` is just a view."""
    return {"am": upstream[:, :, 0], "lm": lm, "ranges": ranges, "grad_am_pruned": upstream, "grad_lm_pruned": upstream}


def empty_gather(lm: Tensor, ranges: Tensor) -> tuple[Tensor, Tensor]:
    return lm.new_empty((*ranges.shape, lm.shape[2])), lm.new_empty(lm.shape[0], dtype=torch.int32)


def remember_ranges(ctx: Any, inputs: tuple[Tensor, Tensor], output: object) -> None:
    lm, ranges = inputs
    ctx.positions = lm.shape[1]
    ctx.save_for_backward(ranges)


def differentiate_gather(ctx: Any, upstream: Tensor, unused: object) -> tuple[Tensor, None]:
    refuse_tangents([upstream])
    return compiled_gather_gradient(upstream, ctx.saved_tensors[0], ctx.positions), None


@opaque(empty_gather, differentiate_gather, remember_ranges)
def gather(lm: Tensor, ranges: Tensor) -> tuple[Tensor, Tensor]:
    """The rows of `lm` [B, U + 1, V] at `ranges` [B, T, R], NaN where a range is bad; and a status [B]."""
    batch, positions, classes = lm.shape
    if _backend.accelerator.holds(lm):
        pruned, status = empty_gather(lm, ranges)
        arrays = {"lm": lm, "ranges": ranges, "lm_pruned": pruned, "status": status}
        on_device("forward", "prune_gather", {}, arrays, positions, classes)
        return pruned, status
    valid = is_valid(ranges, positions)
    pruned = lm[torch.arange(batch)[:, None, None], ranges * valid]
    if not valid.all():
        pruned.masked_fill_(~valid[..., None], torch.nan)
    return pruned, (~valid).flatten(1).any(1).int()


def is_valid(ranges: Tensor, positions: int) -> Tensor:
    starts = ranges[:, :, :1]
    return (starts >= 0) & (ranges < positions) & (ranges == starts + torch.arange(ranges.shape[2]))


def empty_gradient(upstream: Tensor, ranges: Tensor, positions: int) -> Tensor:
    return upstream.new_empty(upstream.shape[0], positions, upstream.shape[3])


def gather_gradient(upstream: Tensor, ranges: Tensor, positions: int) -> Tensor:
    """From `upstream` [B, T, R, V] and `ranges` [B, T, R] to the gradient of `lm`, [B, positions, V]."""
    refuse_untracked_graph()
    gradient = empty_gradient(upstream, ranges, positions)
    batch, _, classes = gradient.shape
    if _backend.accelerator.holds(upstream):
        arrays = {"grad_lm_pruned": upstream, "ranges": ranges, "grad_lm": gradient}
        on_device("backward", "prune_gather", {}, arrays, positions, classes)
        return gradient
    # On the CPU, index_add_ works through the rows in order. Doubles keep a long sum accurate.
    sums = torch.zeros(batch, positions + 1, classes, dtype=torch.float64)
    # Rows with a bad range go to a spare position, and are dropped.
    places = torch.where(is_valid(ranges, positions), ranges, positions)
    for total, rows, windows in zip(sums, upstream, places):
        total.index_add_(0, windows.flatten(), rows.flatten(0, 1).double())
    return gradient.copy_(sums[:, :positions])


compiled_gather_gradient = torch.library.custom_op("losscheck::gather_gradient", gather_gradient, mutates_args=())
compiled_gather_gradient.register_fake(empty_gradient)
compiled_gather_gradient.register_autograd(refuse_second_derivative)


def checked_gather(lm: Tensor, ranges: Tensor, validate: bool) -> Tensor:
    pruned, status = gather(lm, ranges)
    if validate and can_wait(lm) and any(status.tolist()):
        check_integers("prune_gather", gather_inputs(lm, ranges, pruned), {})
    return pruned


class Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, lm: Tensor, ranges: Tensor, validate: bool) -> Tensor:
        remember_ranges(ctx, (lm, ranges), None)
        return checked_gather(lm, ranges, validate)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        def gradients(rows: Tensor, ranges: Tensor) -> list[Tensor]:
            return [gather_gradient(rows, ranges, ctx.positions)]

        return run_backward(gradients, upstream, ctx.saved_tensors)[0], None, None


def differentiable_gather(lm: Tensor, ranges: Tensor, validate: bool) -> Tensor:
    refuse_tangents([lm])
    if is_transformed():
        return transformed_gather(lm, ranges, validate)
    if torch.compiler.is_compiling():
        return gather(lm, ranges)[0]
    return Gather.apply(lm, ranges, validate)  # type: ignore[no-untyped-call, no-any-return]


@untraced
def transformed_gather(lm: Tensor, ranges: Tensor, validate: bool) -> Tensor:
    def forward(rows: Tensor, windows: Tensor) -> list[Tensor]:
        return [checked_gather(rows, windows, validate)]

    def backward(upstream: Tensor, rows: Tensor, windows: Tensor) -> list[Tensor]:
        return [gather_gradient(upstream, windows, rows.shape[1])]

    return Transformable.apply(forward, backward, lm, ranges)[0]  # type: ignore[no-untyped-call, no-any-return]
