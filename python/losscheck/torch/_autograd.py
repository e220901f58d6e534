"""The losses as autograd functions. Under torch.compile they are custom ops, which the compiler treats as opaque."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._tables import GRADIENTS, TEXT_OPTIONS
from . import _backend
from ._backend import Evaluation, Options, Tensors, empty_outputs
from ._derivatives import (
    Transformable,
    is_transformed,
    refuse_second_derivative,
    refuse_tangents,
    refuse_untracked_graph,
    run_backward,
    untraced,
)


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
    def backward(ctx: Any, grad_loss: Tensor | None, *unused: None) -> tuple[Tensor | None, ...]:
        if grad_loss is None:
            return (None,) * len(ctx.needs_input_grad)

        def gradients(weights: Tensor, *kept: Tensor) -> list[Tensor]:
            return ctx.evaluation.backward(dict(zip(ctx.names, kept)), weights)  # type: ignore[no-any-return]

        return (None, None, *run_backward(gradients, grad_loss, ctx.saved_tensors))


def recompute_gradients(op: str, inputs: Tensors, options: Options, grad_loss: Tensor) -> list[Tensor]:
    """A backward pass with nothing kept from the forward one."""
    evaluation = Evaluation(op, options, gradient=True, occupancies=False, validate=False)
    return evaluation.backward(evaluation.forward(inputs)[1], grad_loss)


@untraced
def evaluate_transformed(op: str, inputs: Tensors, options: Options, validate: bool, occupancies: bool) -> list[Tensor]:
    names = list(inputs)

    def forward(*tensors: Tensor) -> list[Tensor]:
        evaluation = Evaluation(op, options, gradient=False, occupancies=occupancies, validate=validate)
        return evaluation.forward(dict(zip(names, tensors)))[0]

    def backward(grad_loss: Tensor, *tensors: Tensor) -> list[Tensor]:
        return recompute_gradients(op, dict(zip(names, tensors)), options, grad_loss)

    return list(Transformable.apply(forward, backward, *inputs.values()))  # type: ignore[no-untyped-call]


def pack(op: str, inputs: Tensors, options: Options) -> tuple[list[Tensor], str, list[float]]:
    """A custom op's schema has no dicts, so the names travel in one string: "op;inputs;numeric options;name=text"."""
    numbers = {name: float(value) for name, value in options.items() if name not in TEXT_OPTIONS}
    texts = [f"{name}={value}" for name, value in options.items() if name in TEXT_OPTIONS]
    description = ";".join([op, " ".join(inputs), " ".join(numbers), *texts])
    return list(inputs.values()), description, list(numbers.values())


def unpack(tensors: list[Tensor], description: str, numbers: list[float]) -> tuple[str, Tensors, Options]:
    op, input_names, number_names, *texts = description.split(";")
    options: Options = dict(zip(number_names.split(), numbers))
    for text in texts:
        name, _, value = text.partition("=")
        options[name] = value
    return op, dict(zip(input_names.split(), tensors)), options


@torch.library.custom_op("losscheck::loss", mutates_args=())
def compiled_loss(tensors: list[Tensor], description: str, numbers: list[float], occupancies: bool) -> list[Tensor]:
    op, inputs, options = unpack(tensors, description, numbers)
    evaluation = Evaluation(op, options, gradient=False, occupancies=occupancies, validate=False)
    return evaluation.forward(inputs)[0]


@compiled_loss.register_fake
def _(tensors: list[Tensor], description: str, numbers: list[float], occupancies: bool) -> list[Tensor]:
    op, inputs, _ = unpack(tensors, description, numbers)
    return list(empty_outputs(op, inputs, occupancies).values())


def laid_out_like(real: Tensor, gradient: Tensor) -> Tensor:
    """The compiler relies on the strides that the fake op gives, and the reference's gradients are row-major."""
    return gradient if _backend.accelerator.holds(gradient) else torch.empty_like(real).copy_(gradient)


# The workspace's size is no expression that the compiler could trace, so the backward op redoes the forward pass.
@torch.library.custom_op("losscheck::gradient", mutates_args=())
def compiled_gradient(tensors: list[Tensor], description: str, numbers: list[float], grad_loss: Tensor) -> list[Tensor]:
    refuse_untracked_graph()
    gradients = recompute_gradients(*unpack(tensors, description, numbers), grad_loss)
    return [laid_out_like(real, gradient) for real, gradient in zip(tensors, gradients)]


@compiled_gradient.register_fake
def _(tensors: list[Tensor], description: str, numbers: list[float], grad_loss: Tensor) -> list[Tensor]:
    return [torch.empty_like(tensor) for tensor in tensors if tensor.is_floating_point()]


def remember(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    tensors, ctx.description, ctx.numbers, _ = inputs
    ctx.save_for_backward(*tensors)


def differentiate(ctx: Any, upstream: list[Tensor]) -> tuple[list[Tensor | None], None, None, None]:
    refuse_tangents(upstream[:1])
    tensors = list(ctx.saved_tensors)
    gradients = compiled_gradient(tensors, ctx.description, ctx.numbers, upstream[0])
    return [*gradients, *[None] * (len(tensors) - len(gradients))], None, None, None


compiled_loss.register_autograd(differentiate, setup_context=remember)
compiled_gradient.register_autograd(refuse_second_derivative)


def evaluate(op: str, inputs: Tensors, options: Options, validate: bool, occupancies: bool = False) -> list[Tensor]:
    """The loss of each sequence, then the symbol and blank occupancies if they are asked for."""
    differentiable = [inputs[name] for name in GRADIENTS[op]]
    refuse_tangents(differentiable)
    if is_transformed():
        return evaluate_transformed(op, inputs, options, validate, occupancies)
    if torch.compiler.is_compiling():
        loss, *others = compiled_loss(*pack(op, inputs, options), occupancies)
        return [loss, *(other.detach() for other in others)]
    gradient = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in differentiable)
    evaluation = Evaluation(op, options, gradient=gradient, occupancies=occupancies, validate=validate)
    if not gradient:
        return evaluation.forward(inputs)[0]
    return list(Eager.apply(evaluation, inputs, *differentiable))  # type: ignore[no-untyped-call]
