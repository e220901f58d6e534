"""The program on our own candidates: suites, exit statuses, fingerprints and known answers."""

import json
import os
import pty
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

GOLDEN = sorted((Path(__file__).parents[3] / "shared/golden").glob("*.h5"))
HAS_GPU = Path("/dev/nvidiactl").exists()


def test_empty_reference_covers_every_loss(verify):
    lines = verify("--case empty_reference --device cpu").splitlines()
    assert "emulator" in lines[0] and "emulator" in lines[-1]
    rows = [line.split() for line in lines if line.startswith("empty_reference/") and "mixed" not in line]
    assert {row[0].split("/")[1] for row in rows} == {"ctc", "rnnt", "rnnt_pruned", "rnnt_simple", "tdt"}
    assert {(row[3], row[-1]) for row in rows} == {("1.1028", "pass")}
    assert not Path("divergences").exists()


@pytest.mark.parametrize("candidate", ["kernels", "reference", "textbook"])
def test_the_quick_suite_raises_no_alarm(verify, candidate):
    verify(f"--candidate {candidate} --json run.json")
    run = json.loads(Path("run.json").read_text())
    assert run["counts"]["pass"] > 900
    unjudged = {trial["case"] for trial in run["trials"] if trial["verdict"] != "pass"}
    too_long_for_float32 = {
        "drift/ctc",
        "drift/rnnt",
        "far_out/tdt/frames=33000",
        "far_out/rnnt_pruned/normalize=0/frames=1030",
    }
    assert unjudged == (too_long_for_float32 if candidate == "textbook" else set())


def test_the_kernels_hold_the_strict_budget_on_long_sequences(verify):
    assert ", 0 inconclusive" in verify(
        "--case long_form/ctc/*/random --case long_form/*/constant --dtype float32 --check accuracy"
    )


@pytest.mark.parametrize("candidate", ["kernels", "textbook"])
def test_random_problems_raise_no_alarm(verify, candidate):
    assert "PASS" in verify(f"fuzz --count 250 --candidate {candidate}")


def test_the_kernels_give_the_recorded_bits(verify):
    assert "and 0 do not" in verify("fingerprints")


@pytest.mark.skipif(not GOLDEN, reason="there is no ../shared/golden")
@pytest.mark.parametrize("candidate", ["reference", "kernels"])
def test_known_answers_from_other_implementations(verify, candidate):
    outputs = {"loss", "grad", "grad_am", "grad_lm", "symbol_occupancy", "blank_occupancy", "ranges"}
    for path in GOLDEN:
        verify(f"eval -o out.h5 --candidate {candidate}", path)
        with h5py.File(path) as known, h5py.File("out.h5") as ours:
            for name in outputs & set(known):
                np.testing.assert_allclose(
                    ours[name], known[name], rtol=0, atol=known.attrs["tolerance"], err_msg=path.name
                )
    assert f"{2 * len(GOLDEN)} passed" in verify(f"--candidate {candidate} --input", *GOLDEN)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--case empty_refrence", "the nearest are: empty_reference"),
        ("--check acuracy", "expected one of: accuracy"),
        ("--candidate fault:raec", "fault:race"),
        ("--dtype float8", "unknown dtype 'float8'"),
        ("--device gpu", "expected auto, cpu, cuda or cuda:N"),
        ("--shard 0/2", "I from 1 to N"),
        ("--seeds 0", "--seeds"),
        ("--atol 1e-3", "--rtol"),
        ("--atol -1 --rtol 0", "not negative"),
        ("--input nothing.h5", "nothing.h5: cannot be read"),
        ("--case tiny --out /proc/reports", "--out /proc/reports"),
        ("--case tiny --json /proc/run.json", "/proc"),
        ("--case tiny list", "put it after"),
    ],
)
def test_bad_usage_exits_2(verify, arguments, message):
    assert message in verify(arguments, status=2)


@pytest.mark.skipif(HAS_GPU, reason="there is a GPU")
def test_cuda_without_a_gpu_could_not_test(verify):
    assert "no working GPU" in verify("--case tiny --device cuda", status=125)


def test_a_run_that_judges_nothing_is_no_pass(verify):
    assert "1 inconclusive" in verify("--case drift/ctc --candidate textbook --dtype float32", status=125)
    assert "DIVERGED" in verify("--case drift/ctc --candidate textbook --dtype float32 --budget strict", status=1)


def test_fixed_tolerances_override_the_budget(verify):
    verify("--case tiny --candidate fault:gradient_per_mille --atol 1e-5 --rtol 1e-2")
    verify("--case tiny --candidate fault:gradient_per_mille --atol 1e-5 --rtol 1e-4", status=1)


def test_a_case_that_does_not_fit_is_not_run(verify):
    Path("mine.toml").write_text(
        '[[case]]\nname = "vast"\nwhy = "Too large."\nop = "rnnt"\nbatch = 1000000\nframes = 1000000\n'
    )
    assert "2 not run" in verify("--catalogue mine.toml --case vast", status=125)


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("framse = 3", "the nearest are: frames"),
        ("frames = -1", "frames is -1"),
        ("targets = [[7]]\nsymbols = 1", "targets[0, 0] is 7"),
        ("hat = true", "no meaning for ctc"),
        ("frames = ", "line 5"),
    ],
)
def test_a_bad_catalogue_is_refused(verify, field, message):
    Path("mine.toml").write_text(f'[[case]]\nname = "mine"\nwhy = "Mine."\nop = "ctc"\n{field}\n')
    assert message in verify("--catalogue mine.toml --case mine", status=2)


def test_a_terminal_gets_a_progress_bar(verify):
    near, far = pty.openpty()
    subprocess.run(["verify", "--case", "uniform"], stdout=subprocess.DEVNULL, stderr=far, check=True)
    assert b"] 100%" in os.read(near, 4096)


def test_bench_times_only_what_is_right(verify):
    verify(
        "bench --device cpu --shape ctc:2,20,4,9 --seconds 0.01 --json bench.json --candidate reference --candidate textbook --candidate fault:no_softmax",
        status=1,
    )
    reference, textbook, wrong = json.loads(Path("bench.json").read_text())["results"]
    assert reference["speedup_over_best_peer"] == pytest.approx(
        textbook["median_seconds"] / reference["median_seconds"]
    )
    assert "median_seconds" not in wrong
