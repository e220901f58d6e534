"""Every seeded fault is caught, by the check that should catch it, and is described truly."""

import json
import re
import sys
from pathlib import Path

import h5py
import pytest

# The stage in which each fault lies, and words that describe it, as regular expressions. None allows any.
TRUTH = {
    "empty_target_zero": ("loss", "no symbols"),
    "one_frame_gradient": ("gradient", "one frame"),
    "symbols_capped": (None, "more symbols than frames"),
    "no_frames_neighbour": ("gradient", "rest of the batch"),
    "lengths_ignored": (None, "as if the padded frames were real"),
    "infeasible_zero": ("loss", "no path"),
    "infeasible_gradient": ("gradient", "no path"),
    "zero_times_infinity": ("gradient", "no path"),
    "skips_repeats": ("alpha", "repeated label"),
    "repeats_overwrite": ("gradient", "repeated label"),
    "beta_misses_end": ("beta", None),
    "band_breaks": ("prune_ranges", "ranges"),
    "first_block_only": ("occupancy", "only positions from 1,024 on"),
    "softmax_first_block": ("scores", "from 1,025 classes on"),
    "vector_tail": ("gradient", "after the last multiple of 4"),
    "offset_wraps": ("scores", "only sequences from 256 on"),
    "failure_as_zero": ("scores", "4,097 classes.*is 0"),
    "backend_switch": ("gradient", "1 / the batch size"),
    "probability_floor": ("scores", "floor of 1.18e-38"),
    "coarse_log_add": ("alpha|beta", None),
    "narrow_lattice": ("scores", "only as precise as float32"),
    "negative_loss": ("loss", "negative loss"),
    "masked_nan": ("gradient", "masked class"),
    "half_loss": ("loss", "infinite loss"),
    "gradient_per_mille": ("gradient", "constant factor"),
    "grad_loss_ignored": ("gradient", "as if grad_loss were 1"),
    "grad_loss_twice": ("gradient", "equal to grad_loss"),
    "log_prob_gradient": ("gradient", "exactly the softmax"),
    "no_softmax": ("scores", "no softmax"),
    "divided_by_length": ("loss", "1 / the target length"),
    "fastemit_loss_only": ("gradient", "fastemit_lambda acts on the loss, and not on the gradient"),
    "delay_from_padding": ("scores", "shorter"),
    "stale_workspace": ("loss", "memory held before"),
    "stale_maximum": ("loss", "memory held before"),
    "padding_unwritten": ("gradient", "never written"),
    "buffer_overrun": (None, "writes outside"),
    "input_overwritten": (None, "writes outside"),
    "padding_read": ("loss", "padding holds"),
    "padded_label_read": ("loss", "padding holds; the loss is wrong"),
    "out_of_memory": (None, "out of memory"),
    "strides_ignored": ("scores", "slice of a larger one"),
    "alignment_assumed": ("scores", "unaligned"),
    "host_targets_crash": (None, "crashes"),
    "empty_batch_crash": (None, "crashes"),
    "process_dependent": (None, "differs between runs"),
    "cached_lengths": (None, "padded frames were real"),
    "neighbour_leak": ("loss", "rest of the batch"),
    "shared_scratch": ("loss", "other threads"),
    "label_unchecked": (None, "bad targets"),
    "blank_label_accepted": (None, "bad targets"),
    "length_unchecked": (None, "bad input_lengths"),
    "range_unchecked": (None, "bad ranges"),
    "launch_limit": (None, "from 1,024 symbols on.*an error on valid input"),
    "short_shuffle": ("gradient", "16 symbols"),
    "missing_barrier": ("loss", "from 32 symbols on"),
    "race": (None, "differs between runs|some runs only"),
    "float_atomics": (None, "differs between runs"),
}


def test_each_fault_is_caught_and_described(shell, root):
    table = shell(sys.executable, root / "ci/fault_table.py", "--recorded")
    rows = {
        cells[0]: cells
        for cells in (re.split(r" *\| *", line.replace("`", ""))[1:-1] for line in table.splitlines()[2:])
    }
    assert set(rows) == set(TRUTH)
    for name, (true_stage, true_pattern) in TRUTH.items():
        stage, pattern = rows[name][4:]
        assert re.fullmatch(true_stage or ".*", stage) and re.search(true_pattern or "", pattern), rows[name]
    assert table in (root / "docs/faults.md").read_text()


def test_no_fault_can_see_how_it_is_called(root):
    sources = (root / "harness/specimens").iterdir()
    assert {path.stem for path in sources if re.search(r'candidates/\w+\.h"|/specimen\.h"', path.read_text())} == {
        "specimen"
    }


def test_a_faulty_kernel_is_right_where_its_mistake_cannot_matter(verify):
    faults = " ".join(
        f"--candidate fault:{name}" for name in ("launch_limit", "short_shuffle", "missing_barrier", "race")
    )
    verify(f"--case ragged/ctc --case repeats --case no_frames/ctc --seed 0 {faults}")


def test_the_race_comes_and_goes_with_the_schedule_and_repeats_under_one(verify):
    def verdicts():
        verify(
            "--case warp_of_symbols/ctc/symbols=33 --dtype float32 --seeds 16 --check accuracy --candidate fault:race --json run.json",
            status=1,
        )
        return [trial["verdict"] for trial in json.loads(Path("run.json").read_text())["trials"]]

    first = verdicts()
    assert set(first) == {"pass", "diverged"} and verdicts() == first


def test_one_fault_reads_as_one_paragraph_with_a_report_for_each_problem(verify):
    output = verify(
        "--case tiny --case ragged --case trained --candidate fault:gradient_per_mille --dtype float64", status=1
    )
    assert re.findall(r"^DIVERGED.*\n.*", output, re.M) == [
        "DIVERGED: fault:gradient_per_mille fails accuracy on 49 problems: off by a constant factor\n  smallest: tiny/ctc, float64, seed 0"
    ]
    assert "0 passed, 49 diverged" in output and len(list(Path("divergences").iterdir())) == 49


def test_the_first_bad_cell_is_named(divergences):
    found = divergences("--case one_path/ctc --candidate fault:skips_repeats --fail-fast")[0]
    # The second target starts 1, 1. Its second label, state 3, cannot truly be reached in frame 1.
    assert "first bad stage: alpha, in sequence 1, frame 1, state 3" in found["details"]


def test_an_infinite_loss_is_explained(divergences):
    assert (
        "the target needs 5 frames and has 2"
        in divergences("--case infeasible/ctc --candidate fault:zero_times_infinity")[0]["details"]
    )
    assert (
        "no path fits a band narrower than 3"
        in divergences("--case band --candidate fault:infeasible_zero")[0]["details"]
    )


def test_the_summary_states_the_level_of_reproducibility(verify):
    assert "same bits: run to run, and batch-invariant" in verify("--case ragged/ctc --candidate textbook")
    output = verify("--case ragged/ctc --candidate fault:float_atomics", status=1)
    assert "neither run to run" in output and "differs between runs by" in output and " ulps" in output


@pytest.mark.parametrize(
    ("fault", "fields", "smallest"),
    [
        (
            "empty_target_zero",
            'op = "ctc"\ntarget_lengths = [9, 9, 9, 9, 9, 9, 0, 9, 9, 9, 9, 9, 9, 9, 9, 9]',
            (1, 1, 0, 2),
        ),
        ("skips_repeats", 'op = "ctc"', (1, 2, 2, 2)),
        ("grad_loss_twice", 'op = "rnnt_pruned"\nweighted = true', (1, 1, 0, 2)),
        ("padding_unwritten", 'op = "ctc"\nlengths = "ragged"', (1, 2, 0, 1)),
        ("race", 'op = "ctc"', (1, 32, 32, 3)),
        ("host_targets_crash", 'op = "ctc"', (1, 1, 0, 1)),
    ],
)
def test_shrinking_comes_within_twice_the_smallest_trigger(verify, divergences, fault, fields, smallest):
    Path("big.toml").write_text(
        f'[[case]]\nname = "big"\nwhy = "Big."\nbatch = 16\nframes = 100\nsymbols = 40\nclasses = 8\n{fields}\n'
    )
    check = re.search(rf"fault:{fault} .*\[(\w+)\]", verify("list candidates"))[1]
    report = divergences(
        f"--catalogue big.toml --case big --dtype float64 --runs 4 --check {check} --candidate fault:{fault}"
    )[0]["report"]
    output = verify(f"shrink {report} -o small.h5")
    sizes = [int(size) for size in re.search(r"to B (\d+), T (\d+), U (\d+), V (\d+)", output).groups()]
    assert all(size <= max(2 * least, 1) for size, least in zip(sizes, smallest)), output
    verify("--input small.h5 --runs 4", status=1)

    snippet = {}
    exec(output[output.index("import numpy") :], snippet)
    with h5py.File("small.h5") as small:
        assert (snippet["problem"]["logits"] == small["logits"][()]).all()


def test_shrinking_needs_a_failure(verify, divergences):
    report = divergences("--case uniform --candidate fault:gradient_per_mille")[0]["report"]
    assert "nothing to shrink" in verify(f"shrink {report} --candidate textbook -o small.h5", status=125)
