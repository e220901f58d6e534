"""ci/gate and ci/gpu-check on a machine with several cards, all of it mocked."""

import shutil
import sys
from pathlib import Path

import pytest

VERIFY = """#!/bin/bash
[[ $1 == env ]] && echo "gpus ${GPUS:-2}" && exit
while (($# > 0)); do
  case $1 in
    --device) device=$2 ;;
    --json) mkdir -p "$(dirname "$2")" && echo "${CUDA_VISIBLE_DEVICES-unset} $device" >"$2" ;;
    --markdown) echo PASS >"$2" ;;
  esac
  shift
done
exit "${STATUS:-0}"
"""
RESULTS = Path("losscheck-results")


def script(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    Path(path).chmod(0o755)


@pytest.fixture
def run(shell, root, monkeypatch):
    shutil.copytree(root / "ci", "bundle/ci")
    script("bundle/bin/verify", VERIFY)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    return lambda command, status=0: shell(f'PATH="$PWD/tools:$PWD/bundle/ci:$PATH"; {command}', status=status)


@pytest.mark.parametrize(
    ("variables", "cards"),
    [
        ("", ["0", "1"]),
        ("CUDA_VISIBLE_DEVICES=5,2", ["5", "2"]),
        ("CUDA_VISIBLE_DEVICES='GPU-8932f937, MIG-1a2b'", ["GPU-8932f937", "MIG-1a2b"]),
        ("GPUS=0 CUDA_VISIBLE_DEVICES=", [""]),
    ],
)
def test_each_run_sees_one_card(run, variables, cards):
    run(f"{variables} gate")
    seen = {path.parent.name: path.read_text() for path in RESULTS.glob("*/results.json")}
    assert seen == {f"cuda-{index}": f"{card} cuda:0\n" for index, card in enumerate(cards)}


@pytest.mark.parametrize("arguments", ["--device cuda:1", "--out", "--out=", "--out --cpu"])
def test_a_usage_error_leaves_no_earlier_pass(run, arguments):
    run("gate")
    run(f"gate {arguments}", status=2)
    assert [path.read_text() for path in RESULTS.rglob("*.*")] == ["## losscheck did not finish\n"]


@pytest.mark.parametrize("form", ["--baseline {}", "--known=./{}", "--input other.h5 $PWD/{}", "--baseline link"])
def test_an_input_among_the_results_is_refused_and_kept(run, form):
    run("gate")
    baseline = RESULTS / "cuda-1/results.json"
    baseline.write_text("precious")
    Path("link").symlink_to(baseline)
    assert "copy it" in run(f"gate {form.format(baseline)}", status=2)
    assert baseline.read_text() == "precious"
    assert not any("PASS" in path.read_text() for path in RESULTS.rglob("summary.md"))
    run(f"cp {baseline} copy.json; gate --baseline copy.json; gate --baseline copy.json --out .")


def test_125_is_not_only_a_broken_card(run):
    run("STATUS=125 gate", status=125)
    assert "did not earn a pass" in (RESULTS / "summary.md").read_text()


def test_only_an_absent_package_skips_the_python_step(run):
    script("tools/python3", f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    assert "python: SKIPPED" in run("gpu-check logs python")
    script("bundle/python/losscheck/__init__.py", "")
    assert "PyTorch is not installed" in run("gpu-check logs python")
    script("bundle/python/torch.py", "")
    script("bundle/python/losscheck/torch.py", "raise ImportError('our own fault')")
    assert "our own fault" in run("gpu-check logs python", status=1)


@pytest.mark.parametrize(
    ("message", "verdict", "status"), [("Error: Device not supported.", "SKIPPED", 0), ("Invalid read", "FAILED", 1)]
)
def test_a_sanitizer_that_refuses_the_device_is_skipped(run, message, verdict, status):
    script("tools/compute-sanitizer", f"#!/bin/sh\necho '========= {message}'\nexit 1\n")
    assert f"sanitizer: {verdict}" in run("gpu-check logs sanitizer", status=status)
