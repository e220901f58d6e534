"""Every way to differentiate losscheck.torch gives the true value or raises."""

import pytest
import torch
from torch.autograd import forward_ad

import losscheck.torch as ours

TARGETS, FRAMES, SYMBOLS = torch.tensor([[1, 2], [2, 0]]), torch.tensor([4, 3]), torch.tensor([2, 1])
BOUNDARY = torch.tensor([[0, 0, 2, 4], [0, 0, 1, 3]])
RANGES = torch.tensor([[[0, 1], [0, 1], [1, 2], [1, 2]]] * 2)
REFUSAL = "no second derivatives|no forward-mode derivatives"


def gathered(x):
    return ours.do_rnnt_pruning(x[:, :4], x[:, 4:], RANGES)[1].sin().sum()


def pipeline(x):
    am, lm = x[:, :4], x[:, 4:]
    simple, occupancies = ours.rnnt_loss_simple(lm, am, TARGETS, 0, BOUNDARY, return_grad=True)
    ranges = ours.get_rnnt_prune_ranges(*occupancies, BOUNDARY, 2)
    return simple + ours.rnnt_loss_pruned(sum(ours.do_rnnt_pruning(am, lm, ranges)), TARGETS, ranges, 0, BOUNDARY)


LOSSES = {
    "ctc": (lambda x: ours.ctc_loss(x.log_softmax(-1), TARGETS, FRAMES, SYMBOLS), (4, 2, 3)),
    "ctc_from_logits": (lambda x: ours.ctc_loss_from_logits(x, [1.0, 2.0, 2.0], [4, 3], [2, 1]), (4, 2, 3)),
    "rnnt": (lambda x: ours.rnnt_loss(x, TARGETS, FRAMES, SYMBOLS, 0), (2, 4, 3, 3)),
    "tdt": (lambda x: ours.tdt_loss(x, TARGETS, FRAMES, SYMBOLS, [0, 1], 0), (2, 4, 3, 5)),
    "multi_blank": (lambda x: ours.rnnt_multi_blank_loss(x, TARGETS, FRAMES, SYMBOLS, [2]), (2, 4, 3, 5)),
    "simple": (lambda x: ours.rnnt_loss_simple(x[:, 4:], x[:, :4], TARGETS, 0, BOUNDARY), (2, 7, 3)),
    "smoothed": (lambda x: ours.rnnt_loss_smoothed(x[:, 4:], x[:, :4], TARGETS, 0, boundary=BOUNDARY), (2, 7, 3)),
    "pruned": (lambda x: ours.rnnt_loss_pruned(x, TARGETS, RANGES, 0, BOUNDARY), (2, 4, 2, 3)),
    "gather": (gathered, (2, 7, 3)),
    "pipeline": (pipeline, (2, 7, 3)),
}


@pytest.fixture(params=LOSSES)
def case(request):
    torch.compiler.reset()
    function, shape = LOSSES[request.param]
    return function, torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def placed_case(case, device):
    """For the tests that get as far as a gradient. The refusals are the same code on every route."""
    function, x = case
    return function, x.to(device)


def gradient_of(function, x, **options):
    return torch.autograd.grad(function(x.requires_grad_()), x, **options)[0]


def penalised(function, x):
    """The loss's own term keeps the sum differentiable, even if the gradient is taken for a constant."""
    penalty = gradient_of(function, x, create_graph=True).square().sum()
    return torch.autograd.grad(function(x) + penalty, x)


def tangent(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x.cos()))).tangent


def dual_weight(function, x):
    loss = function(x.requires_grad_())
    with forward_ad.dual_level():
        return torch.autograd.grad(loss, x, forward_ad.make_dual(torch.ones_like(loss), torch.ones_like(loss)))


WAYS = {
    "penalty": penalised,
    "hessian": torch.autograd.functional.hessian,
    "hvp": lambda function, x: torch.autograd.functional.hvp(function, x, x.cos()),
    "dual": tangent,
    "dual_requiring_grad": lambda function, x: tangent(function, x.requires_grad_()),
    "dual_under_no_grad": torch.no_grad()(tangent),
    "dual_weight": dual_weight,
    "func_jvp": lambda function, x: torch.func.jvp(function, (x,), (x.cos(),)),
    "func_jvp_of_grad": lambda function, x: torch.func.jvp(torch.func.grad(function), (x,), (x.cos(),)),
    "func_hessian": lambda function, x: torch.func.hessian(function)(x),
    "func_grad_of_grad": lambda function, x: torch.func.grad(lambda y: torch.func.grad(function)(y).square().sum())(x),
}


@pytest.mark.parametrize("way", WAYS)
def test_other_derivatives_are_refused(case, way):
    with pytest.raises(RuntimeError, match=REFUSAL):
        WAYS[way](*case)


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
@pytest.mark.parametrize("way", ["penalty", "hvp", "dual", "dual_under_no_grad", "func_jvp"])
def test_other_derivatives_are_refused_when_compiled(case, way, backend):
    function, x = case
    compiled = torch.compile(function, backend=backend)
    compiled(x)  # What was compiled for plain tensors must not serve dual ones.
    with pytest.raises(RuntimeError, match=f"{REFUSAL}|double backward|create_graph=False"):
        WAYS[way](compiled, x)


def test_create_graph_and_func_grad_give_the_gradient(placed_case):
    function, x = placed_case
    expected = gradient_of(function, x.clone())
    assert expected.any()
    assert torch.equal(gradient_of(function, x.clone(), create_graph=True), expected)
    assert torch.equal(torch.func.grad(function)(x), expected)
    assert torch.equal(torch.func.vjp(function, x)[1](x.new_ones(()))[0], expected)
    torch.testing.assert_close(torch.compile(torch.func.grad(function), backend="aot_eager")(x), expected)


def test_vmap_gives_each_gradient(placed_case):
    function, x = placed_case
    expected = torch.stack([gradient_of(function, factor * x) for factor in (1, 2)])
    torch.testing.assert_close(torch.func.vmap(torch.func.grad(function))(torch.stack([x, 2 * x])), expected)
    torch.testing.assert_close(torch.func.jacrev(function)(x), expected[0])


def test_create_graph_works_where_the_compiler_guards_it(case):
    function, x = case
    compiled = torch.compile(function, backend="eager")
    assert torch.equal(gradient_of(compiled, x.clone(), create_graph=True), gradient_of(function, x))


def test_plain_tensors_work_beside_dual_ones(case):
    function, x = case
    with forward_ad.dual_level():
        beside = function(x)
    assert beside == function(x)
