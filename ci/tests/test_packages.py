"""Each route of docs/install.md, from outside the checkout and with the build folder gone."""

import shutil
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.packages
HAS_NVCC = shutil.which("nvcc") is not None

USES_REFERENCE = """
#include <cmath>
#include <reference/reference.h>
int main() {
  using namespace losscheck;
  const auto one = [](double value) { return Tensor::of(Dtype::int32, {1}, {value}); };
  const Problem problem{Op::ctc, {}, {{"logits", Tensor(Dtype::float32, {1, 2, 3})}, {"targets", one(1).reshaped({1, 1})},
                                      {"input_lengths", one(2)}, {"target_lengths", one(1)}}};
  return std::abs(reference::evaluate(problem).outputs.at("loss").get(0) - std::log(3.0)) > 1e-15;
}
"""


@pytest.fixture(autouse=True)
def source(shell, root, monkeypatch):
    """A clone of the last commit, as `source`."""
    monkeypatch.setenv("CUDAARCHS", "75")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    shell("git", "clone", "-q", root, "source")


def use_from_cmake(shell, root, component, find, *options):
    folder = Path(f"uses-{component}")
    folder.mkdir()
    if component == "kernels":
        language, main = "C", root / "examples/forward_backward.c"
    else:
        language, main = "CXX", "main.cpp"
        (folder / main).write_text(USES_REFERENCE)
    (folder / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.25)\nproject(user {language})\n{find}\n"
        f"add_executable(user {main})\ntarget_link_libraries(user PRIVATE losscheck::{component})\n"
    )
    unneeded = ["HDF5", "Boost", *(["Eigen3", "TBB"] if component == "kernels" else [])]
    shell(
        "cmake",
        "-G",
        "Ninja",
        "-S",
        folder,
        "-B",
        folder / "build",
        *options,
        *(f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in unneeded),
    )
    shell("cmake", "--build", folder / "build")
    if component == "kernels":
        assert "workspace: " in shell(f"{folder}/build/user", status=(0, 1))  # The rest of it needs a GPU.
    else:
        shell(f"{folder}/build/user")


def test_install_and_cpack(shell, root):
    shell("cmake -S source -B build -G Ninja && cmake --build build && cmake --install build --prefix prefix")
    shell("cpack --config build/CPackConfig.cmake -B $PWD/packages && rm -rf build source")
    assert "libhdf5" in shell("dpkg-deb --field packages/*.deb Depends")
    shell("dpkg-deb -x packages/*.deb deb && mkdir tar && tar -xf packages/*.tar.gz -C tar --strip-components 1")
    for prefix in ("prefix", "deb/usr", "tar"):
        assert "1.1028" in shell(f"{prefix}/bin/verify --case empty_reference")
        assert "PASS" in shell(f"{prefix}/share/losscheck/ci/gate --cpu --candidate textbook --case tiny")
    for component in ["reference", *["kernels"] * HAS_NVCC]:
        find = f"find_package(losscheck REQUIRED COMPONENTS {component})"
        use_from_cmake(shell, root, component, find, f"-DCMAKE_PREFIX_PATH={Path.cwd()}/prefix")


@pytest.mark.parametrize("component", ["reference", *["kernels"] * HAS_NVCC])
def test_fetch_content(shell, root, component):
    wants_reference = "set(LOSSCHECK_REFERENCE ON)\nset(LOSSCHECK_CUDA OFF)\n" if component == "reference" else ""
    declare = f"FetchContent_Declare(losscheck GIT_REPOSITORY file://{Path.cwd()}/source GIT_TAG HEAD)"
    use_from_cmake(
        shell,
        root,
        component,
        f"include(FetchContent)\n{declare}\n{wants_reference}FetchContent_MakeAvailable(losscheck)",
    )


@pytest.mark.parametrize(
    ("install", "has_cuda"),
    [
        ("pip install ./source", HAS_NVCC),
        ("pip wheel --no-deps ./source && pip install losscheck-*.whl", False),
        ("pip install git+file://$PWD/source", False),
    ],
)
def test_pip(shell, monkeypatch, install, has_cuda):
    monkeypatch.setenv("SKBUILD_CMAKE_DEFINE", f"LOSSCHECK_CUDA={has_cuda}")
    shell(sys.executable, "-m", "venv", "venv")
    shell(f". venv/bin/activate && {install} && rm -rf source")
    assert "1.1028" in shell("venv/bin/verify --case empty_reference")
    assert shell("venv/bin/python", "-c", "import losscheck; print(losscheck.has_cuda)").strip() == str(has_cuda)
