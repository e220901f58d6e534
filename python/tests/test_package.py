"""The NumPy side of the package: the reference, save and assert_correct."""

import math
import subprocess
import sys

import numpy as np
import pytest
import torch

import losscheck

UNIFORM = {"logits": np.zeros((1, 2, 3)), "targets": [[1]], "input_lengths": [2], "target_lengths": [1], "blank": 0}


def test_reference_gives_the_answer_worked_out_on_paper():
    outputs = losscheck.reference("ctc", grad_loss=[3], **UNIFORM)
    assert outputs["loss"] == pytest.approx([math.log(3)], abs=1e-15)
    np.testing.assert_allclose(outputs["grad"], [[[0, -1, 1]] * 2], atol=1e-15)


def test_reference_reads_any_layout():
    logits = np.random.default_rng(0).normal(size=(3, 4, 1)).T[:, ::-2]
    expected = losscheck.reference("ctc", **{**UNIFORM, "logits": logits.copy()})["grad"]
    for same in (logits, logits.astype(">f8")):
        np.testing.assert_array_equal(losscheck.reference("ctc", **{**UNIFORM, "logits": same})["grad"], expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"targets": [[3]]}, r"targets\[0, 0\] is 3"),
        ({"blank": None}, "blank is missing"),
        ({"hat": True}, "no meaning for ctc"),
        ({"clmap": 1}, "clamp"),
    ],
)
def test_reference_names_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        losscheck.reference("ctc", **{**UNIFORM, **change})


@pytest.mark.parametrize("name", ["batch.h5", "batch.npz"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_saved_batch_is_judged(tmp_path, name, dtype):
    logits = torch.linspace(-1, 1, 6).view(1, 2, 3).to(dtype).requires_grad_()
    outputs = losscheck.reference("ctc", **{**UNIFORM, "logits": logits})
    for factor, status in [(1, 0), (1.1, 1)]:
        grad = torch.tensor(factor * outputs["grad"]).to(dtype)
        losscheck.save(tmp_path / name, op="ctc", **{**UNIFORM, "logits": logits}, loss=outputs["loss"], grad=grad)
        assert subprocess.run([sys.executable, "-m", "losscheck", "check", name], cwd=tmp_path).returncode == status


def test_assert_correct_passes_a_right_function_and_explains_a_wrong_one(tmp_path):
    def halved(**problem):
        outputs = losscheck.reference(**problem)
        return {**outputs, "grad": outputs["grad"] / 2}

    losscheck.assert_correct(losscheck.reference, cases="tiny", out=tmp_path)
    with pytest.raises(AssertionError, match=r"(?s)halved fails accuracy.*off by a constant factor.*0\.5 times"):
        losscheck.assert_correct(halved, cases="trained/ctc", out=tmp_path)


def test_assert_correct_fails_when_nothing_was_judged(tmp_path):
    def nothing(**problem):
        raise NotImplementedError

    with pytest.raises(AssertionError, match="NOTHING JUDGED"):
        losscheck.assert_correct(nothing, cases="tiny", out=tmp_path)
    with pytest.raises(ValueError, match="unknown case 'tyni'"):
        losscheck.assert_correct(nothing, cases="tyni", out=tmp_path)


def test_assert_correct_takes_the_gradient_by_autograd(tmp_path):
    def ctc(*, op, logits, targets, input_lengths, target_lengths, blank):
        return torch.nn.functional.ctc_loss(
            logits.log_softmax(-1).transpose(0, 1), targets, input_lengths, target_lengths, blank, "none"
        )

    losscheck.assert_correct(ctc, cases="ragged/ctc", checks="accuracy", autograd=True, out=tmp_path)
    with pytest.raises(AssertionError, match="only sequences with no path"):
        losscheck.assert_correct(ctc, cases="infeasible/ctc", autograd=True, out=tmp_path)


def test_only_save_loads_hdf5(tmp_path):
    script = """
import pathlib, torch, losscheck, losscheck.torch
def has_hdf5(): return "libhdf5" in pathlib.Path("/proc/self/maps").read_text()
losscheck.torch.ctc_loss(torch.zeros(2, 1, 3, requires_grad=True), [[1]], [2], [1]).backward()
print(has_hdf5())
losscheck.save("batch.h5", logits=torch.zeros(1, 2, 3))
print(has_hdf5())
"""
    output = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert output.stdout.split() == ["False", "True"]


def test_assert_correct_takes_a_contract(tmp_path):
    torch = pytest.importorskip("torch")
    settings = {"op": "ctc", "takes": "log_probs,time_major", "autograd": True, "device": "cpu", "out": tmp_path}
    settings.update(cases=["weighted", "infeasible"], dtypes=[torch.float32], skip_checks="concurrency")
    with pytest.raises(AssertionError, match="--assume feasible"):
        losscheck.assert_correct(torch.nn.CTCLoss, **settings)
    losscheck.assert_correct(torch.nn.CTCLoss, **settings, assume=["feasible"])
