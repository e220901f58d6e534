"""losscheck.save beside entries that are no part of the problem."""

import re
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

import losscheck
from losscheck import _files

DUMPS_PAGE = Path(__file__).parents[2] / "docs/dumps.md"
FULL = torch.zeros(1, 2, 3)
HALF = FULL.bfloat16()
in_each_format = pytest.mark.parametrize("name", ["batch.h5", "batch.npz"])


def read(path):
    if path.suffix == ".npz":
        return dict(np.load(path))
    with h5py.File(path) as file:
        return {**{name: array[()] for name, array in file.items()}, **file.attrs}


@in_each_format
@pytest.mark.parametrize(
    ("entries", "is_half"),
    [
        ({"op": "ctc", "logits": FULL, "encoder_out": HALF}, False),
        ({"op": "ctc", "logits": FULL, "lm": HALF, "activations": HALF}, False),
        ({"op": "ctc", "log_probs": HALF[0], "encoder_out": FULL.half()}, True),
        ({"logits": FULL, "am": HALF}, False),
        ({"op": "rnnt_simple", "am": HALF, "lm": HALF, "logits": FULL}, True),
        ({"op": "rnnt_simple", "am": HALF, "lm": FULL}, False),
        ({"am": HALF, "lm": HALF}, True),
    ],
)
def test_the_dtype_is_that_of_the_ops_own_inputs(tmp_path, name, entries, is_half):
    losscheck.save(tmp_path / name, **entries)
    saved = read(tmp_path / name)
    assert "bfloat16" in str(saved["dtype"]) if is_half else "dtype" not in saved


@pytest.mark.skipif(not DUMPS_PAGE.parent.exists(), reason="a bundle has no docs")
def test_the_names_of_the_logits_are_the_documented_ones():
    row = re.search(r"^\| `logits` \|.*", DUMPS_PAGE.read_text(), re.MULTILINE)[0]
    assert re.findall(r"`(\w+)`", row) == _files.names_of("logits")


@in_each_format
def test_unrelated_entries_never_stop_the_save(tmp_path, name):
    unfit = {
        "ids": ["a", "b"],
        "config": {"rate": 0.1},
        "ragged": [[1], [1, 2]],
        "spectrum": torch.zeros(2, dtype=torch.complex64),
        "sparse": torch.eye(2).to_sparse(),
        "model": torch.nn.Linear(1, 1),
        "huge": 10**30,
        "raw": b"\xff",
        "train/loss": 1.0,
    }
    fit = {"file": "a.wav", "step": 7, "mask": torch.ones(2, dtype=torch.bool), "wide": np.ones(2, np.longdouble)}
    with pytest.warns(UserWarning) as caught:
        losscheck.save(tmp_path / name, op="ctc", logits=FULL, **unfit, **fit)
    assert all(f"{entry} (" in str(caught[-1].message) for entry in unfit)
    assert set(read(tmp_path / name)) == {"op", "logits", *fit}


def test_an_input_that_cannot_be_saved_is_refused(tmp_path):
    with pytest.raises(ValueError, match="targets"):
        losscheck.save(tmp_path / "batch.h5", logits=FULL, targets=["a"])
