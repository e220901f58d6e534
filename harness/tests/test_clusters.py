"""Mounts without links or locks, candidates that start processes, and catalogues that ask too much."""

import os
import select
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

DIVERGING = "--candidate fault:empty_target_zero --case empty_reference/ctc --seed 0 --dtype float32"


@pytest.fixture
def without(shell):
    """An environment in which each of the named calls fails with its errno."""

    def build(**errors):
        bodies = [f"int {call}() {{ errno = {error}; return -1; }}" for call, error in errors.items()]
        Path("mount.c").write_text("\n".join(["#include <errno.h>", *bodies]))
        shell("cc -shared -fPIC mount.c -o mount.so")
        return {**os.environ, "LD_PRELOAD": str(Path("mount.so").resolve()), "ASAN_OPTIONS": "verify_asan_link_order=0"}

    return build


@pytest.mark.parametrize("errors", [{"link": "EPERM"}, {"link": "ENOSYS", "rename": "ENOSYS"}])
def test_reports_need_no_hard_links(verify, without, errors):
    mount = without(**errors)
    verify(DIVERGING, status=1, env=mount)
    earlier = list(Path("divergences").iterdir())
    for report in earlier:
        report.write_text("earlier")
    verify(DIVERGING, status=1, env=mount)
    later = set(Path("divergences").iterdir()) - set(earlier)
    assert len(later) == len(earlier) > 0 and all(report.read_text() == "earlier" for report in earlier)
    for report in later:
        verify(f"show {report}")


def write_problem(file):
    file.update(logits=np.zeros((1, 1, 2)), targets=[[1]], input_lengths=[1], target_lengths=[1], loss=[np.log(2)])
    file.attrs.update(op="ctc", blank=0)


@pytest.mark.parametrize("error", ["ENOLCK", "524"])
def test_hdf5_needs_no_locks(verify, without, error):
    with h5py.File("batch.h5", "w") as file:
        write_problem(file)
    verify("check batch.h5", env=without(flock=error))


@pytest.mark.parametrize("libver", ["earliest", "v110"])
def test_hdf5_is_read_while_its_writer_has_it_open(verify, libver):
    with h5py.File("batch.h5", "w", libver=(libver, "v110")) as file:
        write_problem(file)
        file.flush()
        verify("check batch.h5")


def with_children(then):
    """A candidate that forks a child and a daemon, which both hold the socket, and writes down all three ids."""
    Path("forks.py").write_text(f"""
import os, time

def loss(**problem):
    for name in ("child", "daemon", "worker"):
        if name != "worker" and os.fork():
            while not os.path.exists(name + ".pid"):
                time.sleep(0.01)
            continue
        if name == "daemon":
            os.setsid()
            if os.fork():
                os._exit(0)
        with open(name, "w") as file:
            file.write(str(os.getpid()))
        os.rename(name, name + ".pid")
        if name == "worker":
            {then}
        time.sleep(100)
        os._exit(0)
""")
    return "--candidate forks.py:loss --case tiny/ctc --seed 0 --dtype float32 --fail-fast"


def test_a_crash_is_a_crash_though_children_live_on(divergences):
    assert divergences(with_children("os.abort()") + " --timeout 20")[0]["kind"] == "crash"
    assert not [path for path in Path().glob("*.pid") if Path("/proc", path.read_text()).exists()]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_run_leaves_no_process(shell, number):
    with subprocess.Popen(["verify", *with_children("pass").split()], start_new_session=True) as run:
        while not Path("worker.pid").exists():
            assert run.poll() is None
            time.sleep(0.01)
        processes = [os.pidfd_open(int(path.read_text())) for path in Path().glob("*.pid")]
        os.killpg(run.pid, number)
    assert [bool(select.select([process], [], [], 10)[0]) for process in processes] == [True] * 3


HUNDRED = list(range(1, 101))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            f"vary = {{ batch = {HUNDRED}, frames = {HUNDRED}, classes = {HUNDRED}, symbols = {HUNDRED} }}",
            "100000000 v",
        ),
        ("scale = nan", "scale is nan"),
        ("vary = { mask_value = [-inf, nan] }", "mask_value is nan"),
        ("offset = inf", "offset is inf"),
    ],
    ids=range(4),
)
def test_a_catalogue_is_refused_before_its_cases_are_made(shell, fields, message):
    Path("mine.toml").write_text(f'[[case]]\nname = "mine"\nwhy = "A test."\nop = "ctc"\n{fields}\n')
    output = shell("ulimit -v 2000000; verify list cases --catalogue mine.toml", status=2)
    assert "mine.toml: case 'mine': " in output and message in output
