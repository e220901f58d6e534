"""The PTX audit finds what it is there to find."""

import runpy
from pathlib import Path

import pytest

audit = runpy.run_path(str(Path(__file__).parents[1] / "audit_ptx.py"))


@pytest.mark.parametrize(
    "line",
    [
        "atom.global.add.f32 %f1, [%rd1], %f2;",
        "@%p1 red.add.f64 [%rd1], %fd1;",
        "ex2.approx.f32 %f1, %f2;",
        "div.full.f32 %f1, %f2, %f3;",
        "fma.rn.ftz.f32 %f1, %f2, %f3, %f4;",
        "mul.f32 %f1, %f2, %f3;",
        "{ add.f16 %h1, %h2, %h3;}",
    ],
)
def test_forbidden_instructions(line):
    assert (
        len(
            audit["forbidden_instructions"](f"\tadd.rn.f32 %f1, %f2, %f3;\n\tatom.add.u64 %rd1, [%rd2], 1;\n\t{line}\n")
        )
        == 1
    )


def test_only_double_kernels_may_spill():
    report = "ptxas info : Function properties for _Z9ctc_sweepI{}EEv\n 8 bytes stack frame, 8 bytes spill stores, 8 bytes spill loads\n"
    assert [len(audit["spills"](report.format(real))) for real in ("f", "6__halff", "d", "Lb0Edd")] == [1, 1, 0, 0]
