"""Runs a test by each route of losscheck.torch: the reference, and the kernels on the emulator and on a GPU."""

import contextlib
import importlib.util

import pytest
import torch

from losscheck.torch import _backend


class Emulator:
    """Stands in for `_backend.Cuda`, so that CPU tensors take the route that CUDA tensors do."""

    def __init__(self, holds_integers):
        self.holds_integers = holds_integers

    def holds(self, tensor):
        return tensor.is_floating_point() or self.holds_integers

    def api(self):
        return importlib.import_module("losscheck._emulator").api

    def entering(self, device):
        return contextlib.nullcontext()

    def stream(self, device):
        return 0


@pytest.fixture
def emulate(monkeypatch):
    """Call it to put the emulator in the GPU's place. Integers count as on it, unless `holds_integers` is false."""

    def start(holds_integers=True):
        # A bundle has no emulator module. Without a GPU, nothing else would test the route, so its lack is a failure.
        if torch.cuda.is_available():
            pytest.importorskip("losscheck._emulator")
        monkeypatch.setattr(_backend, "accelerator", Emulator(holds_integers))

    return start


@pytest.fixture(params=["cpu", "emulator", "cuda"])
def device(request, emulate):
    """Where the test is to put its tensors."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    if request.param == "emulator":
        emulate()
        return "cpu"
    return request.param
