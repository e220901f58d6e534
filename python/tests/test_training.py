"""Small models train as they do with the original losses, and to the same bits on every run."""

import os

import pytest
import torch

import losscheck.torch as ours

os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
CLASSES, FRAMES, SYMBOLS = 6, [20, 17, 12, 20], [5, 4, 2, 3]


def train(step, library, device):
    torch.manual_seed(0)
    features, targets = torch.randn(4, 20, 16).to(device), torch.randint(1, CLASSES, (4, 5)).to(device)
    layers = torch.nn.ModuleDict(
        {
            name: torch.nn.Linear(size, CLASSES)
            for name, size in [("encoder", 16), ("decoder", CLASSES), ("joiner", CLASSES)]
        }
    )
    optimiser = torch.optim.SGD(layers.to(device).parameters(), lr=0.02)
    curve = []
    torch.use_deterministic_algorithms(library is ours)
    try:
        for _ in range(40):
            optimiser.zero_grad()
            loss = step(library, layers, features, targets)
            loss.backward()
            optimiser.step()
            curve.append(loss.item())
    finally:
        torch.use_deterministic_algorithms(False)
    return curve


def ctc_step(library, layers, features, targets):
    return library.ctc_loss(layers["encoder"](features).log_softmax(-1).transpose(0, 1), targets, FRAMES, SYMBOLS)


def pruned_step(library, layers, features, targets):
    history = torch.nn.functional.one_hot(torch.nn.functional.pad(targets, (1, 0)), CLASSES).float()
    am, lm = layers["encoder"](features), layers["decoder"](history)
    boundary = torch.tensor(
        [[0, 0, symbols, frames] for symbols, frames in zip(SYMBOLS, FRAMES)], device=targets.device
    )
    simple, (px_grad, py_grad) = library.rnnt_loss_smoothed(
        lm=lm,
        am=am,
        symbols=targets,
        termination_symbol=0,
        lm_only_scale=0.25,
        am_only_scale=0.0,
        boundary=boundary,
        return_grad=True,
    )
    ranges = library.get_rnnt_prune_ranges(px_grad=px_grad, py_grad=py_grad, boundary=boundary, s_range=3)
    am_pruned, lm_pruned = library.do_rnnt_pruning(am=am, lm=lm, ranges=ranges)
    logits = layers["joiner"]((am_pruned + lm_pruned).tanh())
    return 0.5 * simple + library.rnnt_loss_pruned(
        logits=logits, symbols=targets, ranges=ranges, termination_symbol=0, boundary=boundary
    )


@pytest.mark.parametrize("step", [ctc_step, pruned_step])
def test_two_runs_give_the_same_bits_and_the_loss_falls(step, device):
    curve = train(step, ours, device)
    assert curve == train(step, ours, device)
    assert curve[-1] < 0.8 * curve[0]


@pytest.mark.parametrize(("step", "original"), [(ctc_step, "torch.nn.functional"), (pruned_step, "fast_rnnt")])
def test_the_curve_is_that_of_the_original_loss(step, original, device):
    assert train(step, ours, device) == pytest.approx(train(step, pytest.importorskip(original), device), rel=1e-5)
