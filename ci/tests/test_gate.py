"""The gate, known failures, shards and bisecting, as a team outside this repository uses them."""

import json
import re
import shutil
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest

PADDING = "grad[b * size + i] = 0;"


@pytest.fixture
def gate(shell, root):
    """The gate as a bundle holds it."""
    shutil.copytree(root / "ci", "bundle/ci")
    Path("bundle/bin").mkdir()
    Path("bundle/bin/verify").symlink_to(shutil.which("verify"))
    return lambda arguments, status=0: shell(f"bundle/ci/gate {arguments}", status=status)


def failures():
    return [failure.get("message") for failure in ET.parse("losscheck-results/cpu/junit.xml").iter("failure")]


@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="there is a GPU")
def test_the_gate_never_passes_without_a_gpu(gate):
    gate("--case tiny", status=125)
    assert "Could not test" in Path("losscheck-results/summary.md").read_text()
    assert ET.parse("losscheck-results/cuda-0/junit.xml").find("testsuite").get("errors") == "1"
    assert "emulator" in gate("--cpu --case tiny", status=125)
    gate("--device cpu", status=2)


def test_red_then_known_then_stale(gate, verify, build_plugin):
    arguments = f"--cpu --case ragged --case tiny --candidate {build_plugin('loss', PADDING, '(void)0;')}"
    gate(arguments, status=1)
    assert "never written" in failures()[0] and "never written" in Path("losscheck-results/summary.md").read_text()

    verify("known losscheck-results/cpu/results.json -o known.toml --reason", 'Ticket 12: it\'s "open"')
    assert "6 known failures" in gate(f"{arguments} --known known.toml")
    assert not failures()

    build_plugin("loss", PADDING, "grad[b * size + i] = 1;")
    gate(f"{arguments} --known known.toml", status=1)

    build_plugin("loss")
    gate(f"{arguments} --known known.toml", status=1)
    assert "no longer happens" in failures()[0]
    gate(arguments)


def test_a_known_failure_needs_a_reason(verify):
    Path("known.toml").write_text('[[known]]\ncase = "tiny"\ncheck = "accuracy"\nkind = "wrong_value"\n')
    assert "known.toml: line 1: reason is missing" in verify("--case tiny --known known.toml", status=2)


def test_shards_add_up_to_the_whole_run(verify):
    run = "--candidate fault:empty_target_zero --case tiny --case uniform --case empty_reference/ctc --dtype float32"
    for shard in "123":
        verify(f"{run} --shard {shard}/3 --out {shard}", status=(0, 1))
    verify("merge 1 2 3 --json merged.json", status=1)
    verify(f"{run} --json whole.json", status=1)
    merged, whole = (
        sorted((t["case"], t["seed"], t["verdict"]) for t in json.loads(Path(name).read_text())["trials"])
        for name in ("merged.json", "whole.json")
    )
    assert merged == whole

    assert "shard 3 of 3 is missing" in verify("merge 1 2", status=2)
    assert "shard 2 is doubled" in verify("merge 1 2 2 3", status=2)
    verify(f"{run} --seeds 3 --shard 3/3 --out other", status=(0, 1))
    assert "different configuration" in verify("merge 1 2 other", status=2)
    results = Path("3/shard-3-of-3.json")
    finished = json.loads(results.read_text())
    for change, words in [({"build": "other"}, "is from build other"), ({"complete": False}, "did not finish")]:
        results.write_text(json.dumps({**finished, **change}))
        assert words in verify("merge 1 2 3", status=2)


def code_blocks(page):
    return re.findall(r"```sh\n(.*?)```", page.read_text(), re.S)


def test_the_plugin_tutorial(shell, root, monkeypatch):
    monkeypatch.setenv("LOSSCHECK", str(root))
    works, breaks = code_blocks(root / "docs/plugins.md")[:2]
    assert "PASS" in shell(works)
    assert "never written" in shell(breaks, status=1)


def test_the_bisect_tutorial_finds_the_commit_past_one_that_does_not_build(shell, root, monkeypatch):
    monkeypatch.setenv("LOSSCHECK", str(root))
    right = (root / "examples/ctc_plugin.c").read_text()
    wrong = right.replace(PADDING, "(void)0;")
    shell("git init -q . && git config user.name test && git config user.email test@example.com")
    for number, source in enumerate([right, right, right, "does not build", right, wrong, wrong, wrong]):
        Path("ctc_plugin.c").write_text(f"{source}\n/* {number} */\n")
        shell(f"git add ctc_plugin.c && git commit -qm 'Change {number}'" + " && git tag last-good" * (number == 0))
    output = shell("".join(code_blocks(root / "docs/bisect.md")))
    assert re.search(r"is the first bad commit.*?Change (\d)", output, re.S)[1] == "5"
    assert "git bisect skip" in output
