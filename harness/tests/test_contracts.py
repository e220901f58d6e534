"""An existing function, named as it is: its parameters, its contract, and the summary that it gets."""

import json
import re
import textwrap
from pathlib import Path

import pytest

CTC_LOSS = "--candidate torch:torch.nn.functional:ctc_loss --op ctc --device cpu"
SMALL = "--case ragged --case weighted --case spare_padding --seed 0"


@pytest.fixture
def write(shell, root):
    """Writes a file in which `right` is the example's CTC, with its arguments in our order."""

    def to(path, source):
        head = f"""
            import sys
            import numpy as np
            sys.path.append('{root}/examples')
            from ctc_numpy import ctc

            def right(x, y, t, u, blank, weights=None):
                weights = np.ones(len(x)) if weights is None else weights
                out = ctc(op="ctc", logits=x, targets=y, input_lengths=t, target_lengths=u, grad_loss=weights, blank=blank)
                return out["loss"], out["grad"]
            """
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(textwrap.dedent(head) + textwrap.dedent(source))

    return to


def test_pytorchs_own_function_has_one_entry_for_each_cause(verify):
    output = verify(f"{CTC_LOSS} --takes log_probs,time_major --seed 0 --dtype float32", status=1)
    assert output.startswith("torch:torch.nn.functional:ctc_loss on ordinary inputs: ctc right\n")
    assert sorted(re.findall(r"excuse: +--assume (\S+)", output)) == ["feasible", "finite_logits"]
    assert output.count("DIVERGED") == 2 and "rnnt" not in output and len(output.splitlines()) <= 40
    assert "2 causes" in verify("show divergences --html index.html") + Path("index.html").read_text()
    verify(f"{CTC_LOSS} --takes log_probs,time_major --assume finite_padding,feasible,finite_logits --seed 0")


def test_a_fault_is_still_caught_under_a_contract_and_its_report_replays(verify, divergences, write):
    write(
        "mine.py",
        """
        import torch
        def f(log_probs, targets, input_lengths, target_lengths, blank, reduction):
            shift = log_probs.detach().nan_to_num(0).amax((0, 2), keepdim=True)
            shift = shift * (shift > 1e3)
            return torch.nn.functional.ctc_loss(log_probs - shift, targets, input_lengths, target_lengths, blank, reduction)
        """,
    )
    contract = "--op ctc --takes log_probs,time_major --assume finite_padding,feasible,finite_logits"
    (found,) = divergences(
        f"--candidate torch:mine.py:f {contract} --case weighted --seed 0 --dtype float32 --device cpu"
    )
    assert (found["call"], found["excuse"]) == ("huge_padding", [])
    assert "--takes log_probs,time_major" in verify("show", found["report"])
    assert "huge values" in verify("--candidate torch:mine.py:f --device cpu --input", found["report"], status=1)


FORMS = {
    "time_major": "def f(acts, labels, act_lens, label_lens, blank, grad_output):\n"
    "    loss, grad = right(acts.swapaxes(0, 1), labels, act_lens, label_lens, blank, grad_output)\n"
    "    return loss, grad.swapaxes(0, 1)",
    "flat_targets": "def f(logits, targets, input_lengths, target_lengths, blank, grad_loss):\n"
    "    assert targets.shape == (target_lengths.sum(),)\n"
    "    padded = np.zeros((len(logits), target_lengths.max()), int)\n"
    "    padded[np.arange(padded.shape[1]) < target_lengths[:, None]] = targets\n"
    "    return right(logits, padded, input_lengths, target_lengths, blank, grad_loss)",
    "relative_lengths": "def f(logits, targets, input_lens, target_lens, blank_index, grad_loss):\n"
    "    t, u = (np.rint(x * y.shape[1]).astype(int) for x, y in [(input_lens, logits), (target_lens, targets)])\n"
    "    assert input_lens.max() <= 1\n"
    "    return right(logits, targets, t, u, blank_index, grad_loss)",
    "int64": "def f(logits, targets, input_lengths, target_lengths, blank, grad_loss):\n"
    "    assert targets.dtype == np.int64\n"
    "    return right(logits, targets, input_lengths, target_lengths, blank, grad_loss)",
    "blank_first": "def f(logits, targets, input_lengths, target_lengths, grad_loss):\n"
    "    return right(logits, targets, input_lengths, target_lengths, 0, grad_loss)",
    "blank_last": "def f(logits, targets, input_lengths, target_lengths, grad_loss):\n"
    "    return right(logits, targets, input_lengths, target_lengths, logits.shape[2] - 1, grad_loss)",
    "no_grad_loss": "def f(logits, targets, input_lengths, target_lengths, blank):\n"
    "    return right(logits, targets, input_lengths, target_lengths, blank)",
    # The true derivative is the gradient for logits, less the softmax in each frame that counts.
    "log_probs": "def f(log_probs, targets, input_lengths, target_lengths, blank, grad_loss):\n"
    "    loss, grad = right(log_probs, targets, input_lengths, target_lengths, blank, grad_loss)\n"
    "    for b, t in enumerate(input_lengths): grad[b, :t] -= grad_loss[b] * np.exp(log_probs[b, :t])\n"
    "    return loss, grad",
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_converted_and_is_named_when_it_is_missing(verify, write, form):
    write("mine.py", FORMS[form])
    verify(f"--candidate mine.py:f --op ctc --takes {form} {SMALL} --json run.json")
    assert {(*trial["takes"], trial["verdict"]) for trial in json.loads(Path("run.json").read_text())["trials"]} == {
        (form, "pass")
    }
    assert f"--takes {form}" in verify("--candidate mine.py:f --op ctc --case weighted --fail-fast", status=(1, 125))


HEAD = "def f(logits, targets, input_lengths, target_lengths, blank, grad_loss):\n"
CALL = "    loss, grad = right(logits, targets, input_lengths, target_lengths, blank, grad_loss)\n"
WEAKNESSES = {
    "finite_padding": CALL + "    return loss, grad + 0 * logits.clip(-1, 1) * (np.abs(logits) != np.inf)",
    "tight_padding": "    assert logits.shape[1] == input_lengths.max()\n" + CALL + "    return loss, grad",
    "feasible": CALL + "    return np.minimum(loss, 1e5), grad",
    "finite_logits": CALL + "    return loss, np.where(logits == -np.inf, np.nan, grad)",
    "contiguous": CALL + "    return loss + (not logits.flags.c_contiguous), grad",
    "single_thread": CALL + "    import time; f.last = loss, grad; time.sleep(0.002); return f.last",
    "float32_math": CALL + "    return loss.astype(np.float32), grad.astype(np.float32)",
    "unordered_sums": CALL + "    f.n = getattr(f, 'n', 0) + 1; loss = loss.astype(logits.dtype)\n"
    "    return np.where(np.isfinite(loss), loss + f.n % 3 * np.spacing(loss), loss), grad",
}


@pytest.mark.parametrize("assumption", WEAKNESSES)
def test_each_assumption_excuses_what_it_names_and_no_other_does(verify, divergences, write, assumption):
    write("mine.py", HEAD + WEAKNESSES[assumption])
    run = "--candidate mine.py:f --op ctc --case weighted --case spare_padding --case masked --case infeasible/ctc --seed 0"
    others = ",".join(other for other in WEAKNESSES if other != assumption)
    found = divergences(f"{run} --assume {others}")
    assert {tuple(one["excuse"]) for one in found} == {(assumption,)}
    verify(f"{run} --assume {assumption}")


def test_a_new_assumption_loses_the_coverage_of_a_baseline(verify, write):
    write("mine.py", HEAD + CALL + "    return loss, grad")
    verify("--candidate mine.py:f --op ctc --case tiny --json base.json")
    output = verify("--candidate mine.py:f --op ctc --case tiny --baseline base.json --assume feasible", status=1)
    assert "under the new assumption feasible" in output


def test_modules_relative_imports_classes_and_declared_contracts(verify, write):
    write("pack/core.py", "")
    Path("pack/__init__.py").touch()
    write(
        "pack/losses/ctc.py",
        """
        from losscheck import contract
        from .. import core

        @contract(op="ctc", takes=["no_grad_loss"], assume="feasible", args={"n": "blank", "mode": "fast"})
        class Loss:
            def __init__(self, n, mode, zero_infinity=True):
                assert mode == "fast"
                self.blank, self.zero_infinity = n, zero_infinity

            def __call__(self, logits, target, input_length, target_length):
                loss, grad = core.right(logits, target, input_length, target_length, self.blank)
                return np.where(np.isinf(loss) & self.zero_infinity, 0, loss), grad
        """,
    )
    for spec in ("pack/losses/ctc.py:Loss", "pack.losses.ctc:Loss"):
        output = verify(f"--candidate {spec} --case infeasible --case weighted --seed 0")
        assert "contract: --takes no_grad_loss --assume feasible" in output and "PASS: 6 passed" in output
    assert "pack has no module pack.nothing" in verify("--candidate pack.nothing:f", status=2)


@pytest.mark.parametrize(
    ("signature", "flags", "status", "words"),
    [
        ("logits, targets, input_lengths, target_lengths, blank, grad_loss", "", 125, "add --op, once"),
        ("x, y, input_lengths, target_lengths, blank, grad_loss", "--op ctc", 125, "--arg x=logits --arg y=targets"),
        ("logits, targets, input_lengths, target_lengths, blank", "--op ctc", 125, "put torch: or jax: before"),
        ("logits, targets, input_lengths, target_lengths, blank", "--op ctc --arg z=1", 125, "names none of its"),
        ("logits", "--takes logprobs", 2, "log_probs"),
        ("logits", "--takes blank_first,blank_last", 2, "both blank_first and blank_last"),
        ("logits", "--assume finite", 2, "finite_padding"),
    ],
)
def test_a_mismatch_says_what_to_type(verify, write, signature, flags, status, words):
    write("mine.py", f"def f({signature}): pass")
    assert words in verify(f"--candidate mine.py:f --case tiny {flags}", status=status)


@pytest.mark.parametrize(
    ("guard", "status"),
    [
        ("assert logits.flags.c_contiguous", 0),
        ("if logits.strides[-1] != logits.itemsize or not logits.flags.c_contiguous: raise ValueError('no')", 0),
        ("logits.flags.c_contiguous or {}['logits']", 1),
        ("odd = not logits.flags.c_contiguous\n    if odd: raise ValueError('logits hold NaN')", 1),
    ],
)
def test_layout_accepts_a_deliberate_refusal_and_no_other_error(verify, write, guard, status):
    write("mine.py", f"{HEAD}    {guard}\n{CALL}    return loss, grad")
    verify("--candidate mine.py:f --op ctc --case weighted --seed 0 --check layout", status=status)


def test_code_that_needs_a_gpu_is_not_blamed_for_its_absence(verify, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    Path("gpu.py").write_text("def f(logits, targets, input_lengths, target_lengths, blank): return logits.cuda()")
    assert "DIVERGED" not in verify("--candidate torch:gpu.py:f --op ctc --case tiny --device cpu", status=125)


def test_the_expanded_gradient_of_a_sum_is_tried_even_on_contiguous_inputs(verify, divergences, root):
    Path("raw.py").write_text(
        textwrap.dedent(
            """
            import torch
            class Raw(torch.autograd.Function):
                forward = staticmethod(lambda ctx, loss: loss.clone())
                backward = staticmethod(lambda ctx, weights: weights.as_strided(weights.shape, (1,)))
            class Loss:
                def __init__(self, blank, reduction):
                    if reduction is not None: raise ValueError("`reduction` must be None or a kind of mean")
                    self.loss = torch.nn.CTCLoss(blank, "none")
                def __call__(self, log_probs, targets, input_lengths, target_lengths):
                    return Raw.apply(self.loss(log_probs, targets, input_lengths, target_lengths))
            """
        )
    )
    (found,) = divergences(
        "--candidate torch:raw.py:Loss --op ctc --takes log_probs,time_major --assume contiguous --case ragged/ctc/blank=0"
        " --seed 0 --dtype float32 --device cpu --check accuracy,layout"
    )
    assert (found["call"], found["excuse"]) == ("expanded_weights", []) and "stride of 0" in found["cause"]


def test_an_excuse_holds_of_the_call_that_takes_the_place_of_the_failed_one(divergences, write, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    write("mine.py", HEAD + WEAKNESSES["tight_padding"])
    (found,) = divergences("--candidate mine.py:f --op ctc --case weighted --seed 0 --dtype float32 --check padding")
    assert found["excuse"] == ["tight_padding"] and found["reproduce"].startswith("env TRITON_INTERPRET=1 verify")


def test_a_plugin_declares_its_contract(verify, build_plugin):
    plugin = build_plugin("fixed", "call->classes, call->blank}", "call->classes, 0}")
    assert "--takes blank_first" in verify(f"--candidate {plugin} --case ragged", status=1)
    verify(f"--candidate {plugin} --case ragged --takes blank_first")
    declared = build_plugin("declared", '.ops = "ctc",', '.ops = "ctc", .takes = "log_probs", .assume = "feasible",')
    assert "contract: --takes log_probs --assume feasible" in verify(f"--candidate {declared} {SMALL}")


def test_a_jax_function_is_jitted_and_an_old_jax_is_no_fault_of_optax(verify, monkeypatch):
    output = verify("--candidate jax:optax:ctc_loss --op ctc --case weighted --seed 0 --check accuracy --device cpu")
    assert "PASS: 2 passed" in output and "not jitted" not in output
    Path("old").mkdir()
    Path("old/jax.py").write_text("__version__ = '0.7.2'")
    Path("old/optax.py").touch()
    monkeypatch.setenv("PYTHONPATH", "old")
    assert "JAX 0.7.2 is too old" in verify("--candidate optax --case tiny --device cpu", status=125)


def test_a_suite_with_many_causes_fits_a_screen_and_verbose_has_the_rows(verify):
    faults = " ".join(f"--candidate {name}" for name in re.findall(r"fault:\w+", verify("list candidates"))[:30])
    output = verify(
        f"{faults} --suite quick --case ragged --case options --case tiny --seed 0 --dtype float32 --check accuracy",
        status=1,
    )
    assert len(output.splitlines()) <= 40 and "of budget" not in output
    verbose = verify("--suite quick --case tiny --op tdt --skip-check padding,layout --verbose")
    assert "tiny/tdt" in verbose and "tiny/ctc" not in verbose and "leaves them out: layout (4), padding (4)" in verbose


def test_a_survey_goes_on_past_a_broken_library(verify, monkeypatch):
    Path("broken").mkdir()
    Path("broken/keras.py").write_text("raise RuntimeError('<broken>')")
    monkeypatch.setenv("PYTHONPATH", "broken")
    verify("survey --candidate keras --candidate torch --device cpu --json s.json --markdown s.md --html s.html")
    survey = json.loads(Path("s.json").read_text())
    (row,) = survey["rows"]
    wrong = {name: cell["workaround"] for name, cell in row["situations"].items() if cell["grade"] == "wrong"}
    assert wrong.keys() == {"infeasible", "masked"} and "-1e4" in wrong["masked"]
    assert "<broken>" in survey["untested"]["keras"]
    assert all("&#60;broken&#62;" in Path(file).read_text() for file in ("s.md", "s.html"))


def test_fast_logarithms_that_err_one_way_are_within_budget(verify):
    """CTC in float32 whose every log errs upwards by all that CUDA allows __logf."""
    Path("fast.py").write_text(
        textwrap.dedent(
            """
            import torch
            def f(log_probs, targets, input_lengths, target_lengths, blank):
                losses = []
                for x, y, t, u in zip(log_probs, targets.tolist(), input_lengths, target_lengths):
                    classes = [blank, *(c for label in y[:u] for c in (label, blank))]
                    skips = torch.tensor([s > 1 and classes[s] != classes[s - 2] for s in range(len(classes))])
                    alpha = torch.full((len(classes),), -1e30).index_fill(0, torch.tensor(0), 0)
                    for row in x[:t]:
                        past = torch.cat([torch.full((2,), -1e30), alpha])
                        terms = torch.stack([alpha, past[1:-1], past[:-2].where(skips, -1e30)])
                        top = terms.amax(0).detach()
                        alpha = top + ((terms - top).exp().sum(0).log() + 2**-21.41) + row[classes]
                    losses.append(-alpha[-2:].logsumexp(0))
                return torch.stack(losses)
            """
        )
    )
    Path("sure.toml").write_text(
        '[[case]]\nname = "sure"\nwhy = "A small loss."\nop = "ctc"\nframes = 60\nsymbols = 3\nvalues = "peaked"\nmargin = 3\noffset = -3\nscale = 0.01\nnormalize = false\n'
        '[[case]]\nname = "sure/softmax"\nwhy = "Likewise."\nop = "ctc"\nframes = 200\nsymbols = 3\nvalues = "peaked"\n'
    )
    verify(
        "--candidate torch:fast.py:f --op ctc --takes log_probs,true_derivative --catalogue sure.toml --case sure* --dtype float32 --check accuracy --device cpu"
    )


def test_half_precision_may_round_the_softmax_term_before_it_subtracts(verify, write):
    write(
        "half.py",
        HEAD
        + CALL
        + "    x = logits.astype(float); p = np.exp(x - x.max(2, keepdims=True)); p /= p.sum(2, keepdims=True)\n"
        "    p *= (np.arange(x.shape[1]) < input_lengths[:, None])[..., None] * grad_loss[:, None, None]\n"
        "    return loss, (p.astype(np.float16) - (p - grad)).astype(np.float16)",
    )
    verify("--candidate half.py:f --op ctc --case trained --dtype float16 --check accuracy")


def test_a_dump_may_have_fastemit_in_its_gradient_only(verify, shell):
    import numpy as np

    import losscheck

    logits = np.random.default_rng(0).normal(size=(1, 4, 3, 5))
    problem = {"logits": logits, "targets": [[1, 2]], "input_lengths": [4], "target_lengths": [2], "blank": 0}
    grad = losscheck.reference("rnnt", **problem, fastemit_lambda=0.5)["grad"]
    loss = losscheck.reference("rnnt", **problem)["loss"]
    losscheck.save("dump.h5", op="rnnt", **problem, fastemit_lambda=0.5, loss=loss, grad=grad)
    verify("check dump.h5", status=1)
    verify("check dump.h5 --takes fastemit_gradient_only")
    assert "does not apply to a dump" in verify("check dump.h5 --takes time_major", status=2)
