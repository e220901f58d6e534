"""Exit 0 is earned: coverage, baselines, dumps under the one judge, and commands that reproduce."""

import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

import losscheck

ONE = "--seed 0 --dtype float32 --device cpu"
VERSION_1 = Path(__file__).parent / "version_1"
VERSION_1_RUN = f"--candidate fault:empty_target_zero --candidate fault:masked_nan --case empty_reference/ctc --case masked/ctc {ONE}"


def trials(path="run.json"):
    return json.loads(Path(path).read_text())["trials"]


def dump(path, frames=12, symbols=3, batch=2, change=dict):
    """Saves a float32 CTC batch with its right outputs, after `change` has had them."""
    random = np.random.default_rng(0)
    problem = {
        "logits": random.standard_normal((batch, frames, 32)).astype("f4"),
        "targets": random.integers(1, 32, (batch, symbols)),
        "input_lengths": np.full(batch, frames),
        "target_lengths": np.full(batch, symbols),
        "blank": 0,
    }
    outputs = {name: array.astype("f4") for name, array in losscheck.reference("ctc", **problem).items()}
    np.savez(path, op="ctc", **change({**problem, **outputs}))


def scaled(factor):
    return lambda saved: {**saved, "grad": np.float32(factor) * saved["grad"]}


@pytest.mark.parametrize(
    ("body", "more", "words"),
    [
        ("if logits.size: raise NotImplementedError", "--case empty_axis", "only problems whose arrays are empty"),
        ("raise NotImplementedError", "--candidate textbook", "mine.py:f passed no problem"),
        ("if logits.dtype == 'float32': del out['grad']", "", "returned no grad on 2 problems"),
        ("if logits.dtype == 'float32': import no_such_kernel", "", "No module named 'no_such_kernel'"),
        ("pass", "--catalogue vast.toml --case vast", "could not be run on 2 problems"),
    ],
)
def test_each_candidate_earns_its_pass(verify, function, body, more, words):
    Path("vast.toml").write_text('[[case]]\nname = "vast"\nwhy = "x"\nop = "ctc"\nbatch = 1000000\nframes = 1000000\n')
    output = verify(f"{function(body)} --case tiny/ctc {more} --junit run.xml", status=125)
    assert words in output and "PASS" not in output
    assert 'errors="1"' in Path("run.xml").read_text()


def test_a_refusal_inside_an_op_is_named_and_a_librarys_is_an_error(verify, divergences, function):
    cases = f"--case tiny/ctc --case frames/ctc --case tiny/rnnt --check accuracy {ONE}"
    output = verify(function("if logits.shape[1] > 1000: raise NotImplementedError('too long')") + f" {cases}")
    assert "unsupported: ctc: too long (1 problem: frames/ctc/frames=1025)" in output
    assert "rnnt" not in output

    # One raises from C, and one from Python.
    for call in ["ctypes.pythonapi.PyErr_SetNone(ctypes.py_object(NotImplementedError))", "codecs.Codec().encode('')"]:
        (found,) = divergences(function(f"import codecs\nif logits.shape[1] > 1000: {call}") + f" {cases}")
        assert (found["kind"], found["symptoms"]["exception"]) == ("error", "NotImplementedError")


def test_a_parameter_that_is_never_filled_is_named(verify, function, tmp_path):
    function("")
    Path("mine.py").write_text(Path("mine.py").read_text().replace("blank):", "blank, zero_infinty=False, clamp=0):"))
    output = verify(f"--candidate mine.py:f --case tiny/ctc {ONE}")
    assert "zero_infinty is never filled; is it meant to be zero_infinity?" in output and "clamp" not in output

    def misspelled(*, fast_emit=0, **problem):
        return losscheck.reference(**problem)

    with pytest.warns(UserWarning, match="fast_emit is never filled"):
        losscheck.assert_correct(misspelled, cases="tiny/ctc", out=tmp_path)


def test_a_baseline_pins_coverage(verify, function):
    cases = f"--case tiny/ctc --case ragged/ctc {ONE}"
    verify(f"{function('')} {cases} --json base.json")
    verify(f"{function('')} {cases} --baseline base.json")
    verify(f"--candidate textbook {cases} --baseline base.json")
    for body, more, words in [
        ("if len(logits) > 2: raise NotImplementedError", cases, "now unsupported: ragged/ctc"),
        ("if not logits.flags.c_contiguous: raise NotImplementedError", cases, "now refused in the call strided"),
        ("", f"--case tiny/ctc {ONE}", "now not selected: ragged/ctc"),
        ("", f"{cases} --check accuracy", "now not put through invariants"),
    ]:
        verify(f"{function(body)} {more}")
        assert words in verify(f"{function(body)} {more} --baseline base.json", status=1)


def test_a_baseline_holds_for_shards_in_their_merge(verify, function):
    cases = f"--case tiny/ctc --case ragged/ctc --case uniform/ctc {ONE}"
    verify(f"{function('')} {cases} --json base.json")
    candidate = function("if len(logits) > 2: raise NotImplementedError")
    for folder, flag in [("plain", ""), ("pinned", "--baseline base.json")]:
        for shard in "12":
            verify(f"{candidate} {cases} {flag} --shard {shard}/2 --out {folder}", status=(0, 125))
    verify("merge plain")
    assert "now unsupported" in verify("merge plain --baseline base.json", status=1)
    assert "now unsupported" in verify("merge pinned", status=1)


def test_a_dump_is_judged_on_what_it_holds(verify):
    dump("a.npz", change=lambda saved: {name: array for name, array in saved.items() if name != "grad"})
    output = verify("check a.npz --json run.json")
    assert "pass (no grad)" in output and "a.npz holds no grad" in output.splitlines()[-1]
    assert trials()[0]["checks"] == ["accuracy", "invariants"] and "a dump cannot be called again" in output
    dump("b.npz")
    assert "They are equal in loss, which is all that both hold" in verify("check a.npz b.npz")


@pytest.mark.parametrize(("factor", "status"), [(1, 0), (0.95, 125), (-1, 125), (1.5, 1)])
def test_a_long_dump_passes_only_if_it_is_accurate(verify, factor, status):
    dump("right.npz", 10000, 300, 1)
    dump("a.npz", 10000, 300, 1, scaled(factor))
    alone, pair = verify("check a.npz", status=status), verify("check right.npz a.npz", status=status)
    assert ("of its row's weight" in alone) == (status == 125)
    assert ("Both are within rounding" in pair) == (status == 0)


def test_a_dump_is_held_to_the_invariants(verify):
    certain = {"op": "ctc", "blank": 0, "logits": np.array([[[0, 40]]], "f4"), "targets": [[1]]}
    np.savez("a.npz", **certain, input_lengths=[1], target_lengths=[1], loss=np.array([-1e-7], "f4"))
    assert "a loss is negative" in verify("check a.npz")
    assert "fails invariants on 1 problem: a negative loss" in verify("check a.npz --budget strict", status=1)


@pytest.mark.parametrize(("spoiled", "status"), [([1], 0), ([0, 1], 125)])
def test_nan_in_a_dump_is_named_and_alone_proves_nothing(verify, spoiled, status):
    def spoil(saved):
        saved["logits"][spoiled, 2, 3] = saved["loss"][spoiled] = np.nan
        saved["grad"][spoiled] = 12345
        return saved

    dump("a.npz", change=spoil)
    assert "logits[1, 2, 3] is NaN" in verify("check a.npz", status=status)


@pytest.mark.parametrize("fault", ["race", "cached_lengths", "float_atomics", "shared_scratch"])
def test_every_finding_of_a_fault_with_state_reproduces(divergences, shell, verify, fault):
    case = "warp_of_symbols/ctc" if fault == "race" else "ragged/ctc"
    for found in divergences(f"--candidate fault:{fault} --case {case} --dtype float32 --seeds 3"):
        shell(found["reproduce"], status=1)
        verify("--input", found["report"], status=1)


def test_a_report_holds_the_earlier_call_that_its_fault_needs(divergences, shell, verify, function):
    candidate = function("f.size = getattr(f, 'size', logits.shape[2])\nout['loss'] += logits.shape[2] > f.size")
    found = divergences(f"{candidate} --case only_blank/ctc --case ragged/ctc {ONE}")[0]
    with h5py.File(found["report"]) as report:
        assert list(report["earlier"]) == ["0"] and report["earlier/0/logits"].shape[2] == 1
    shell(found["reproduce"], status=1)
    verify(f"{candidate} --input", found["report"], status=1)
    function("")
    shell(found["reproduce"])


def test_part_of_a_problem_cannot_clear_a_fault(divergences, verify):
    dump("a.npz", 200, batch=4)
    report = divergences(f"--input a.npz --candidate fault:no_softmax --max-report-mib 0.2 {ONE}")[0]["report"]
    verify("--input", report, status=1)
    assert "keeps only part of its problem" in verify("--candidate textbook --input", report, status=125)


@pytest.mark.parametrize("edited", ["mine.py", "helper.py"])
def test_shards_of_two_versions_do_not_merge(verify, function, edited):
    candidate = function("")
    Path("helper.py").write_text("")
    Path("mine.py").write_text("import helper\n" + Path("mine.py").read_text())
    verify(f"{candidate} --case tiny/ctc --shard 1/2 --out one")
    Path(edited).write_text(Path(edited).read_text() + "# Changed.\n")
    verify(f"{candidate} --case tiny/ctc --shard 2/2 --out two")
    assert "different versions of mine.py:f" in verify("merge one two", status=2)


def test_an_edit_within_one_second_is_seen(verify, function):
    candidate = function("import helper\nout['loss'] += helper.ERROR")
    for error, status in [(0, 0), (1, 1)]:
        Path("helper.py").write_text(f"ERROR = {error}\n")
        os.utime("helper.py", (1e9, 1e9))
        verify(f"{candidate} --case tiny/ctc {ONE}", status=status)


@pytest.mark.parametrize("source", ["def f(:", "import helper", "raise SystemExit(0)", "1 / 0"])
def test_a_candidate_that_does_not_load_is_skipped_by_bisect(verify, source):
    Path("helper.py").write_text("def g(:")
    Path("mine.py").write_text(source)
    verify("--candidate mine.py:f --case tiny", status=125)


def test_an_exclusive_device_gets_one_process_at_a_time(verify, function):
    function("")
    lock = "import fcntl\ncard = open('card', 'w')\nfcntl.flock(card, fcntl.LOCK_EX | fcntl.LOCK_NB)\n"
    Path("mine.py").write_text(lock + Path("mine.py").read_text() + "g = f\n")
    run = f"--candidate mine.py:f --candidate mine.py:g --case tiny/ctc {ONE} --json run.json"
    verify(run, status=125)
    verify(f"{run} --exclusive")
    assert ["fresh_process" in trial["calls"] for trial in trials()] == [True, True]


@pytest.mark.parametrize(
    "arguments",
    [
        "--catalogue input --case tiny --json input",
        "--case tiny --known input --junit input",
        "--case tiny --baseline input --json ./input",
        "--case tiny --candidate input.py:f --markdown input.py",
        "eval a.npz --candidate torch:input.py:f -o input.py",
        "shrink a.h5 --catalogue input -o input",
        "merge . --json shard-1-of-1.json",
    ],
)
def test_no_output_overwrites_an_input(verify, arguments):
    files, text = ("input", "input.py", "shard-1-of-1.json"), (VERSION_1 / "results.json").read_text()
    for name in files:
        Path(name).write_text(text)
    assert "is also an input" in verify(arguments, status=2)
    assert all(Path(name).read_text() == text for name in files)


@pytest.mark.parametrize("mistake", ["--seeds 0", "--no-such-flag", "--dtype", "--atol 1", "--out /proc/x --out"])
def test_a_usage_error_leaves_no_earlier_pass(verify, mistake):
    results = "--json=run.json --junit run.xml --markdown run.md --shard 1/1 --out one"
    verify(f"--case uniform/ctc {results}")
    verify(f"--case uniform/ctc {results} {mistake}", status=2)
    assert json.loads(Path("run.json").read_text())["exit_status"] == 125
    assert "UNFINISHED" in Path("run.xml").read_text() and "UNFINISHED" in Path("run.md").read_text()
    assert "did not finish" in verify("merge one", status=2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--seeds 1000000 --shard 1/1000", "the limit for one run is 1000000"),
        ("--timeout nan", "--timeout"),
        ("--max-report-mib nan", "--max-report-mib"),
        ("fuzz --seconds nan", "--seconds"),
    ],
)
def test_what_is_past_a_limit_is_refused_in_bounded_memory(shell, arguments, words):
    assert words in shell(f"ulimit -v 1000000; verify {arguments}", status=2)


def test_accepting_nan_padding_hides_no_other_padding_fault(verify):
    source = """import torch
def f(*, op, logits, targets, input_lengths, target_lengths, blank):
    {}
    return torch.nn.functional.ctc_loss(logits.log_softmax(-1).transpose(0, 1), targets, input_lengths, target_lengths, blank, "none")
"""
    run = f"--candidate torch:mine.py:f --case tiny/ctc --case ragged/ctc --check accuracy,padding {ONE}"
    Path("mine.py").write_text(source.format(""))
    verify(f"{run} --json run.json", status=1)
    verify("known run.json -o known.toml --reason NaN")
    assert Path("known.toml").read_text().count("[[known]]") == 1 and "only in" not in Path("known.toml").read_text()
    verify(f"{run} --known known.toml")
    Path("mine.py").write_text(
        source.format("logits = logits - logits.detach().nan_to_num(0).amax((1, 2), keepdim=True)")
    )
    assert "full of huge values" in verify(f"{run} --known known.toml", status=1)


def test_files_of_version_1_open(verify):
    assert "2 known failures" in verify("merge", VERSION_1)
    verify(f"{VERSION_1_RUN} --check accuracy --known", VERSION_1 / "known.toml")
    verify("known -o from_results.toml --reason old", VERSION_1 / "results.json")
    verify(f"{VERSION_1_RUN} --check accuracy --known from_results.toml")
    passed = "--candidate fault:masked_nan --candidate fault:empty_target_zero --case masked/ctc"
    assert "now not selected" in verify(f"{passed} {ONE} --baseline", VERSION_1 / "results.json", status=1)

    # The upgrade step of the changelog.
    shutil.copy(VERSION_1 / "known.toml", "known.toml")
    verify(f"{VERSION_1_RUN} --known known.toml --json run.json", status=(0, 1))
    verify("known run.json -o known.toml --reason new")
    verify(f"{VERSION_1_RUN} --known known.toml")
    assert "Ticket 7" in Path("known.toml").read_text() and "pattern =" not in Path("known.toml").read_text()


def test_assert_correct_needs_every_gradient(tmp_path):
    def partly(**problem):
        outputs = losscheck.reference(**problem)
        return outputs if problem["logits"].dtype == np.float64 else {"loss": outputs["loss"]}

    def halved_past_four_frames(*, op, logits, targets, input_lengths, target_lengths, blank):
        scores = (logits.half() if logits.shape[1] > 4 else logits).log_softmax(-1).transpose(0, 1)
        return torch.nn.functional.ctc_loss(scores, targets, input_lengths, target_lengths, blank, "none")

    with pytest.raises(AssertionError, match="returned no grad"):
        losscheck.assert_correct(partly, cases="tiny/ctc", out=tmp_path)
    with pytest.raises(AssertionError, match="an error on valid input"):
        losscheck.assert_correct(
            halved_past_four_frames, cases=["tiny/ctc", "ragged/ctc"], checks="accuracy", autograd=True, out=tmp_path
        )


def test_a_float32_gradient_is_judged_to_its_ten_thousandth_frame(verify, divergences, function):
    arguments = f"--case long_and_confident/ctc --check accuracy {ONE}"
    assert "PASS: 1 passed" in verify(f"--candidate textbook {arguments}")
    assert divergences(function("out['grad'][:, 8192:] = 0") + f" {arguments}")


def test_masks_past_all_resolution_are_no_pass(verify):
    logits = np.zeros((1, 4, 3), "f4")
    logits[..., 1] = -1e30
    np.savez("deep.npz", op="ctc", blank=0, logits=logits, targets=[[1]], input_lengths=[4], target_lengths=[1])
    assert "too deep for the reference" in verify(f"--input deep.npz {ONE}", status=125)


AUTOGRAD = """import torch
class NoBackward(torch.autograd.Function):
    forward = staticmethod(lambda context, loss: loss.clone())
def f(*, op, logits, targets, input_lengths, target_lengths, blank):
    loss = torch.ctc_loss(logits.log_softmax(-1).transpose(0, 1), targets, input_lengths, target_lengths, blank, 0)
    return NoBackward.apply(loss) if blank else loss
"""


def test_a_path_with_no_backward_pass_is_no_refusal(verify):
    Path("mine.py").write_text(AUTOGRAD)
    assert "no backward pass" in verify(
        f"--candidate torch:mine.py:f --case ragged/ctc --check accuracy {ONE}", status=125
    )


@pytest.mark.parametrize("body", ["import broken", "ctypes.CDLL('./absent.so')", "ctypes.CDLL(None).no_such_kernel"])
def test_what_fails_to_load_in_a_call_is_skipped_by_bisect(verify, function, body):
    Path("broken.py").write_text("import os\nos.no_such_name\n")
    verify(function(body) + f" --case tiny/ctc {ONE}", status=125)


def test_batch_invariance_is_not_claimed_untried(verify, function):
    output = verify(function("if len(logits) == 1: raise NotImplementedError") + f" --case ragged/ctc {ONE}")
    assert "same bits: run to run\n" in output


def test_a_sum_that_is_not_finite_proves_nothing(verify):
    def spoil(saved):
        saved["logits"][0, 0, 0] = np.nan
        del saved["grad"]
        return {**saved, "loss": np.float32("nan"), "reduction": "sum"}

    dump("nan.npz", change=spoil)
    assert "only a reduced loss" in verify("check nan.npz", status=125)


@pytest.mark.parametrize("rearrange", [lambda g: g.transpose(0, 2, 1), lambda g: g.reshape(-1, 32), lambda g: g[None]])
def test_a_gradient_in_another_layout_is_not_passed_over(verify, rearrange):
    dump("other.npz", change=lambda saved: {"dlogits": rearrange(saved.pop("grad")), **saved})
    assert "dlogits" in verify("check other.npz", status=2)


def test_losses_saved_as_text_are_not_passed_over(verify):
    dump("text.npz", change=lambda saved: {**saved, "loss": str(saved["loss"].tolist())})
    assert "--set loss=none" in verify("check text.npz", status=2)


@pytest.mark.parametrize(("factor", "status"), [(1, 0), (1.005, 1)])
@pytest.mark.parametrize("output", ["loss", "grad"])
def test_an_output_saved_in_half_precision_gets_that_one_rounding(verify, output, factor, status):
    dump("half.npz", change=lambda saved: {**saved, output: (factor * saved[output]).astype("f2")})
    verify("check half.npz", status=status)


def test_a_gradient_that_was_rounded_to_half_is_named_as_that(divergences):
    dump("half.npz", change=lambda saved: {**saved, "grad": saved["grad"].astype("f2").astype("f4")})
    assert "float16" in divergences("check half.npz")[0]["pattern"]


def test_the_report_of_a_reduced_loss_is_judged_as_its_dump_was(divergences):
    dump("mean.npz", change=lambda saved: {**scaled(1 / 6)(saved), "loss": np.float32(1), "reduction": "mean"})
    (first,) = divergences("check mean.npz")
    (again,) = divergences("check", first["report"])
    assert [wrong["output"] for wrong in first["symptoms"]["wrong"]] == ["loss"]
    assert again["symptoms"] == first["symptoms"]


@pytest.mark.parametrize("name", ["other.npz", "module.py"])
def test_results_never_replace_data_or_code(verify, name):
    dump("one.npz")
    dump("other.npz")
    Path("module.py").write_text("x = 1\n")
    before = Path(name).read_bytes()
    assert "holds data or code" in verify(f"check --json {name} one.npz", status=2)
    assert Path(name).read_bytes() == before


def test_a_known_fault_holds_under_any_check_and_hides_no_negative_loss(verify, function):
    arguments = f"--case ragged/ctc/blank=3 {ONE}"
    verify(function("out['loss'][target_lengths == 0] = 0") + f" {arguments} --json run.json", status=1)
    verify("known run.json -o known.toml --reason empty")
    for check in ["padding", "batch"]:
        verify(f"--candidate ./mine.py:f {arguments} --known known.toml --check {check}")
    verify(function("out['loss'][target_lengths == 0] = -5") + f" {arguments} --known known.toml", status=1)


def test_many_runs_try_new_processes(verify, function):
    body = "if not os.path.exists('pid'): open('pid', 'w').write(str(os.getpid()))\n"
    body += "if open('pid').read() != str(os.getpid()): out['grad'] *= 2"
    for runs, status in [(2, 0), (9, 1)]:
        Path("pid").unlink(missing_ok=True)
        verify(function(body) + f" --case tiny/ctc --check accuracy --runs {runs} {ONE}", status=status)


@pytest.mark.parametrize(
    ("promise", "body", "check"),
    [
        ("same_bits", "if len(logits) == 1: out['loss'] = np.nextafter(out['loss'].astype('f4'), 0)", "batch"),
        ("any_padding", "assert 0 <= targets.min(initial=0)", "padding"),
        ("any_layout", "if not logits.flags.c_contiguous: raise ValueError('logits must be contiguous')", "layout"),
        ("strict_budget", "out['loss'] = -1e-9 + 0 * out['loss']", "invariants"),
    ],
)
def test_a_promise_is_held_and_its_report_keeps_it(verify, divergences, function, promise, body, check):
    candidate = function(body)
    case = "certain/ctc" if promise == "strict_budget" else "ragged/ctc/blank=0"
    verify(f"{candidate} --case {case} {ONE}")
    found = divergences(f"{candidate} --case {case} --promise {promise} {ONE}")
    assert {one["check"] for one in found} == {check}
    verify(f"{candidate} --input", found[0]["report"], status=1)


@pytest.mark.parametrize(
    ("then", "now", "words"),
    [("--promise any_layout", "", "not held to the promise any_layout"), ("", "--atol 1 --rtol 1", "not standard")],
)
def test_a_baseline_pins_promises_and_the_budget(verify, then, now, words):
    arguments = f"--candidate textbook --case tiny/ctc {ONE}"
    verify(f"{arguments} {then} --json base.json")
    verify(f"{arguments} {then} --baseline base.json")
    assert words in verify(f"{arguments} {now} --baseline base.json", status=1)


@pytest.mark.parametrize(
    ("promise", "condition"), [("any_layout", "not logits.flags.c_contiguous"), ("no_frames", "not logits.size")]
)
def test_a_refusal_does_not_escape_a_promise(verify, function, promise, condition):
    arguments = (
        function(f"if {condition}: raise NotImplementedError") + f" --case ragged/ctc/blank=0 --case empty_axis {ONE}"
    )
    verify(arguments)
    assert "promised to answer" in verify(f"{arguments} --promise {promise}", status=1)


def test_bits_that_change_with_the_batch_are_not_blamed_on_chance(divergences, function):
    candidate = function("if len(logits) == 1: out['loss'] = np.nextafter(out['loss'].astype('f4'), 0)")
    (found,) = divergences(f"{candidate} --case ragged/ctc/blank=0 --promise same_bits {ONE}")
    assert found["pattern_id"] == "depends_on_batch"


def test_a_dump_without_its_op_is_asked_for_that(verify):
    dump("whole.npz")
    np.savez("batch.npz", **{name: array for name, array in np.load("whole.npz").items() if name != "op"})
    assert "op is missing" in verify("check batch.npz", status=2)
    verify("check batch.npz --set op=ctc")
