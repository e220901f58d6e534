"""The generated cases, from the command line. cases/tests/coverage_test.cpp counts their pairs and triples."""

import itertools
import json
import re
from pathlib import Path

import numpy as np
import pytest


def trials_of(verify, arguments):
    verify(f"{arguments} --json run.json")
    return json.loads(Path("run.json").read_text())["trials"]


def test_the_listed_levels_all_meet_in_float32_with_no_switch_on(verify):
    listing = verify("list coverage")
    counts = re.findall(r"(\d+) of (\d+) (?:pairs|triples)", listing)
    assert counts and all(met == due for met, due in counts)

    lines = re.search(r"^ctc\n((?:  .*\n)+)", listing, re.M)[1].splitlines()
    factors = {name: words for name, *words in map(str.split, lines[:-2])}
    switches = set(factors.pop("switches"))
    rows = []
    for trial in trials_of(verify, "--case every_pair/ctc --candidate reference --check accuracy"):
        words = {*trial["case"].split("/"), trial["dtype"]}
        if not words & switches:
            rows.append({name: next(iter(words & set(levels)), levels[0]) for name, levels in factors.items()})
    for one, other in itertools.combinations(factors, 2):
        assert {(row[one], row[other]) for row in rows} == set(itertools.product(factors[one], factors[other]))


@pytest.mark.parametrize(
    ("case", "body"),
    [
        ("every_pair", "out['grad'][np.isinf(out['loss']) & (grad_loss == 0)] = np.nan"),
        ("every_pair", "if blank > 0 and np.isnan(out['loss']).any(): out['loss'][0] = np.nan"),
        ("huge_loss", "out['loss'][out['loss'] > 1e29] = np.inf"),
        ("far_out/ctc/classes=66000", "out['grad'][..., 65536:] = 0"),
        ("all_checks", "if logits.shape[1] > 1024 and not logits.flags.c_contiguous: out['loss'] += 1"),
    ],
)
def test_a_fault_that_needs_a_coincidence_is_caught(verify, function, case, body):
    verify(f"{function(body)} --op ctc --case {case} --fail-fast", status=1)


def test_a_users_batch_gets_every_check(verify):
    logits = np.random.default_rng(0).normal(size=(2, 1500, 8))
    lengths = {"input_lengths": [1500, 900], "target_lengths": [2, 1]}
    np.savez("batch.npz", op="ctc", blank=0, logits=logits, targets=[[1, 2], [3, 3]], **lengths)
    (trial,) = trials_of(verify, "--input batch.npz --candidate textbook --dtype float64")
    assert {"batch", "padding", "layout", "concurrency"} <= set(trial["checks"])
    assert "too_large" not in json.dumps(trial["skipped"])


def test_a_catalogue_takes_the_fields_of_the_generated_cases(verify):
    Path("mine.toml").write_text(
        """
        [[case]]
        name = "mine"
        why = "Every field."
        op = "rnnt_pruned"
        batch = 6
        frames = 12
        symbols = 5
        classes = 7
        values = "silent"
        alignment = "late"
        row_offset = 3
        masks = "forced"
        labels = "seams"
        lengths = "tight"
        weighted = true
        weights = "zeros"
        flaw = "starved"
        frameless = true
        wandering = true
        checks = "answer"
        seeds = 3
        dtypes = ["float32"]
        """
    )
    trials = trials_of(verify, "--catalogue mine.toml --case mine")
    assert [trial["checks"] for trial in trials] == [["accuracy", "invariants"]] * 3
