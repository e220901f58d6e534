"""losscheck.torch against PyTorch's and torchaudio's own losses, by each route that `device` stands for."""

import functools
import inspect
import math

import pytest
import torch
import torch.nn.functional as F

import losscheck
import losscheck.torch as ours

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
FRAMES, SYMBOLS = [7, 5, 6], [3, 0, 2]
TARGETS = [[1, 1, 2], [0, 0, 0], [3, 2, 0]]
BOUNDARY = [[0, 0, symbols, frames] for symbols, frames in zip(SYMBOLS, FRAMES)]


def random(*shape, device="cpu", dtype=torch.float64):
    values = torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(sum(shape)))
    return values.to(device, dtype).requires_grad_()


def pipeline(am, lm, **options):
    targets, boundary = (torch.tensor(values, device=am.device) for values in (TARGETS, BOUNDARY))
    simple, occupancies = ours.rnnt_loss_smoothed(lm, am, targets, 0, 0.25, 0.1, boundary, return_grad=True, **options)
    ranges = ours.get_rnnt_prune_ranges(*occupancies, boundary, 3)
    am_pruned, lm_pruned = ours.do_rnnt_pruning(am, lm, ranges)
    return 0.5 * simple + ours.rnnt_loss_pruned((am_pruned + lm_pruned).tanh(), targets, ranges, 0, boundary, **options)


LOSSES = {
    "ctc": (lambda x: ours.ctc_loss(x, TARGETS, FRAMES, SYMBOLS), [(7, 3, 4)]),
    "ctc_from_logits": (
        lambda x: ours.ctc_loss_from_logits(x, [1, 1, 2, 3, 2], FRAMES, SYMBOLS, reduction="none"),
        [(7, 3, 4)],
    ),
    "rnnt": (lambda x: ours.rnnt_loss(x, TARGETS, FRAMES, SYMBOLS, 0, reduction="none"), [(3, 7, 4, 4)]),
    "tdt": (lambda x: ours.tdt_loss(x, TARGETS, FRAMES, SYMBOLS, [0, 1, 2], 0, 0.05), [(3, 7, 4, 7)]),
    "multi_blank": (
        lambda x: ours.rnnt_multi_blank_loss(x, TARGETS, FRAMES, SYMBOLS, [2, 3], sigma=0.05),
        [(3, 7, 4, 7)],
    ),
    "simple": (
        lambda am, lm: ours.rnnt_loss_simple(lm, am, TARGETS, 0, BOUNDARY, "modified", 0.1, "none"),
        [(3, 7, 4), (3, 4, 4)],
    ),
    "pipeline": (pipeline, [(3, 7, 4), (3, 4, 4)]),
}


def value_and_gradients(function, inputs):
    value = function(*inputs)
    return value, torch.autograd.grad(value.sum(), inputs)


@pytest.mark.parametrize("name", LOSSES)
def test_gradcheck(name, device):
    function, shapes = LOSSES[name]
    assert torch.autograd.gradcheck(function, [random(*shape, device=device) for shape in shapes])


@pytest.mark.parametrize("name", LOSSES)
def test_compiles_without_a_graph_break_and_gives_the_same_values(name, device):
    function, shapes = LOSSES[name]
    inputs = [random(*shape, device=device, dtype=torch.float32) for shape in shapes]
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(
        value_and_gradients(compiled, inputs), value_and_gradients(function, inputs), atol=0, rtol=0
    )


def test_one_compilation_serves_every_shape(device):
    def loss(logits, targets, frames, symbols):
        return ours.ctc_loss(logits.log_softmax(-1), targets, frames, symbols)

    compiled = torch.compile(loss, fullgraph=True, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for frames, batch, symbols in [(11, 3, 2), (13, 5, 7)]:
            logits = random(frames, batch, 4, device=device, dtype=torch.float32)
            rest = [
                torch.full(shape, value, device=device)
                for shape, value in [((batch, symbols), 1), ((batch,), frames), ((batch,), symbols)]
            ]
            got, expected = (
                value_and_gradients(lambda x, f=f, rest=rest: f(x, *rest), [logits]) for f in (compiled, loss)
            )
            torch.testing.assert_close(got, expected)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("form", ["padded", "concatenated", "unbatched"])
def test_ctc_is_a_drop_in(form, reduction, device):
    logits = random(7, 4, device=device) if form == "unbatched" else random(7, 3, 4, device=device)
    arguments = {
        "padded": (torch.tensor(TARGETS, dtype=torch.int16), tuple(FRAMES), tuple(SYMBOLS)),
        "concatenated": (
            torch.tensor([1, 1, 2, 3, 2], device=device),
            torch.tensor(FRAMES),
            torch.tensor(SYMBOLS, device=device),
        ),
        "unbatched": (torch.tensor([1, 1, 2]), torch.tensor(7), torch.tensor(3)),
    }[form]
    theirs = torch.nn.CTCLoss(reduction=reduction)
    expected = value_and_gradients(
        lambda x: theirs(x.log_softmax(-1), arguments[0].to(device, torch.int64), *arguments[1:]), [logits]
    )
    got = value_and_gradients(lambda x: ours.CTCLoss(reduction=reduction)(x.log_softmax(-1), *arguments), [logits])
    torch.testing.assert_close(got, expected, atol=1e-12, rtol=1e-12)


def test_rnnt_is_a_drop_in(device):
    torchaudio = pytest.importorskip("torchaudio")
    logits = random(3, 7, 4, 5, device=device, dtype=torch.float32)
    arguments = [torch.tensor(values, dtype=torch.int32, device=device) for values in (TARGETS, FRAMES, [3, 1, 2])]
    got, expected = (
        value_and_gradients(lambda x, loss=loss: loss(x, *arguments), [logits])
        for loss in (ours.RNNTLoss(), torchaudio.transforms.RNNTLoss())
    )
    torch.testing.assert_close(got, expected, atol=1e-5, rtol=1e-5)


def multi_blank_by_autograd(logits, labels, frames, durations, blank, sigma):
    """One sequence's loss, by a recursion over the ways to the end."""
    scores = logits.log_softmax(-1) - sigma

    @functools.cache
    def onward(t, u):
        if t == frames:
            return scores.new_tensor(0.0 if u == len(labels) else -1e4)  # -inf would make the gradient NaN.
        ways = [scores[t, u, blank - k] + onward(t + d, u) for k, d in enumerate([1, *durations]) if t + d <= frames]
        if u < len(labels):
            ways.append(scores[t, u, labels[u]] + onward(t, u + 1))
        return torch.stack(ways).logsumexp(0)

    return -onward(0, 0)


def test_multi_blank_is_the_sum_over_its_paths(device):
    def expected(logits):
        sequences = zip(logits, TARGETS, SYMBOLS, FRAMES)
        return torch.stack([multi_blank_by_autograd(x, y[:u], t, [5, 2], 6, 0.05) for x, y, u, t in sequences])

    def got(logits):
        return ours.rnnt_multi_blank_loss(logits, TARGETS, FRAMES, SYMBOLS, [5, 2], 6, reduction="none", sigma=0.05)

    logits = random(3, 7, 4, 8, device=device)
    torch.testing.assert_close(value_and_gradients(got, [logits]), value_and_gradients(expected, [logits]))
    with pytest.raises(ValueError, match=r"targets\[2, 0\] is 3, a blank"):
        ours.rnnt_multi_blank_loss(logits, TARGETS, FRAMES, SYMBOLS, [5, 2], 5)


def test_signatures_start_as_the_originals_do():
    torchaudio = pytest.importorskip("torchaudio")
    pairs = [
        (ours.ctc_loss, F.ctc_loss),
        (ours.CTCLoss, torch.nn.CTCLoss),
        (ours.rnnt_loss, torchaudio.functional.rnnt_loss),
        (ours.RNNTLoss, torchaudio.transforms.RNNTLoss),
    ]
    for pair in pairs:
        mine, theirs = (
            [(p.name, p.default) for p in inspect.signature(function).parameters.values()] for function in pair
        )
        assert mine[: len(theirs)] == theirs


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_under_autocast_gives_a_float32_loss(dtype, device):
    logits = random(3, 7, 4, 4, device=device, dtype=dtype)
    with torch.autocast(device, dtype):
        loss, (gradient,) = value_and_gradients(LOSSES["rnnt"][0], [logits])
    wide_loss, (wide_gradient,) = value_and_gradients(LOSSES["rnnt"][0], [logits.float()])
    assert torch.equal(loss, wide_loss) and loss.dtype == torch.float32
    assert torch.equal(gradient, wide_gradient.to(dtype))


def test_an_infeasible_sequence_has_a_zero_gradient(device):
    loss, (gradient,) = value_and_gradients(
        lambda x: ours.ctc_loss(x, [[1, 1]], [2], [2]), [random(2, 1, 3, device=device)]
    )
    assert loss == math.inf and not gradient.any()


@pytest.mark.parametrize("place", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_bad_input_is_named_or_else_gives_nan(place, device):
    logits = random(7, 3, 4, device=device)
    targets = torch.tensor([[1, 1, 2], [0, 0, 0], [3, 9, 0]], device=place)
    with pytest.raises(ValueError, match=r"targets\[2, 1\] is 9; expected 1 to 3"):
        ours.ctc_loss(logits, targets, FRAMES, SYMBOLS)
    with pytest.raises(ValueError, match=r"input_lengths\[1\] is 8; expected 0 to 7"):
        ours.ctc_loss(logits, TARGETS, torch.tensor([7, 8, 6], device=place), SYMBOLS)
    with pytest.raises(ValueError, match=r"targets has shape \[2, 3\]"):
        ours.ctc_loss(logits, targets[:2], FRAMES, SYMBOLS)
    with pytest.raises(ValueError, match="boundary rows must be"):
        ours.rnnt_loss_simple(random(1, 2, 3, device=device), random(1, 4, 3, device=device), [[1]], 0, [[0, 1, 1, 4]])
    assert ours.ctc_loss(logits, targets, FRAMES, SYMBOLS, reduction="none", validate=False).isnan().tolist() == [
        False,
        False,
        True,
    ]


def test_integers_on_the_host_are_checked_before_any_kernel_runs(emulate, monkeypatch):
    emulate(holds_integers=False)
    logits = random(7, 3, 4)
    assert ours.ctc_loss(logits, TARGETS, FRAMES, SYMBOLS).isfinite()
    monkeypatch.delattr(losscheck._core, "plan_loss")
    with pytest.raises(ValueError, match=r"input_lengths\[1\] is 8; expected 0 to 7"):
        ours.ctc_loss(logits, TARGETS, [7, 8, 6], SYMBOLS)


@pytest.mark.parametrize("name", LOSSES)
def test_the_kernels_agree_with_the_reference_and_do_not_call_it(name, emulate, monkeypatch):
    function, shapes = LOSSES[name]
    inputs = [random(*shape) for shape in shapes]
    expected = value_and_gradients(function, inputs)
    emulate()
    monkeypatch.delattr(losscheck._core, "evaluate")
    torch.testing.assert_close(value_and_gradients(function, inputs), expected, atol=1e-12, rtol=1e-12)


@pytest.mark.parametrize("name", LOSSES)
def test_saved_tensors_may_move_before_the_backward_pass(name, device):
    """As under offloading. The copies have other addresses and strides, and the originals are spoiled."""
    function, shapes = LOSSES[name]
    inputs = [random(*shape, device=device) for shape in shapes]
    expected = value_and_gradients(function, inputs)[1]

    def move(tensor):
        if tensor.dim() == 1:  # Into a flat buffer, off any alignment that an allocator would give.
            return torch.cat([tensor.new_zeros(8), tensor])[8:]
        return tensor.mT.clone(memory_format=torch.contiguous_format).mT if tensor.dim() > 1 else tensor.clone()

    with torch.autograd.graph.saved_tensors_hooks(move, lambda tensor: tensor):
        value = function(*inputs)
    for tensor in inputs:
        tensor.data.fill_(math.nan)
    torch.testing.assert_close(torch.autograd.grad(value.sum(), inputs), expected, atol=1e-12, rtol=1e-12)


def test_occupancies_may_differ_in_dtype(device):
    symbol, blank = (random(*shape, device=device).abs() for shape in [(1, 4, 7), (1, 5, 6)])
    expected = ours.get_rnnt_prune_ranges(symbol.float().double(), blank, [[0, 0, 4, 6]], 2)
    assert torch.equal(ours.get_rnnt_prune_ranges(symbol.float(), blank, [[0, 0, 4, 6]], 2), expected)


def test_a_bad_range_is_named(device):
    am, lm = random(1, 2, 3, device=device), random(1, 2, 3, device=device)
    with pytest.raises(ValueError, match=r"ranges\[0, 1, 0\] is 7; expected 0 to 1"):
        ours.do_rnnt_pruning(am, lm, [[[1], [7]]])


@needs_gpu
def test_cuda_graph_replays_on_new_values():
    logits = random(3, 7, 4, 4, device="cuda", dtype=torch.float32)
    arguments = [torch.tensor(values, device="cuda") for values in (TARGETS, FRAMES, SYMBOLS)]

    def step():
        return value_and_gradients(lambda x: ours.rnnt_loss(x, *arguments, 0), [logits.detach().requires_grad_()])

    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = step()
    logits.data.mul_(2)
    graph.replay()
    torch.testing.assert_close(captured, step(), atol=0, rtol=0)
