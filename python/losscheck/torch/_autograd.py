"""The losses as autograd functions. Under torch.compile they are custom ops, which the compiler treats as opaque."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ._backend import GRADIENTS, Evaluation, Options, Tensors, working_dtype


class Eager(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, evaluation: Evaluation, inputs: Tensors, *differentiable: Tensor) -> tuple[Tensor, ...]:
        outputs, kept = evaluation.forward(inputs)
        ctx.evaluation, ctx.names = evaluation, list(kept)
        ctx.save_for_backward(*kept.values())
        ctx.mark_non_differentiable(*outputs[1:])
        ctx.set_materialize_grads(False)
        return tuple(outputs)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_loss: Tensor | None, *unused: None) -> tuple[Tensor | None, ...]:
        if grad_loss is None:
            return (None,) * len(ctx.needs_input_grad)
        return (None, None, *ctx.evaluation.backward(dict(zip(ctx.names, ctx.saved_tensors)), grad_loss))


def unpack(description: str, tensors: list[Tensor], numbers: list[float]) -> tuple[str, Tensors, Options]:
    """An op's schema has no dicts, so the names travel as "op;inputs;numeric options;rnnt_type"."""
    op, inputs, options, topology = description.split(";")
    return op, dict(zip(inputs.split(), tensors)), {**dict(zip(options.split(), numbers)), "rnnt_type": topology}


@torch.library.custom_op("losscheck::loss", mutates_args=())
def compiled_loss(tensors: list[Tensor], description: str, numbers: list[float], occupancies: bool) -> list[Tensor]:
    op, inputs, options = unpack(description, tensors, numbers)
    return Evaluation(op, options, False, occupancies, False).forward(inputs)[0]


@compiled_loss.register_fake
def _(tensors: list[Tensor], description: str, numbers: list[float], occupancies: bool) -> list[Tensor]:
    first, symbols = tensors[0], unpack(description, tensors, numbers)[1]["targets"].shape[1]
    shapes = [first.shape[:1], (*first.shape[:2], symbols), (*first.shape[:2], symbols + 1)]
    return [first.new_empty(shape, dtype=working_dtype(first)) for shape in shapes[: 3 if occupancies else 1]]


# The workspace's size is no expression that the compiler could trace, so the backward op redoes the forward pass.
@torch.library.custom_op("losscheck::gradient", mutates_args=())
def compiled_gradient(tensors: list[Tensor], description: str, numbers: list[float], grad_loss: Tensor) -> list[Tensor]:
    op, inputs, options = unpack(description, tensors, numbers)
    evaluation = Evaluation(op, options, True, False, False)
    gradients = evaluation.backward(evaluation.forward(inputs)[1], grad_loss)
    return [
        gradient if gradient.is_cuda else torch.empty_like(real).copy_(gradient)
        for real, gradient in zip(tensors, gradients)
    ]


@compiled_gradient.register_fake
def _(tensors: list[Tensor], description: str, numbers: list[float], grad_loss: Tensor) -> list[Tensor]:
    return [torch.empty_like(tensor) for tensor in tensors if tensor.is_floating_point()]


def remember(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    tensors, ctx.description, ctx.numbers, _ = inputs
    ctx.save_for_backward(*tensors)


def differentiate(ctx: Any, upstream: list[Tensor]) -> tuple[list[Tensor | None], None, None, None]:
    tensors = list(ctx.saved_tensors)
    gradients = compiled_gradient(tensors, ctx.description, ctx.numbers, upstream[0])
    return [*gradients, *[None] * (len(tensors) - len(gradients))], None, None, None


compiled_loss.register_autograd(differentiate, setup_context=remember)


def evaluate(op: str, inputs: Tensors, options: Options, validate: bool, occupancies: bool = False) -> list[Tensor]:
    """The loss of each sequence, then the symbol and blank occupancies if they are asked for."""
    differentiable = [inputs[name] for name in GRADIENTS if name in inputs]
    if torch.compiler.is_compiling():
        numbers = {name: float(value) for name, value in options.items() if name != "rnnt_type"}
        description = ";".join([op, " ".join(inputs), " ".join(numbers), str(options.get("rnnt_type", "regular"))])
        loss, *others = compiled_loss(list(inputs.values()), description, list(numbers.values()), occupancies)
        return [loss, *(other.detach() for other in others)]
    gradient = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in differentiable)
    evaluation = Evaluation(op, options, gradient, occupancies, validate)
    if not gradient:
        return evaluation.forward(inputs)[0]
    return list(Eager.apply(evaluation, inputs, *differentiable))  # type: ignore[no-untyped-call]


def reduce(losses: Tensor, reduction: str | None) -> Tensor:
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"reduction is {reduction!r}; expected 'none', 'mean' or 'sum'")
    return losses if reduction == "none" else losses.mean() if reduction == "mean" else losses.sum()
