"""Other libraries' reductions, k2's boundary and packed logits, in the PyTorch losses and in `losscheck.reference`."""

import math
import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import losscheck
import losscheck.torch as ours
from losscheck.torch import _packed

TARGETS, FRAMES, SYMBOLS = [[1, 1, 2], [2, 0, 0], [1, 2, 0]], [5, 3, 4], [3, 1, 2]
BOUNDARY = [[0, 0, 3, 5], [0, 0, 1, 3], [0, 0, 2, 4]]
ROWS = 5 * 4 + 3 * 2 + 4 * 3
# Each sequence's weight, for the lengths above.
WEIGHTS = {"mean_batch": [1 / 3] * 3, "mean_volume": [1 / 6] * 3, "mean_per_label": [1 / 9, 1 / 3, 1 / 6]}


def random(*shape, device="cpu"):
    values = torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    return values.to(device).requires_grad_()


def pack(padded):
    return torch.cat([padded[b, :t, : u + 1].flatten(0, 1) for b, (t, u) in enumerate(zip(FRAMES, SYMBOLS))])


def with_gradient(function, x):
    value = function(x)
    return value, torch.autograd.grad(value.sum(), x)[0]


# Each takes logits [3, 5, 4, 7], or packed ones.
JOINERS = {
    "rnnt": lambda x, **more: ours.rnnt_loss(x, TARGETS, FRAMES, SYMBOLS, 0, **more),
    "k2": lambda x, **more: ours.rnnt_loss(x, TARGETS, 0, BOUNDARY, **more),
    "tdt": lambda x, **more: ours.tdt_loss(x, TARGETS, FRAMES, SYMBOLS, [0, 1, 2], 0, **more),
    "multi_blank": lambda x, **more: ours.rnnt_multi_blank_loss(x, TARGETS, FRAMES, SYMBOLS, [2], **more),
}
LOSSES = {
    **JOINERS,
    "ctc": lambda x, **more: ours.CTCLoss(**more)(x[:, :, 0].transpose(0, 1), TARGETS, FRAMES, SYMBOLS),
    "simple": lambda x, **more: ours.rnnt_loss_simple(x[:, 0], x[:, :, 0], TARGETS, 0, BOUNDARY, **more),
    "smoothed": lambda x, **more: ours.rnnt_loss_smoothed(x[:, 0], x[:, :, 0], TARGETS, 0, boundary=BOUNDARY, **more),
    "pruned": lambda x, **more: ours.rnnt_loss_pruned(x, TARGETS, [[[0, 1, 2, 3]] * 5] * 3, 0, BOUNDARY, **more),
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_reduction_weighs_the_sequences(name, device):
    loss, x = LOSSES[name], random(3, 5, 4, 7, device=device)
    for reduction, weights in WEIGHTS.items():
        expected = with_gradient(lambda x, w=weights: loss(x, reduction="none") @ x.new_tensor(w), x)
        torch.testing.assert_close(with_gradient(lambda x, r=reduction: loss(x, reduction=r), x), expected)
    assert loss(x, reduction="mean") == loss(x, reduction="mean_per_label" if name == "ctc" else "mean_batch")
    with pytest.raises(ValueError, match=r"reduction is 'average'; expected one of .*mean_volume"):
        loss(x, reduction="average")


@pytest.mark.parametrize(
    ("op", "symbols", "reduction", "expected"),
    [
        # One frame of two equal classes. Every loss is log 2, but a transducer's with a label is 2 log 2.
        ("ctc", [1, 0], "mean_per_label", 1),
        ("ctc", [1, 0], "mean_volume", 2),
        ("ctc", [0, 0], "mean_volume", math.inf),
        ("rnnt", [1, 0], "mean_per_label", math.inf),
        ("rnnt", [1, 0], "mean_volume", 3),
        ("rnnt", [0, 0], "mean_volume", math.inf),
    ],
)
def test_empty_targets_count_as_in_nemo(op, symbols, reduction, expected):
    logits = torch.zeros((2, 1, 2) if op == "ctc" else (2, 1, 2, 2), dtype=torch.float64)
    integers = {"targets": [[1], [1]], "input_lengths": [1, 1], "target_lengths": symbols}
    function, scores = (ours.ctc_loss_from_logits, logits.transpose(0, 1)) if op == "ctc" else (ours.rnnt_loss, logits)
    expected = pytest.approx(expected * math.log(2))
    assert function(scores, *integers.values(), 0, reduction=reduction).item() == expected
    assert losscheck.reference(op, logits=logits, **integers, blank=0, reduction=reduction)["loss"] == expected


def test_rnnt_loss_is_called_as_in_k2():
    torchaudio = pytest.importorskip("torchaudio")
    x, symbols, boundary = random(3, 5, 4, 7).float(), torch.tensor(TARGETS), torch.tensor(BOUNDARY)

    def original(frames, labels):
        integers = [torch.tensor(values, dtype=torch.int32) for values in (TARGETS, frames, labels)]
        return torchaudio.functional.rnnt_loss(x, *integers, 6)

    for got in [
        ours.rnnt_loss(x, symbols, 6, boundary),
        ours.rnnt_loss(x, symbols, np.int64(6), boundary=boundary),
        ours.rnnt_loss(x, symbols, 6, boundary, "regular", 0.0, "sum") / 3,
        ours.rnnt_loss(logits=x, symbols=symbols, termination_symbol=6, boundary=boundary),
        ours.rnnt_loss(logits=x, targets=symbols, logit_lengths=FRAMES, target_lengths=SYMBOLS),
    ]:
        torch.testing.assert_close(got, original(FRAMES, SYMBOLS))
    torch.testing.assert_close(ours.rnnt_loss(x, symbols, 6), original([5] * 3, [3] * 3))
    options = {"rnnt_type": "modified", "delay_penalty": 0.1, "hat": True}
    expected = ours.rnnt_loss(x, symbols, FRAMES, SYMBOLS, **options)
    assert ours.rnnt_loss(x, symbols, 6, boundary, "modified", 0.1, hat=True) == expected


@pytest.mark.parametrize(
    ("row", "message"),
    [([0, 2, 1, 3], r"boundary\[1, 1\] is 2"), ([0, 0, 1, 99], r"(?=.*boundary).*input_lengths\[1\] is 99")],
)
def test_a_bad_boundary_is_named(row, message, device):
    x, boundary = random(3, 5, 4, 7, device=device), [BOUNDARY[0], row, BOUNDARY[2]]
    with pytest.raises(ValueError, match=message):
        ours.rnnt_loss(x, TARGETS, 0, boundary)
    with pytest.raises(ValueError, match=message):
        losscheck.reference("rnnt", logits=x, targets=TARGETS, boundary=boundary, blank=0)


@pytest.mark.parametrize("name", JOINERS)
def test_packed_logits_give_the_padded_answer(name, device):
    loss, x = JOINERS[name], random(3, 5, 4, 7, device=device)
    value, gradient = with_gradient(lambda x: loss(x, reduction="mean_volume"), x)
    packed = pack(x).detach().requires_grad_()

    def bounded(x):
        return loss(x, reduction="mean_volume", max_frames=6)

    torch.compiler.reset()
    for function in [
        lambda x: loss(x, reduction="mean_volume"),
        lambda x: loss(x, reduction="mean_volume", validate=False),
        torch.compile(bounded, fullgraph=True, backend="aot_eager"),
    ]:
        torch.testing.assert_close(with_gradient(function, packed), (value, pack(gradient)))
    mapped = torch.func.vmap(torch.func.grad(bounded))(packed.expand(2, -1, -1))
    torch.testing.assert_close(mapped, pack(gradient).expand(2, -1, -1))


@pytest.mark.parametrize(
    ("frames", "symbols", "message"),
    [
        ([5, 3, 3], SYMBOLS, r"logits has shape \[38, 7\]; .* 35 rows"),
        ([5, 5, 5], SYMBOLS, r"logits has shape \[38, 7\]; .* 45 rows"),
        ([5, -3, 4], SYMBOLS, r"input_lengths\[1\] is -3"),
        (FRAMES, [3, 4, 2], r"target_lengths\[1\] is 4; expected 0 to 3"),
    ],
)
def test_lengths_that_miss_the_packed_rows_raise_or_give_nan(frames, symbols, message, device):
    x = random(ROWS, 7, device=device)
    with pytest.raises(ValueError, match=message):
        ours.rnnt_loss(x, TARGETS, frames, symbols)
    with pytest.raises(ValueError, match=message):
        losscheck.reference("rnnt", logits=x, targets=TARGETS, input_lengths=frames, target_lengths=symbols, blank=6)
    assert ours.rnnt_loss(x, TARGETS, frames, symbols, reduction="none", validate=False).isnan().all()


def test_max_frames_is_a_bound():
    with pytest.raises(ValueError, match=r"input_lengths\[0\] is 5; expected 0 to 4"):
        JOINERS["rnnt"](random(ROWS, 7), max_frames=4)
    assert JOINERS["rnnt"](random(ROWS, 7), max_frames=4, validate=False).isnan()


def test_unvalidated_lengths_of_packed_logits_on_a_device_are_not_read():
    """A meta tensor has no values, so reading one raises."""
    given = {"logits": [[0.0]] * ROWS, "targets": TARGETS, "input_lengths": FRAMES, "target_lengths": SYMBOLS}
    inputs = {name: torch.tensor(values, device="meta") for name, values in given.items()}
    assert _packed.unpacked(inputs, 6, validate=False)["logits"].shape == (3, 6, 4, 1)
    with pytest.raises(ValueError, match="need max_frames"):
        _packed.unpacked(inputs, None, validate=False)


@pytest.mark.parametrize(
    ("module", "function", "settings"),
    [
        (
            ours.RNNTLoss,
            ours.rnnt_loss,
            {"clamp": 0.1, "rnnt_type": "modified", "delay_penalty": 0.1, "fastemit_lambda": 0.2, "hat": True},
        ),
        (ours.TDTLoss, ours.tdt_loss, {"durations": [0, 1, 2], "sigma": 0.05}),
        (ours.RNNTMultiBlankLoss, ours.rnnt_multi_blank_loss, {"big_blank_durations": [2], "sigma": 0.05}),
    ],
)
def test_a_module_passes_its_settings_on(module, function, settings):
    x, frames = random(3, 5, 4, 7), [5, 0, 4]  # The second sequence is infeasible.
    loss = pickle.loads(pickle.dumps(module(**settings, zero_infinity=True)))
    loss.reduction = "mean_volume"
    settings = {**settings, "zero_infinity": True, "reduction": "mean_volume"}
    expected = with_gradient(lambda x: function(x, TARGETS, frames, SYMBOLS, **settings), x)
    for form in (loss, torch.compile(loss, fullgraph=True, backend="aot_eager")):
        torch.testing.assert_close(with_gradient(lambda x, f=form: f(x, TARGETS, frames, SYMBOLS), x), expected)


def test_the_reference_takes_a_boundary_packed_logits_and_a_reduction():
    torchaudio = pytest.importorskip("torchaudio")
    x = random(3, 5, 4, 7).float()
    integers = [torch.tensor(values, dtype=torch.int32) for values in (TARGETS, FRAMES, SYMBOLS)]
    loss, gradient = with_gradient(lambda x: torchaudio.functional.rnnt_loss(x, *integers, reduction="sum") / 6, x)
    problem = {"logits": pack(x), "targets": TARGETS, "boundary": BOUNDARY, "blank": -1}
    outputs = losscheck.reference("rnnt", **problem, reduction="mean_volume")
    assert outputs["loss"].shape == () and outputs["loss"] == pytest.approx(loss.item())
    np.testing.assert_allclose(outputs["grad"], pack(gradient), atol=1e-6)
    with pytest.raises(ValueError, match=r"boundary\[2, 3\] is 4, but input_lengths\[2\] is 5"):
        losscheck.reference("rnnt", **problem, input_lengths=[5, 3, 5])


def test_the_mean_of_the_reference_is_that_of_pytorch():
    x = random(3, 5, 7)
    integers = {"targets": torch.tensor(TARGETS), "input_lengths": FRAMES, "target_lengths": [3, 0, 2]}
    loss, gradient = with_gradient(lambda x: F.ctc_loss(x.log_softmax(-1).transpose(0, 1), *integers.values()), x)
    outputs = losscheck.reference("ctc", logits=x, **integers, blank=0, reduction="mean")
    assert outputs["loss"] == pytest.approx(loss.item())
    np.testing.assert_allclose(outputs["grad"], gradient, atol=1e-12)
