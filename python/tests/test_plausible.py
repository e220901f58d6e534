"""Inputs on which a loss could return a plausible wrong number."""

import math

import pytest
import torch

import losscheck
import losscheck.torch as ours
from losscheck.torch import _integers

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
UNIFORM = torch.zeros(3, 2, 4).log_softmax(-1)


def unchecked(function, how):
    torch.compiler.reset()
    if how == "compiled":
        return torch.compile(function, fullgraph=True, backend="aot_eager")
    return lambda *arguments, **options: function(*arguments, **options, validate=False)


@pytest.mark.parametrize("how", ["compiled", "validate=False"])
@pytest.mark.parametrize(
    ("targets", "lengths", "spoiled"),
    [
        ([1, 2], [5], [True]),
        ([1, 2], [1], [False]),
        ([1, 2], [1, 5], [True, True]),
        ([1, 2, 3], [1, 1], [True, True]),
        ([1, 2], [-1, 3], [True, True]),
        ([], [0, 1], [True, True]),
        ([1, 2, 1, 2, 1, 2, 3], [6, 1], [False, False]),
        ([1, 2, 1, 2, 1, 9, 3], [6, 1], [True, False]),
        ([1, 2, 1, 2, 1, 0, 3], [6, 1], [True, False]),
        ([1.5, 2], [1, 1], [True, False]),
    ],
)
def test_bad_concatenated_targets_give_nan(targets, lengths, spoiled, how, device):
    scores = UNIFORM[:, : len(lengths)].to(device)
    integers = [torch.tensor(values, device=device) for values in (targets, [3] * len(lengths), lengths)]
    loss = unchecked(ours.ctc_loss, how)
    assert loss(scores, *integers, reduction="none", zero_infinity=True).isnan().tolist() == spoiled
    assert loss(scores, *integers, zero_infinity=True).isnan() == any(spoiled)
    if any(spoiled):
        with pytest.raises(ValueError, match="target"):
            ours.ctc_loss(scores, *integers)


@pytest.mark.parametrize("place", ["cpu", "meta"])
def test_unvalidated_lengths_on_a_device_are_not_read(place):
    """A meta tensor has no values, so reading one raises."""
    joined, lengths = torch.ones(5, dtype=torch.int64, device=place), torch.ones(2, dtype=torch.int64, device="meta")
    padded, _ = ours._ctc.pad_targets(joined, lengths, UNIFORM.shape, 0, validate=False)
    assert padded.shape == (2, 4)
    assert _integers.as_labels("targets", joined.float(), validate=False).dtype == torch.int64


def test_a_cuda_graph_refuses_integers_on_the_host(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    with pytest.raises(ValueError, match="input_lengths is on the host"):
        _integers.send("input_lengths", torch.tensor([3]), torch.device("cuda", 0))


@needs_gpu
@pytest.mark.parametrize(("place", "validate"), [("cpu", True), ("cpu", False), ("cuda", False)])
def test_nothing_waits_for_the_device(place, validate):
    scores = UNIFORM.cuda().requires_grad_()
    integers = [torch.tensor(values, device=place) for values in ([1, 2, 3], [3, 3], [2, 1])]
    torch.cuda.set_sync_debug_mode("error")
    try:
        ours.ctc_loss(scores, *integers, validate=validate).backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("how", ["compiled", "validate=False"])
def test_a_bad_boundary_passes_through_the_pipeline_as_nan(how, device):
    am, lm = torch.zeros(2, 4, 3, device=device), torch.zeros(2, 3, 3, device=device)
    targets, boundary = torch.tensor([[1, 2], [2, 1]]), torch.tensor([[0, 0, 2, 4], [0, 0, 7, 4]])
    _, occupancies = unchecked(ours.rnnt_loss_simple, how)(lm, am, targets, 0, boundary, return_grad=True)
    ranges = unchecked(ours.get_rnnt_prune_ranges, how)(*occupancies, boundary, 2)
    logits = sum(unchecked(ours.do_rnnt_pruning, how)(am, lm, ranges))
    losses = unchecked(ours.rnnt_loss_pruned, how)(logits, targets, ranges, 0, boundary, reduction="none")
    assert losses.isnan().tolist() == [False, True]


def test_a_bad_range_adds_to_no_gradient(device):
    lm = torch.zeros(1, 2, 1, device=device, requires_grad=True)
    _, pruned = ours.do_rnnt_pruning(torch.zeros(1, 2, 1, device=device), lm, [[[1], [7]]], validate=False)
    assert torch.autograd.grad(pruned.sum(), lm)[0].flatten().tolist() == [0, 1]


def test_float_targets_must_hold_whole_numbers():
    targets = torch.tensor([[1, 3], [2, 0]])
    assert ours.ctc_loss(UNIFORM, targets.float(), [3, 3], [2, 1]) == ours.ctc_loss(UNIFORM, targets, [3, 3], [2, 1])
    for value in (1.5, math.nan, math.inf):
        with pytest.raises(ValueError, match=rf"targets\[0, 1\] is {value}; expected a whole number"):
            ours.ctc_loss(UNIFORM, torch.tensor([[1, value], [2, 0]]), [3, 3], [2, 1])
    with pytest.raises(ValueError, match=r"targets\[0, 0\] is 256"):
        ours.ctc_loss(torch.zeros(3, 1, 300), torch.tensor([[257]]).bfloat16(), [3], [1])
    with pytest.raises(ValueError, match="input_lengths has dtype"):
        ours.ctc_loss(UNIFORM, targets, [1.0, 1.0], [2, 1])


@pytest.mark.parametrize(
    ("dtype", "margin"), [(torch.float32, 17.5), (torch.float64, 37.5), (torch.float16, 9), (torch.bfloat16, 7)]
)
def test_rounding_alone_gives_no_negative_loss(dtype, margin, device):
    scores = torch.tensor([[[-margin, -margin, 0]]] * 4, dtype=dtype, device=device, requires_grad=True)
    truth = losscheck.reference(
        "ctc", logits=scores.transpose(0, 1), targets=[[2]], input_lengths=[4], target_lengths=[1], blank=0, normalize=0
    )
    assert truth["loss"] <= 0
    loss = ours.ctc_loss(scores, [[2]], [4], [1])
    assert loss == 0
    gradient = torch.autograd.grad(loss, scores)[0]
    torch.testing.assert_close(gradient[:, 0].cpu(), torch.tensor(truth["grad"][0]).to(dtype))
    assert ours.ctc_loss(scores + 0.25, [[2]], [4], [1]).item() == pytest.approx(-1, abs=0.05)


def test_rnnt_keeps_only_a_true_negative_loss(device):
    def loss(excess):
        rows = [[[math.log(excess), 0], [0, -99]], [[-99, 0], [0, -99]]]
        return ours.rnnt_loss(torch.tensor([rows], device=device), [[1]], [2], [1], 0, fused_log_softmax=False)

    assert loss(2e-7) == 0
    assert loss(1e-4).item() == pytest.approx(-1e-4, rel=0.01)


@pytest.mark.parametrize("mask", [-1e9, -1e12, -1e20, torch.finfo(torch.float32).min])
def test_a_needed_mask_gives_the_gradient_or_nan(mask, device):
    logits = torch.tensor([[[0, mask, 0]] * 2] * 2, device=device, requires_grad=True)
    losses = ours.ctc_loss_from_logits(
        logits, torch.tensor([[1], [2]], device=device), [2, 2], [1, 1], reduction="none"
    )
    gradient = torch.autograd.grad(losses.sum(), logits)[0].cpu()
    assert losses[0].item() == pytest.approx(-mask, rel=1e-6)
    expected = [0, -0.5, 0.5] if mask >= -1e12 else [math.nan] * 3
    torch.testing.assert_close(gradient[:, 0], torch.tensor([expected] * 2), equal_nan=True)
    torch.testing.assert_close(gradient[:, 1], torch.tensor([[1 / 6, 0, -1 / 6]] * 2))


@pytest.mark.parametrize("zero_infinity", [False, True])
def test_a_loss_that_overflows_is_infeasible(zero_infinity, device):
    logits = torch.tensor([[[torch.finfo(torch.float32).min, 0]]] * 2, device=device, requires_grad=True)
    loss = ours.ctc_loss_from_logits(logits, [[1]], [2], [0], zero_infinity=zero_infinity)
    assert loss == (0 if zero_infinity else math.inf)
    assert not torch.autograd.grad(loss, logits)[0].any()
