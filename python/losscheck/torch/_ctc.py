"""CTC, with the signatures of torch.nn.functional.ctc_loss and torch.nn.CTCLoss."""

from __future__ import annotations

import torch
from torch import Tensor

from ._autograd import evaluate, reduce
from ._backend import Integers, Options, as_integers, can_wait


def pad_targets(joined: Tensor, lengths: Tensor, frames: int) -> tuple[Tensor, Tensor]:
    """From concatenated targets to a padded batch, and its lengths."""
    if can_wait(lengths):
        counts = lengths.tolist()
        width = max([0, *counts])
        if (
            sum(counts) != joined.numel()
            and min(counts, default=0) >= 0
            and (len(counts) != 1 or width > joined.numel())
        ):
            raise ValueError(
                f"targets has one axis of {joined.numel()} labels, but target_lengths adds up to {sum(counts)}"
            )
    else:
        width = min(joined.numel(), frames + 1)  # Any longer target is just as infeasible.
    placed = lengths.to(joined.device)
    places = (placed.cumsum(0) - placed)[:, None] + torch.arange(width, device=joined.device)
    # A length that runs past the end picks up this label, which is no class.
    padded = torch.nn.functional.pad(joined, (0, 1), value=-1)[places.clamp(0, joined.numel())]
    return padded, lengths.clamp(max=width)


def ctc(
    scores: Tensor,
    targets: Integers,
    input_lengths: Integers,
    target_lengths: Integers,
    options: Options,
    reduction: str,
    validate: bool,
) -> Tensor:
    if scores.dim() not in (2, 3):
        raise ValueError(f"the scores have shape {list(scores.shape)}; expected [T, B, V], or [T, V] for one sequence")
    batched = scores.dim() == 3
    labels = as_integers("targets", targets)
    frames = as_integers("input_lengths", input_lengths).reshape(-1)
    symbols = lengths = as_integers("target_lengths", target_lengths).reshape(-1)
    if labels.dim() == 1:
        labels, lengths = pad_targets(labels, symbols, scores.shape[0])
    logits = scores.transpose(0, 1) if batched else scores[None]
    inputs = {"logits": logits, "targets": labels, "input_lengths": frames, "target_lengths": lengths}
    losses = evaluate("ctc", inputs, options, validate)[0]
    if reduction == "mean":
        losses = losses / symbols.clamp(min=1).to(losses.device)
    return reduce(losses if batched else losses[0], reduction)


def ctc_loss(
    log_probs: Tensor,
    targets: Integers,
    input_lengths: Integers,
    target_lengths: Integers,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    *,
    validate: bool = True,
) -> Tensor:
    """The CTC loss of log-probabilities [T, B, V] or [T, V], with padded or concatenated targets.

    `mean` divides each loss by its target's length first. The gradient is the true one for `log_probs`.
    """
    options: Options = {"blank": blank, "zero_infinity": int(zero_infinity), "normalize": 0}
    return ctc(log_probs, targets, input_lengths, target_lengths, options, reduction, validate)


def ctc_loss_from_logits(
    logits: Tensor,
    targets: Integers,
    input_lengths: Integers,
    target_lengths: Integers,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    *,
    validate: bool = True,
) -> Tensor:
    """`ctc_loss(logits.log_softmax(-1), ...)` in one step, which is faster and more accurate."""
    options: Options = {"blank": blank, "zero_infinity": int(zero_infinity)}
    return ctc(logits, targets, input_lengths, target_lengths, options, reduction, validate)


class CTCLoss(torch.nn.Module):
    """`ctc_loss` as a module."""

    def __init__(
        self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False, *, validate: bool = True
    ) -> None:
        super().__init__()
        self.blank, self.reduction, self.zero_infinity, self.validate = blank, reduction, zero_infinity, validate

    def forward(
        self, log_probs: Tensor, targets: Integers, input_lengths: Integers, target_lengths: Integers
    ) -> Tensor:
        """See `ctc_loss`."""
        return ctc_loss(
            log_probs,
            targets,
            input_lengths,
            target_lengths,
            self.blank,
            self.reduction,
            self.zero_infinity,
            validate=self.validate,
        )
