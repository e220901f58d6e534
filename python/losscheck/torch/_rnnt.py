"""RNN-T, with the signatures of torchaudio, and TDT and the multi-blank transducer in the same style."""

from __future__ import annotations

import torch
from torch import Tensor

from ._autograd import evaluate, reduce
from ._backend import Options, Tensors
from ._integers import Integers, as_integers, as_labels


def joiner_inputs(
    logits: Tensor, targets: Integers, logit_lengths: Integers, target_lengths: Integers, validate: bool
) -> Tensors:
    return {
        "logits": logits,
        "targets": as_labels("targets", targets, validate),
        "input_lengths": as_integers("logit_lengths", logit_lengths),
        "target_lengths": as_integers("target_lengths", target_lengths),
    }


def rnnt_loss(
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
    validate: bool = True,
) -> Tensor:
    """The RNN-T loss of a joiner's logits [B, T, U + 1, V]. A negative `blank` counts from the last class."""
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
    return reduce(evaluate("rnnt", inputs, options, validate)[0], reduction)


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
    validate: bool = True,
) -> Tensor:
    """The token-and-duration loss of logits [B, T, U + 1, V + D]. A negative `blank` counts from the last of the V."""
    inputs = {
        **joiner_inputs(logits, targets, logit_lengths, target_lengths, validate),
        "durations": as_integers("durations", durations),
    }
    options: Options = {"blank": blank, "sigma": sigma, "zero_infinity": int(zero_infinity)}
    return reduce(evaluate("tdt", inputs, options, validate)[0], reduction)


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
    validate: bool = True,
) -> Tensor:
    """The multi-blank loss of logits [B, T, U + 1, V], in which class `blank - 1 - i` takes duration i."""
    inputs = {
        **joiner_inputs(logits, targets, logit_lengths, target_lengths, validate),
        "big_blank_durations": as_integers("big_blank_durations", big_blank_durations),
    }
    options: Options = {"blank": blank, "sigma": sigma, "zero_infinity": int(zero_infinity)}
    return reduce(evaluate("rnnt_multi_blank", inputs, options, validate)[0], reduction)


class RNNTLoss(torch.nn.Module):
    """`rnnt_loss` as a module."""

    def __init__(
        self,
        blank: int = -1,
        clamp: float = -1.0,
        reduction: str = "mean",
        fused_log_softmax: bool = True,
        *,
        validate: bool = True,
    ) -> None:
        super().__init__()
        self.blank, self.clamp, self.reduction = blank, clamp, reduction
        self.fused_log_softmax, self.validate = fused_log_softmax, validate

    def forward(self, logits: Tensor, targets: Integers, logit_lengths: Integers, target_lengths: Integers) -> Tensor:
        """See `rnnt_loss`."""
        settings = self.blank, self.clamp, self.reduction, self.fused_log_softmax
        return rnnt_loss(logits, targets, logit_lengths, target_lengths, *settings, validate=self.validate)
