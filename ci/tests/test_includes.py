"""The lint's rule on includes."""

import runpy

import pytest


@pytest.mark.parametrize(
    ("path", "header", "is_allowed"),
    [
        ("harness/checks/batch.cpp", "cases/problem.h", True),
        ("harness/tests/scripted.h", "harness/running/judge.h", True),
        ("python/kernels.cpp", "harness/candidates/native.h", False),
        ("harness/candidates/plugin.cpp", "harness/specimens/faults.h", False),
        ("cases/ops/ctc.cpp", "cases/files/document.h", False),
        ("reference/ctc.cpp", "kernels/device/elementary.h", False),
    ],
)
def test_an_include_must_follow_the_arrows(root, path, header, is_allowed):
    complaints = runpy.run_path(root / "ci/check_includes.py")["complaints"]
    assert (complaints(path, f'#include "{header}"\n') == []) == is_allowed
