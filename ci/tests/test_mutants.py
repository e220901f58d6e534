"""The mutation operators, their switches, and the list of survivors."""

import importlib
import tomllib
from pathlib import Path

import pytest


@pytest.fixture
def tool(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "ci")
    return lambda module: importlib.import_module(f"mutants.{module}")


@pytest.mark.parametrize(
    ("operator", "body", "expected"),
    [
        ("barrier", "__syncthreads();  // Not __syncwarp();", ["__syncthreads(); -> nothing"]),
        ("barrier", "__syncwarp();\n  __syncwarp();", [f"__syncwarp(); -> nothing ({n} of 2)" for n in (1, 2)]),
        ("bound", "for (int i = 0; i < n + 2; ++i) g<int>(i >> 1);", ["i < n + 2 -> i <= n + 2"]),
        ("bound", "x = ok && g(a, b) >= c ? d : e;", ["g(a, b) >= c -> g(a, b) > c"]),
        ("bound", "if (atomicAdd(p, 1) > 0) return;", []),
        ("bound", "constexpr bool small = [] { return a < b; }();\n  static_assert(a < b);", []),
        ("one", "x = a[u - 1] + 1.5 + 10;", ["u - 1 -> u - 0"]),
        ("index", "x = cell(t, u) + a[i][j];", ["t, u -> u, t", "i][j -> j][i"]),
        ("index", "const auto [b, t, u] = g(i, size);", []),
        ("condition", "return a && !g(b, c);", ["a -> true", "!g(b, c) -> true"]),
        ("condition", "if (a || b) g();", ["a -> false", "b -> false"]),
        ("condition", "if (a) return;\n  if (b) g();", ["a -> false", "b -> true"]),
        ("limit", "x = lesser<int>(g(a, b), c);", ["lesser<int>(g(a, b), c) -> g(a, b)"]),
        ("statement", "int x = 0;\n  if (a) y[i] += x;\n  g(x);", ["y[i] += x; -> nothing", "g(x); -> nothing"]),
    ],
)
def test_an_operator_makes_just_these_mutants(tool, operator, body, expected):
    mutants = tool("operators").find_mutants("f.cu", f"void f() {{\n  {body}\n}}\n")
    assert [mutant.name.removeprefix("f.cu: ") for mutant in mutants if mutant.operator == operator] == expected


def test_a_switch_turns_on_its_own_mutant_and_the_log_names_those_that_change_something(tool, shell, root):
    source = """int main() {
  int sum = 0;
  for (int i = 0; i < 2 + 1 && sum < 50; ++i) sum += 10;
  return sum;
}
"""
    sums = {
        "i < 2 + 1 -> i <= 2 + 1": 40,
        "sum < 50 -> sum <= 50": 30,
        "i < 2 + 1 -> i < 2 + 0": 20,
        "i < 2 + 1 -> true": 50,
        "sum < 50 -> true": 30,
        "sum += 10; -> nothing": 0,
    }
    mutants = tool("operators").find_mutants("f", source)
    assert [mutant.name for mutant in mutants] == [f"f: {name}" for name in sums]
    Path("f.cpp").write_text(tool("operators").with_switches(source, dict(enumerate(mutants))))
    shell(
        "c++", "-std=c++20", f"-DLOSSCHECK_MUTANT_COUNT={len(sums)}", "-include", root / "ci/mutants/switch.h", "f.cpp"
    )
    for number, expected in enumerate(sums.values()):
        shell(f"LOSSCHECK_MUTANT={number} ./a.out", status=expected)
    shell("LOSSCHECK_MUTANT_LOG=log ./a.out", status=30)
    assert sorted(Path("log").read_text().split()) == ["0", "2", "3", "5"]


def test_results_outlast_a_change_to_the_program_only_if_asked_and_caught(tool, tmp_path):
    result = tool("suite").Result
    results = {"killed": result(True, "a crash", 1), "alive": result(False, "", 2)}
    saved = tool("progress").Progress("old", ["killed", "alive"], [tool("suite").Part("tiny", "ctc", 1, [0])], results)
    saved.save(tmp_path / "progress.json")
    resume = tool("progress").resume
    assert resume(tmp_path / "progress.json", "old", False) == saved
    assert resume(tmp_path / "progress.json", "new", False) == tool("progress").Progress("new")
    assert list(resume(tmp_path / "progress.json", "new", True).results) == ["killed"]


def test_each_listed_survivor_is_a_mutant_of_the_kernels(tool, root):
    tables = tomllib.loads((root / "ci/mutants/survivors.toml").read_text())
    listed = {name for table in tables.values() for name in table}
    assert listed - {mutant.name for mutant in tool("program").all_mutants()} == set()
