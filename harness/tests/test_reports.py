"""Reports: their format, replay, size limit and pages."""

import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

FIXTURE = Path(__file__).parent / "version_1/report.h5"


@pytest.fixture
def report(divergences):
    return divergences("--case empty_reference/rnnt --candidate fault:empty_target_zero --dtype float32")[0]


def test_a_report_is_a_problem_file_with_its_errors(report, shell):
    with h5py.File(report["report"]) as file:
        assert (file.attrs["max_abs_error"], file.attrs["max_rel_error"]) == (pytest.approx(1.1028386101329544), 1)
        names = ("format_version", "op", "blank", "case", "seed", "run", "candidate", "device", "dtype", "check")
        assert [file.attrs[name] for name in names] == [
            2,
            "rnnt",
            2,
            "empty_reference/rnnt",
            0,
            0,
            "fault:empty_target_zero",
            "cpu",
            "float32",
            "accuracy",
        ]
        assert file["logits"][0, 2, 0].tolist() == [0, 2, 5] and file["targets"].dtype == np.int32
        assert file["loss"][0] == 0 and file["reference/loss"][0] == pytest.approx(1.1028386101329544)
        assert (
            file["errors/loss"].attrs["count_over_budget"] == 1 and file["errors/grad"].attrs["count_over_budget"] == 0
        )
        assert file["lattice/alpha/reference"][-1, 0] == pytest.approx(-1.1028386101329544)
    assert "1.10284" in shell("h5dump", "-a", "max_abs_error", report["report"])


def test_the_command_and_the_report_both_reproduce_it(report, shell, verify):
    assert "1 diverged" in shell(report["reproduce"], status=1)
    assert "0 passed, 1 diverged" in verify("--input", report["report"], status=1)
    verify("--candidate kernels --input", report["report"])
    assert len(list(Path("divergences").iterdir())) == 3


def test_a_report_of_version_1_opens_replays_and_gives_the_same_bits(verify):
    assert "fails memory: never written" in verify("show --html page.html", FIXTURE)
    assert "fault:padding_unwritten fails memory" in verify("--input", FIXTURE, status=1)
    verify("eval -o ours.h5 --candidate kernels --dtype float32", FIXTURE)
    with h5py.File("ours.h5") as ours:
        assert [value.hex() for value in ours["loss"][()].tolist()] == ["0x1.5e491a0000000p+2", "0x1.b65b3c0000000p+2"]


def test_a_later_version_is_refused_by_name(verify):
    shutil.copy(FIXTURE, "later.h5")
    with h5py.File("later.h5", "r+") as file:
        file.attrs["format_version"] = 3
    for command in ("show", "check", "--input"):
        assert "format_version is 3" in verify(f"{command} later.h5", status=2)


def test_a_report_cannot_name_code_to_run(report, verify):
    Path("evil.py").write_text("open('ran', 'w')\ndef f(**problem): pass\n")
    with h5py.File(report["report"], "r+") as file:
        file.attrs["candidate"] = "evil.py:f"
    assert "add --candidate" in verify("--input", report["report"], status=2)
    assert not Path("ran").exists()


def test_a_check_with_several_calls_keeps_them_all(divergences, verify):
    path = divergences("--case tiny/ctc --candidate fault:padding_read --fail-fast")[0]["report"]
    with h5py.File(path) as file:
        assert [file[f"problems/{i}/logits"].shape[1] for i in range(2)] == [3, 6]
        assert file.attrs["run"] == 1 and file["logits"].shape[1] == 6
    verify("--input", path, status=1)


@pytest.mark.parametrize(("mib", "kept"), [(0.5, "only sequence"), (0.001, "no arrays")])
def test_a_large_report_is_cut_down_and_still_replays(divergences, verify, mib, kept):
    path = divergences(
        f"--case large_vocabulary/ctc --dtype float32 --candidate fault:gradient_per_mille --max-report-mib {mib}"
    )[0]["report"]
    with h5py.File(path) as file:
        assert kept in file.attrs["truncated"] and file["errors/grad"].attrs["count_over_budget"] > 0
    verify("--input", path, status=1)


def test_only_listed_variables_are_recorded(divergences, verify, monkeypatch):
    monkeypatch.setenv("SECRET_TOKEN", "hunter2")
    paths = []
    for blocking in "01":
        monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", blocking)
        paths.append(divergences("--case uniform/ctc --candidate fault:gradient_per_mille")[0]["report"])
    assert b"hunter2" not in Path(paths[0]).read_bytes()
    assert re.search(r"CUDA_LAUNCH_BLOCKING +0 +\| +1", verify("check", *paths, status=1))


def test_a_full_disk_is_an_error_and_leaves_no_partial_file(shell):
    output = shell("ulimit -f 8; verify --case tiny --candidate fault:gradient_per_mille --junit run.xml", status=2)
    assert "cannot be written" in output and not list(Path("divergences").iterdir())
    assert "UNFINISHED" in Path("run.xml").read_text()


def test_the_page_works_in_a_browser(divergences, verify, shell):
    name = "<script>alert(1)</script> & 'x'"
    Path("mine.toml").write_text(
        f'[[case]]\nname = "{name}"\nwhy = "Long."\nop = "rnnt_pruned"\nframes = 10000\nsymbols = 30\nwidth = 8\n'
    )
    found = divergences("--catalogue mine.toml --dtype float64 --candidate fault:coarse_log_add --case", name)[0]
    assert "1 diverged" in shell(found["reproduce"], status=1)
    verify("show divergences --html index.html")
    page = Path(re.search(r'href="(.*?)"', Path("index.html").read_text())[1])
    assert (
        page.stat().st_size < 5e6
        and "://" not in page.read_text()
        and "<script>alert" not in page.read_text() + Path("index.html").read_text()
    )

    hover = """<script>const c = document.querySelector("canvas"), r = c.getBoundingClientRect();
        c.dispatchEvent(new MouseEvent("mousemove", {clientX: r.left + 3, clientY: r.bottom - 3}))</script>"""
    Path("hovered.html").write_text(page.read_text() + hover)
    dom = shell("chromium --headless --no-sandbox --disable-gpu --user-data-dir=profile --dump-dom hovered.html")
    assert dom.count("<canvas") == 3 and re.search(r'id="hover">frame \d+, position 0: reference -?\d', dom)
