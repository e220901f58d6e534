"""RNN-T, with the signatures of torchaudio and of k2, and TDT and the multi-blank transducer in torchaudio's style."""

from __future__ import annotations

import inspect
from typing import Any

import numpy
from torch import Tensor

from ._autograd import evaluate
from ._backend import Options, Tensors
from ._boundary import blame_boundary, lengths_of
from ._integers import Integers, as_integers, as_labels
from ._packed import is_packed, unpacked
from ._reductions import reduce

K2_KEYWORDS = ("symbols", "termination_symbol", "boundary")


def joiner_inputs(
    logits: Tensor, targets: Integers, logit_lengths: Integers, target_lengths: Integers, validate: bool
) -> Tensors:
    return {
        "logits": logits,
        "targets": as_labels("targets", targets, validate),
        "input_lengths": as_integers("logit_lengths", logit_lengths),
        "target_lengths": as_integers("target_lengths", target_lengths),
    }


def joiner_loss(
    op: str, inputs: Tensors, options: Options, reduction: str, max_frames: int | None, validate: bool
) -> Tensor:
    if is_packed(inputs["logits"]):
        inputs = unpacked(inputs, max_frames, validate)
    losses = evaluate(op, inputs, options, validate)[0]
    return reduce(losses, reduction, inputs["target_lengths"])


def rnnt_loss_as_torchaudio(
    logits: Tensor,
    targets: Integers,
    logit_lengths: Integers,
    target_lengths: Integers,
    blank: int = -1,
    clamp: float = -1,
    reduction: str = "mean",
    fused_log_softmax: bool = True,
    *,
    rnnt_type: str = "regular",
    delay_penalty: float = 0.0,
    fastemit_lambda: float = 0.0,
    hat: bool = False,
    zero_infinity: bool = False,
    max_frames: int | None = None,
    validate: bool = True,
) -> Tensor:
    options: Options = {
        "blank": blank,
        "clamp": clamp,
        "normalize": int(fused_log_softmax),
        "rnnt_type": rnnt_type,
        "delay_penalty": delay_penalty,
        "fastemit_lambda": fastemit_lambda,
        "hat": int(hat),
        "zero_infinity": int(zero_infinity),
    }
    inputs = joiner_inputs(logits, targets, logit_lengths, target_lengths, validate)
    return joiner_loss("rnnt", inputs, options, reduction, max_frames, validate)


def rnnt_loss_as_k2(
    logits: Tensor,
    symbols: Integers,
    termination_symbol: int,
    boundary: Integers | None = None,
    rnnt_type: str = "regular",
    delay_penalty: float = 0.0,
    reduction: str = "mean",
    *,
    validate: bool = True,
    **others: Any,
) -> Tensor:
    targets = as_labels("symbols", symbols, validate)
    if targets.dim() != 2:
        raise ValueError(f"symbols has shape {list(targets.shape)}; expected [B, U]")
    if logits.dim() != 4 and (boundary is None or not is_packed(logits)):
        raise ValueError(f"logits has shape {list(logits.shape)}; expected [B, T, U + 1, V], or packed with a boundary")
    lengths = lengths_of(boundary, targets.shape[0], logits.shape[1], targets.shape[1], logits.device)
    try:
        return rnnt_loss_as_torchaudio(
            logits,
            targets,
            lengths["input_lengths"],
            lengths["target_lengths"],
            termination_symbol,
            reduction=reduction,
            rnnt_type=rnnt_type,
            delay_penalty=delay_penalty,
            validate=validate,
            **others,
        )
    except ValueError as error:
        blame_boundary(error, boundary)
        raise


def rnnt_loss(*arguments: Any, **keywords: Any) -> Tensor:
    """The RNN-T loss of a joiner's logits [B, T, U + 1, V]. A negative blank counts from the last class.

    It is called as torchaudio's or as k2's, and the other options are keywords in both:

        rnnt_loss(logits, targets, logit_lengths, target_lengths, blank, clamp, reduction, fused_log_softmax)
        rnnt_loss(logits, symbols, termination_symbol, boundary, rnnt_type, delay_penalty, reduction)

    The logits may be packed, [sum of T_b * (U_b + 1), V]. Where their lengths may not be read, as under torch.compile,
    they need `max_frames`, a bound on T_b.
    """
    # torchaudio's third argument has a length for each sequence, and k2's is one class.
    has_blank_third = len(arguments) > 2 and isinstance(arguments[2], (int, numpy.integer))
    if has_blank_third or any(name in keywords for name in K2_KEYWORDS):
        return rnnt_loss_as_k2(*arguments, **keywords)
    return rnnt_loss_as_torchaudio(*arguments, **keywords)


rnnt_loss.__signature__ = inspect.signature(rnnt_loss_as_torchaudio)  # type: ignore[attr-defined]


def tdt_loss(
    logits: Tensor,
    targets: Integers,
    logit_lengths: Integers,
    target_lengths: Integers,
    durations: Integers,
    blank: int = -1,
    sigma: float = 0.0,
    reduction: str = "mean",
    *,
    zero_infinity: bool = False,
    max_frames: int | None = None,
    validate: bool = True,
) -> Tensor:
    """The token-and-duration loss of logits [B, T, U + 1, V + D]. A negative `blank` counts from the last of the V.

    The logits may be packed, as in `rnnt_loss`.
    """
    inputs = {
        **joiner_inputs(logits, targets, logit_lengths, target_lengths, validate),
        "durations": as_integers("durations", durations),
    }
    options: Options = {"blank": blank, "sigma": sigma, "zero_infinity": int(zero_infinity)}
    return joiner_loss("tdt", inputs, options, reduction, max_frames, validate)


def rnnt_multi_blank_loss(
    logits: Tensor,
    targets: Integers,
    logit_lengths: Integers,
    target_lengths: Integers,
    big_blank_durations: Integers,
    blank: int = -1,
    sigma: float = 0.0,
    reduction: str = "mean",
    *,
    zero_infinity: bool = False,
    max_frames: int | None = None,
    validate: bool = True,
) -> Tensor:
    """The multi-blank loss of logits [B, T, U + 1, V], in which class `blank - 1 - i` takes duration i.

    The logits may be packed, as in `rnnt_loss`.
    """
    inputs = {
        **joiner_inputs(logits, targets, logit_lengths, target_lengths, validate),
        "big_blank_durations": as_integers("big_blank_durations", big_blank_durations),
    }
    options: Options = {"blank": blank, "sigma": sigma, "zero_infinity": int(zero_infinity)}
    return joiner_loss("rnnt_multi_blank", inputs, options, reduction, max_frames, validate)
