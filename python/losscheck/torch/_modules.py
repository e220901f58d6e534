"""The transducer losses as modules."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from ._integers import Integers
from ._rnnt import rnnt_loss, rnnt_multi_blank_loss, tdt_loss


class TransducerLoss(torch.nn.Module):
    """A loss function with its settings. Each is an attribute, and may be changed between calls."""

    def __init__(self, function: Callable[..., Tensor], **settings: object) -> None:
        super().__init__()
        self._function = function
        self._setting_names = tuple(settings)
        for name, value in settings.items():
            setattr(self, name, value)

    def forward(
        self,
        logits: Tensor,
        targets: Integers,
        logit_lengths: Integers,
        target_lengths: Integers,
        *,
        max_frames: int | None = None,
    ) -> Tensor:
        """See the function of the same name."""
        settings = {name: getattr(self, name) for name in self._setting_names}
        return self._function(logits, targets, logit_lengths, target_lengths, max_frames=max_frames, **settings)


class RNNTLoss(TransducerLoss):
    """`rnnt_loss` as a module."""

    def __init__(
        self,
        blank: int = -1,
        clamp: float = -1.0,
        reduction: str = "mean",
        fused_log_softmax: bool = True,
        *,
        rnnt_type: str = "regular",
        delay_penalty: float = 0.0,
        fastemit_lambda: float = 0.0,
        hat: bool = False,
        zero_infinity: bool = False,
        validate: bool = True,
    ) -> None:
        super().__init__(
            rnnt_loss,
            blank=blank,
            clamp=clamp,
            reduction=reduction,
            fused_log_softmax=fused_log_softmax,
            rnnt_type=rnnt_type,
            delay_penalty=delay_penalty,
            fastemit_lambda=fastemit_lambda,
            hat=hat,
            zero_infinity=zero_infinity,
            validate=validate,
        )


class TDTLoss(TransducerLoss):
    """`tdt_loss` as a module."""

    def __init__(
        self,
        durations: Integers,
        blank: int = -1,
        sigma: float = 0.0,
        reduction: str = "mean",
        *,
        zero_infinity: bool = False,
        validate: bool = True,
    ) -> None:
        super().__init__(
            tdt_loss,
            durations=durations,
            blank=blank,
            sigma=sigma,
            reduction=reduction,
            zero_infinity=zero_infinity,
            validate=validate,
        )


class RNNTMultiBlankLoss(TransducerLoss):
    """`rnnt_multi_blank_loss` as a module."""

    def __init__(
        self,
        big_blank_durations: Integers,
        blank: int = -1,
        sigma: float = 0.0,
        reduction: str = "mean",
        *,
        zero_infinity: bool = False,
        validate: bool = True,
    ) -> None:
        super().__init__(
            rnnt_multi_blank_loss,
            big_blank_durations=big_blank_durations,
            blank=blank,
            sigma=sigma,
            reduction=reduction,
            zero_infinity=zero_infinity,
            validate=validate,
        )
