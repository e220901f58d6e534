"""Fixtures for the tests that drive the built program."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parent
PROGRAM = Path(os.environ.get("LOSSCHECK_TEST_PROGRAM", ROOT / "build/bin/verify"))


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Runs a command in a scratch folder, with `verify` on the PATH, and requires an exit status, or one of several."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{PROGRAM.parent}:{os.environ['PATH']}")
    monkeypatch.setenv("LOSSCHECK_PYTHON", sys.executable)

    def run(*command, status=0, **options):
        words = ["bash", "-ec", command[0]] if len(command) == 1 else [str(word) for word in command]
        result = subprocess.run(
            words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=1200, **options
        )
        assert result.returncode in (status if isinstance(status, tuple) else (status,)), result.stdout
        return result.stdout

    return run


@pytest.fixture
def verify(shell):
    """Takes the arguments as one string, and then any that hold spaces."""
    return lambda arguments, *more, **options: shell("verify", *arguments.split(), *more, **options)


@pytest.fixture
def divergences(verify):
    """Runs verify, expects it to diverge, and returns each divergence with its case."""

    def run(arguments, *more):
        verify(arguments, *more, "--json", "run.json", status=1)
        trials = json.loads(Path("run.json").read_text())["trials"]
        return [{"case": trial["case"], **found} for trial in trials for found in trial["divergences"]]

    return run


@pytest.fixture
def build_plugin(shell):
    """Compiles the example plug-in, after replacing `old` by `new` in its source."""

    def build(name, old="", new=""):
        source = (ROOT / "examples/ctc_plugin.c").read_text()
        assert old in source
        Path(f"{name}.c").write_text(source.replace(old, new))
        shell("cc", "-O2", "-shared", "-fPIC", f"-I{ROOT}/harness/include", f"{name}.c", "-o", f"{name}.so", "-lm")
        return f"./{name}.so"

    return build


@pytest.fixture
def function(shell, root):
    """Writes a function that starts from the example's right outputs, and then runs `body`."""

    def write(body):
        head = f"import ctypes, os, sys, time\nimport numpy as np\nsys.path.append('{root}/examples')\nfrom ctc_numpy import ctc\n"
        signature = "def f(*, op, logits, targets, input_lengths, target_lengths, grad_loss, blank):\n"
        first = "    out = ctc(op=op, logits=logits, targets=targets, input_lengths=input_lengths, target_lengths=target_lengths, grad_loss=grad_loss, blank=blank)\n"
        Path("mine.py").write_text(head + signature + first + textwrap.indent(body, "    ") + "\n    return out\n")
        return "--candidate mine.py:f"

    return write
