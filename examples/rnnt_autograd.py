"""RNN-T in PyTorch, with the gradient left to autograd:  verify --candidate torch:examples/rnnt_autograd.py:rnnt"""

import torch
from torch import Tensor


def rnnt(
    *, op: str, logits: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor, blank: int
) -> Tensor:
    if op != "rnnt" or 0 in input_lengths or len(logits) == 0:
        raise NotImplementedError
    losses = []
    for row, labels, frames, symbols in zip(logits, targets.long(), input_lengths.tolist(), target_lengths.tolist()):
        scores = row[:frames, : symbols + 1].to(torch.promote_types(logits.dtype, torch.float32)).log_softmax(-1)
        emit = scores[:, range(symbols), labels[:symbols]]
        alpha = [scores.new_zeros(())]
        for u in range(symbols):
            alpha.append(alpha[u] + emit[0, u])
        for t in range(1, frames):
            alpha[0] = alpha[0] + scores[t - 1, 0, blank]
            for u in range(1, symbols + 1):
                alpha[u] = torch.logaddexp(alpha[u] + scores[t - 1, u, blank], alpha[u - 1] + emit[t, u - 1])
        losses.append(-alpha[-1] - scores[-1, -1, blank])
    return torch.stack(losses)
