"""The pruned RNN-T pipeline, with the signatures of k2."""

from __future__ import annotations

from typing import Union

import torch
from torch import Tensor

from ._autograd import evaluate
from ._backend import Options, Tensors, check_integers, first_of
from ._boundary import blame_boundary, lengths_of
from ._derivatives import without_gradient
from ._integers import Integers, as_integers, as_labels, can_wait, send
from ._pruning_ops import differentiable_gather, prune_ranges, ranges_options
from ._reductions import reduce

LossAndOccupancies = Union[Tensor, tuple[Tensor, tuple[Tensor, Tensor]]]


def transducer(
    op: str,
    inputs: Tensors,
    symbols: Integers,
    boundary: Integers | None,
    options: Options,
    reduction: str | None,
    return_grad: bool,
    validate: bool,
) -> LossAndOccupancies:
    first = first_of(inputs)
    targets = as_labels("symbols", symbols, validate)
    lengths = lengths_of(boundary, first.shape[0], first.shape[1], targets.shape[-1], first.device)
    try:
        losses, *occupancies = evaluate(op, {**inputs, "targets": targets, **lengths}, options, validate, return_grad)
    except ValueError as error:
        blame_boundary(error, boundary)
        raise
    loss = reduce(losses, reduction, lengths["target_lengths"])
    if not return_grad:
        return loss
    # k2 puts positions first, and marks a regular lattice by one more frame of symbol occupancies.
    symbol, blank = occupancies
    symbol = torch.nn.functional.pad(symbol, (0, 0, 0, 1)) if options["rnnt_type"] == "regular" else symbol
    return loss, (symbol.transpose(1, 2), blank.transpose(1, 2))


def rnnt_loss_smoothed(
    lm: Tensor,
    am: Tensor,
    symbols: Integers,
    termination_symbol: int,
    lm_only_scale: float = 0.1,
    am_only_scale: float = 0.1,
    boundary: Integers | None = None,
    rnnt_type: str = "regular",
    delay_penalty: float = 0.0,
    reduction: str | None = "mean",
    return_grad: bool = False,
    *,
    zero_infinity: bool = False,
    validate: bool = True,
) -> LossAndOccupancies:
    """`rnnt_loss_simple`, with its log-probabilities mixed with those of `lm` alone and of `am` with a unigram."""
    options: Options = {
        "blank": termination_symbol,
        "lm_only_scale": lm_only_scale,
        "am_only_scale": am_only_scale,
        "rnnt_type": rnnt_type,
        "delay_penalty": delay_penalty,
        "zero_infinity": int(zero_infinity),
    }
    dtype = torch.promote_types(am.dtype, lm.dtype)
    return transducer(
        "rnnt_simple",
        {"am": am.to(dtype), "lm": lm.to(dtype)},
        symbols,
        boundary,
        options,
        reduction,
        return_grad,
        validate,
    )


def rnnt_loss_simple(
    lm: Tensor,
    am: Tensor,
    symbols: Integers,
    termination_symbol: int,
    boundary: Integers | None = None,
    rnnt_type: str = "regular",
    delay_penalty: float = 0.0,
    reduction: str | None = "mean",
    return_grad: bool = False,
    *,
    zero_infinity: bool = False,
    validate: bool = True,
) -> LossAndOccupancies:
    """The RNN-T loss whose joiner adds `am` [B, T, V] and `lm` [B, U + 1, V].

    With `return_grad` it also returns the occupancies that `get_rnnt_prune_ranges` takes.
    """
    settings = boundary, rnnt_type, delay_penalty, reduction, return_grad
    return rnnt_loss_smoothed(
        lm, am, symbols, termination_symbol, 0.0, 0.0, *settings, zero_infinity=zero_infinity, validate=validate
    )


def get_rnnt_prune_ranges(
    px_grad: Tensor, py_grad: Tensor, boundary: Integers, s_range: int, *, validate: bool = True
) -> Tensor:
    """The window of positions to keep in each frame, [B, T, R].

    R is `s_range`, at most U + 1. For a regular lattice it is raised until every target fits, which needs the lengths
    on the host; with `validate=False`, under `torch.compile` and in a CUDA graph it is raised only to 2.
    """
    batch, positions, frames = py_grad.shape
    if px_grad.shape not in ((batch, positions - 1, frames), (batch, positions - 1, frames + 1)):
        raise ValueError(
            f"px_grad has shape {list(px_grad.shape)}; expected [{batch}, {positions - 1}, {frames} or {frames + 1}]"
        )
    regular = px_grad.shape[2] == frames + 1
    occupancies = {
        "blank_occupancy": py_grad.detach().transpose(1, 2),
        "symbol_occupancy": px_grad.detach()[:, :, :frames].transpose(1, 2),
    }
    inputs = {**occupancies, **lengths_of(boundary, batch, frames, positions - 1, py_grad.device)}
    return without_gradient(
        lambda *tensors: choose_ranges(dict(zip(inputs, tensors)), s_range, regular, validate), *inputs.values()
    )


def choose_ranges(inputs: Tensors, s_range: int, regular: bool, validate: bool) -> Tensor:
    positions = inputs["blank_occupancy"].shape[2]
    width = min(max(s_range, 2) if regular else s_range, positions)
    if validate and can_wait(inputs["blank_occupancy"]):
        lengths = {name: inputs[name] for name in ("input_lengths", "target_lengths")}
        # Stacked, so that the host waits once.
        known = dict(zip(lengths, torch.stack(list(lengths.values())).cpu()))
        width = check_integers("prune_ranges", {**inputs, **known}, ranges_options(s_range, regular))
    return prune_ranges(*inputs.values(), width, regular)


def do_rnnt_pruning(am: Tensor, lm: Tensor, ranges: Integers, *, validate: bool = True) -> tuple[Tensor, Tensor]:
    """`am` and `lm` at each frame's window, both [B, T, R, V]. Unlike torch.gather's, its gradient is deterministic."""
    windows = send("ranges", as_integers("ranges", ranges), lm.device)
    if (
        lm.dim() != 3
        or windows.dim() != 3
        or am.dim() != 3
        or am.shape[:2] != windows.shape[:2]
        or lm.shape[0] != am.shape[0]
    ):
        shapes = ", ".join(str(list(tensor.shape)) for tensor in (am, lm, windows))
        raise ValueError(f"am, lm and ranges have shapes {shapes}; expected [B, T, V], [B, U + 1, V] and [B, T, R]")
    lm_pruned = differentiable_gather(lm, windows, validate)
    return am[:, :, None].expand(-1, -1, windows.shape[2], -1), lm_pruned


def rnnt_loss_pruned(
    logits: Tensor,
    symbols: Integers,
    ranges: Integers,
    termination_symbol: int,
    boundary: Integers | None = None,
    rnnt_type: str = "regular",
    delay_penalty: float = 0.0,
    reduction: str | None = "mean",
    use_hat_loss: bool = False,
    *,
    return_grad: bool = False,
    fastemit_lambda: float = 0.0,
    clamp: float = 0.0,
    normalize: bool = True,
    zero_infinity: bool = False,
    validate: bool = True,
) -> LossAndOccupancies:
    """The RNN-T loss of a joiner's logits [B, T, R, V] at the positions `ranges`."""
    options: Options = {
        "blank": termination_symbol,
        "rnnt_type": rnnt_type,
        "delay_penalty": delay_penalty,
        "hat": int(use_hat_loss),
        "fastemit_lambda": fastemit_lambda,
        "clamp": clamp,
        "normalize": int(normalize),
        "zero_infinity": int(zero_infinity),
    }
    inputs = {"logits": logits, "ranges": as_integers("ranges", ranges)}
    return transducer("rnnt_pruned", inputs, symbols, boundary, options, reduction, return_grad, validate)
