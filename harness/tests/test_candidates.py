"""Other people's code: Python functions, plug-ins and libraries, and their isolation."""

import json
import os
import re
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

ORDINARY = (
    "--case ragged --case weighted --case trained --case repeats --case tiny --case equal_lengths --seed 0 --device cpu"
)


def test_the_examples_raise_no_alarm(verify, root, build_plugin):
    verify(f"--candidate {root}/examples/ctc_numpy.py:ctc --candidate {build_plugin('right')} --seed 0 --json run.json")
    assert json.loads(Path("run.json").read_text())["counts"]["pass"] > 150
    verify(f"--candidate torch:{root}/examples/rnnt_autograd.py:rnnt --case weighted --case half --seed 0")


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        ("raise KeyError('oops')", "error", 'mine.py", line 7'),
        ("ctypes.string_at(0)", "crash", "Segmentation fault"),
        ("os._exit(3)", "crash", "exited with status 3"),
        ("sys.exit(0)", "crash", "SystemExit"),
        ("time.sleep(100)", "timeout", "--timeout"),
        ("np.ones(1 << 50)", "out_of_memory", "MemoryError"),
        ("out['grad'] = out['grad'][0]", "wrong_shape", "grad has shape [2, 3]; expected [1, 2, 3]"),
        ("out['grads'] = out.pop('grad')", "wrong_shape", "'grads'"),
        ("out = out['loss']", "error", "expected a dict"),
    ],
)
def test_a_failure_is_one_finding_and_the_run_goes_on(divergences, function, body, kind, words):
    candidate = function(f"if logits.shape == (1, 2, 3) and logits.dtype == 'float32': {body}")
    (found,) = divergences(f"{candidate} --case uniform/ctc --case tiny/ctc --timeout 2")
    assert (found["kind"], Path(found["report"]).exists()) == (kind, True) and words in found["details"]
    assert json.loads(Path("run.json").read_text())["counts"]["pass"] == 5


@pytest.mark.parametrize(
    ("body", "check", "pattern"),
    [
        (
            "g = np.empty_like(logits)\nfor b, t in enumerate(input_lengths): g[b, :t] = out['grad'][b, :t]\nout['grad'] = g",
            "memory",
            "never written",
        ),
        ("logits -= 1", "memory", "writes outside its outputs"),
        ("out['grad'] += 0 * logits", "padding", "only in padding"),
        ("out['loss'] += 0 if logits.flags.c_contiguous else 1", "layout", "only with time-major strides"),
        ("f.shared = out; time.sleep(0.002); out = f.shared", "concurrency", "other threads"),
        (
            "out['grad'][0, 0, 0] += np.spacing(out['grad'][0, 0, 0]) * (os.getpid() % 97)",
            "repeatability",
            "differs between runs",
        ),
    ],
)
def test_every_check_reaches_a_python_function(divergences, function, body, check, pattern):
    found = divergences(f"{function(body)} --case trained/ctc --dtype float64 --check {check}")
    assert pattern in found[0]["pattern"]


def test_occupancies_are_recovered_from_the_gradient(divergences, function):
    found = divergences(function("out['grad'][:, 2, blank] -= 0.25 * grad_loss") + " --case ragged/ctc --fail-fast")
    assert "the occupancies that the gradient implies sum to 1.25 in frame 2" in found[0]["details"]


def test_printing_is_reported_and_fails_nothing(verify, function):
    assert "prints to standard output" in verify(f"{function('print(logits)')} --case tiny/ctc")
    assert len(list(Path("divergences").iterdir())) == 1


def test_a_missing_gradient_is_no_pass(verify, function):
    assert "it returned no grad" in verify(function("del out['grad']") + " --case tiny", status=125)


@pytest.mark.parametrize(
    ("spec", "status", "words"),
    [
        ("none.py:f", 2, "no such file"),
        ("mine.py:g", 2, "it defines: f"),
        ("mine.py", 2, "FILE.py:FUNCTION"),
        ("none.so", 2, "no such file"),
        ("needy.py:f", 125, "pip install no_such_library"),
    ],
)
def test_a_candidate_that_cannot_be_loaded(verify, function, spec, status, words):
    function("")
    Path("needy.py").write_text("import no_such_library")
    assert words in verify(f"--case tiny --candidate {spec}", status=status)


def test_a_missing_library_gives_the_line_that_installs_it(verify, shell):
    shell(sys.executable, "-m", "venv", "--without-pip", "bare")
    assert "bare/bin/python -m pip install numpy" in verify("--candidate torch --python bare/bin/python", status=125)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_worker_and_is_no_pass(function, number):
    candidate = function("open('pid.tmp', 'w').write(str(os.getpid())); os.rename('pid.tmp', 'pid'); time.sleep(100)")
    with subprocess.Popen(["verify", *candidate.split(), "--case", "tiny/ctc", "--json", "run.json"]) as run:
        while not Path("pid").exists():
            assert run.poll() is None
            time.sleep(0.01)
        worker = os.pidfd_open(int(Path("pid").read_text()))
        run.send_signal(number)
    assert select.select([worker], [], [], 30)[0]
    assert run.returncode != 0 and json.loads(Path("run.json").read_text())["exit_status"] == 125
    assert not list(Path().glob("**/.losscheck-*"))


def test_a_plugin_is_isolated_and_versioned(divergences, verify, build_plugin):
    crashing = build_plugin(
        "crashing", "  const int64_t size =", "  if (call->frames == 2) __builtin_trap();\n  const int64_t size ="
    )
    assert {found["kind"] for found in divergences(f"--candidate {crashing} --case uniform --case tiny")} == {"crash"}
    later = build_plugin("later", ".version = LOSSCHECK_PLUGIN_VERSION", ".version = 3")
    assert "version is 3" in verify(f"--candidate {later}", status=2)


def test_pytorch_and_torchaudio_pass_ordinary_problems(verify):
    assert "route: native" in verify(f"--candidate torch --candidate torchaudio {ORDINARY}")


def test_optax_passes_ordinary_problems(verify):
    verify(
        "--candidate optax --case weighted --case trained --seed 0 --check accuracy --check repeatability --device cpu"
    )


def test_the_known_faults_of_pytorch_are_found(divergences):
    run = "--candidate torch --device cpu --dtype float64 --seed 0"
    found = divergences(f"{run} --case options/ctc --case masked --case infeasible --check accuracy")
    found += divergences(f"{run} --case uniform --check bad_input --fail-fast")
    assert {(one["case"], *one["trigger_ids"], one["pattern_id"]) for one in found} >= {
        ("options/ctc/normalize=0", "only_with_option:normalize=0", "gradient_for_logits"),
        ("masked/ctc", "only_masked_class", "unexpected_nan"),
        ("infeasible/ctc", "only_no_path", "unexpected_nan"),
        ("uniform/ctc", "accepts_bad:targets"),
    }


def test_the_known_faults_of_optax_are_found(divergences):
    found = divergences(
        "--candidate optax --device cpu --dtype float32 --seed 0 --case underflow/ctc/margin=2e+05 --case masked --case infeasible/ctc --case uniform --check accuracy,padding --search-seconds 0"
    )
    assert {(one["case"], one["check"]) for one in found} == {
        ("underflow/ctc/margin=2e+05", "accuracy"),
        ("masked/ctc", "accuracy"),
        ("infeasible/ctc", "accuracy"),
        ("uniform/ctc", "padding"),
    }


def test_k2_passes_ordinary_problems(verify):
    pytest.importorskip("fast_rnnt")
    verify(f"--candidate k2 {ORDINARY} --case topology --case ranges --case gather --check accuracy,invariants,batch")


def test_rounding_that_k2_collects_along_a_light_path_is_no_divergence(verify):
    pytest.importorskip("fast_rnnt")
    Path("speech.toml").write_text(
        '[[case]]\nname = "speech"\nwhy = "Long."\nop = "rnnt_simple"\nlengths = "speech"\n'
        "batch = 8\nframes = 440\nsymbols = 105\nclasses = 500\n"
    )
    verify("--candidate k2 --catalogue speech.toml --case speech --dtype float64 --check accuracy --seed 17")


def test_our_python_package_is_judged_like_any_library(verify):
    output = verify(
        "--candidate losscheck --device cpu --seed 0 --dtype float32 --case empty_* --case options --case pipeline/range_width=2 --case infeasible"
    )
    assert ", 0 inconclusive, 0 unsupported" in output


def test_a_plugin_of_version_1_still_works(verify, shell, root):
    """The fixture is the header as it was released. What lies past its shorter struct must not be read."""
    source = (root / "examples/ctc_plugin.c").read_text()
    source = source.replace(
        "static const losscheck_plugin plugin = {",
        'static const struct { losscheck_plugin plugin; const char* past; } both = {.past = "junk", .plugin = {',
    )
    source = re.sub(r"\};\s*return &plugin;", "}};\n  return &both.plugin;", source)
    assert "both.plugin" in source
    Path("old.c").write_text(source)
    shell("cc", "-shared", "-fPIC", f"-I{root}/harness/tests/version_1", "old.c", "-o", "old.so", "-lm")
    verify("--candidate ./old.so --case ragged/ctc")
