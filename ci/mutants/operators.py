"""Finds the mutants of a source file, and writes them all into one copy of it, each behind a switch.

It reads the text as clang-format lays it out, in which a binary operator has a space on each side and a template's
bracket does not.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Change:
    start: int
    end: int
    replacement: str  # An expression; or empty, to drop a statement.


@dataclass(frozen=True)
class Mutant:
    name: str  # It has no line number, so that it outlasts edits elsewhere in the file.
    file: str
    line: int
    operator: str
    changes: tuple[Change, ...]


Operator = Callable[[str], Iterator[tuple[Change, ...]]]

OPENERS = "([{"
CLOSERS = ")]}"
# Outside brackets, these end an operand of && or ||.
CLAUSE_END = re.compile(r"&&|\|\||[;,?]|\s:\s|\s[-+*/|&^]?=\s|\breturn\b|\belse\b")
# A changed expression is evaluated beside the original, so it may have no effect of its own.
EFFECT = re.compile(r"atomic|shuffle|_sync|\.add\(|\+\+|--")
BARRIER = re.compile(r"__sync(threads|warp)\(\);")
INDEX = r"(?:[btursvijk]|column|slot|first|member|group|lane|position|vector)"
NEIGHBOURING_COMPARISON = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}


def code_only(source: str) -> str:
    """Blanks out comments, strings, directives and what the compiler evaluates. Every character keeps its place."""
    code = source
    for text in re.finditer(r'//.*|/\*.*?\*/|"[^"\n]*"|^#.*', source, re.MULTILINE):
        code = blanked(code, *text.span())
    for keyword in re.finditer(r"\b(?:static_assert|alignas|if constexpr )(?=\()", code):
        code = blanked(code, keyword.end(), past_bracket(code, keyword.end()))
    for constant in re.finditer(r"\bconstexpr [^;(){}]*=", code):
        code = blanked(code, constant.end(), statement_end(code, constant.end()))
    return code


def blanked(code: str, start: int, end: int) -> str:
    return code[:start] + re.sub(r"[^\n]", " ", code[start:end]) + code[end:]


def statement_end(code: str, position: int) -> int:
    while code[position] != ";":
        position = past_bracket(code, position) if code[position] in OPENERS else position + 1
    return position


def clause_around(code: str, position: int) -> tuple[int, int]:
    """The widest span around `position` that crosses no enclosing bracket and no CLAUSE_END."""
    start = enclosing_bracket(code, position) + 1
    end = start
    while code[end] not in CLOSERS:
        delimiter = CLAUSE_END.match(code, end)
        if delimiter and end >= position:
            break
        if delimiter:
            start = end = delimiter.end()
        elif code[end] in OPENERS:
            end = past_bracket(code, end)
            if code[end - 1] == "}" and code[end] == "\n" and end <= position:
                start = end
        else:
            end += 1
    text = code[start:end]
    return start + len(text) - len(text.lstrip()), start + len(text.rstrip())


def enclosing_bracket(code: str, position: int) -> int:
    depth = 0
    for index in reversed(range(position)):
        depth += (code[index] in CLOSERS) - (code[index] in OPENERS)
        if depth < 0:
            return index
    raise ValueError(f"no bracket encloses {code[position : position + 20]!r}")


def past_bracket(code: str, opener: int) -> int:
    depth = 0
    for index in range(opener, len(code)):
        depth += (code[index] in OPENERS) - (code[index] in CLOSERS)
        if depth == 0:
            return index + 1
    raise ValueError(f"no bracket closes {code[opener : opener + 20]!r}")


def drop_barrier(code: str) -> Iterator[tuple[Change, ...]]:
    for barrier in BARRIER.finditer(code):
        yield (Change(*barrier.span(), ""),)


def drop_statement(code: str) -> Iterator[tuple[Change, ...]]:
    """An assignment or a call that fits one line. A declaration does not match, since a space follows its type."""
    target = r"\*?[a-z][\w.>-]*(?:\[.*\]|\(.*\))?[\w.]*"
    statement = rf"[;{{}}]\s*\n +(?:(?:if|for) \(.*?\) )?(?=({target} [-+*|]?= .*;|[a-z][\w.]*(?:<\w+>)?\(.*\);) *$)"
    for found in re.finditer(statement, code, re.MULTILINE):
        if not BARRIER.match(found[1]):
            yield (Change(*found.span(1), ""),)


def shift_bound(code: str) -> Iterator[tuple[Change, ...]]:
    for comparison in re.finditer(r"(?<=\s)[<>]=?(?=\s)", code):
        start, end = clause_around(code, comparison.start())
        shifted = (
            code[start : comparison.start()] + NEIGHBOURING_COMPARISON[comparison[0]] + code[comparison.end() : end]
        )
        yield (Change(start, end, shifted),)


def drop_one(code: str) -> Iterator[tuple[Change, ...]]:
    for one in re.finditer(r"(?<= [-+] )1(?![\w.])", code):
        yield (Change(*one.span(), "0"),)


def swap_indices(code: str) -> Iterator[tuple[Change, ...]]:
    """Two neighbouring arguments, or subscripts, that are both named as indices are."""
    for pair in re.finditer(rf"(?:\(|, )(?=({INDEX}), ({INDEX})[,)])|\[(?=({INDEX})\]\[({INDEX})\])", code):
        one, other = (1, 2) if pair[1] else (3, 4)
        is_binding = pair[1] and code[enclosing_bracket(code, pair.start(one))] != "("
        if not is_binding:
            yield Change(*pair.span(one), pair[other]), Change(*pair.span(other), pair[one])


def drop_condition(code: str) -> Iterator[tuple[Change, ...]]:
    """One operand of && or ||, or the lone condition of an `if`, ceases to count."""
    neutral = {}
    for operator in re.finditer(r"(?<=\s)(&&|\|\|)(?=\s)", code):
        for side in (operator.start() - 1, operator.end() + 1):
            neutral[clause_around(code, side)] = "true" if operator[0] == "&&" else "false"
    for branch in re.finditer(r"\bif \(", code):
        end = past_bracket(code, branch.end() - 1) - 1
        if clause_around(code, branch.end()) == (branch.end(), end):
            is_guard = re.match(r"\)\s+(return|continue|break)\b", code[end:])
            neutral[branch.end(), end] = "false" if is_guard else "true"
    for (start, end), value in sorted(neutral.items()):
        yield (Change(start, end, value),)


def drop_limit(code: str) -> Iterator[tuple[Change, ...]]:
    """A minimum or a maximum becomes its first argument."""
    for call in re.finditer(r"(?<!Integer )\b(?:lesser|greater|min_of|max_of)(?:<\w+>)?\(", code):
        start, end = clause_around(code, call.end())
        yield (Change(call.start(), past_bracket(code, call.end() - 1), code[start:end]),)


OPERATORS: dict[str, Operator] = {
    "barrier": drop_barrier,
    "bound": shift_bound,
    "one": drop_one,
    "index": swap_indices,
    "condition": drop_condition,
    "limit": drop_limit,
    "statement": drop_statement,
}


def on_one_line(text: str) -> str:
    return " ".join(text.split())


def describe(source: str, code: str, changes: tuple[Change, ...]) -> str:
    start = changes[0].start
    end = changes[-1].end
    if code[start:end] == "1":
        start, end = clause_around(code, start)
    mutated = source[:end]
    for change in reversed(changes):
        mutated = mutated[: change.start] + change.replacement + mutated[change.end :]
    return f"{on_one_line(source[start:end])} -> {on_one_line(mutated[start:]) or 'nothing'}"


def find_mutants(file: str, source: str) -> list[Mutant]:
    code = code_only(source)
    mutants = []
    for operator, find in OPERATORS.items():
        for changes in find(code):
            if any(change.replacement and EFFECT.search(code, change.start, change.end) for change in changes):
                continue
            line = code.count("\n", 0, changes[0].start) + 1
            mutants.append(Mutant(f"{file}: {describe(source, code, changes)}", file, line, operator, changes))
    return with_distinct_names(mutants)


def with_distinct_names(mutants: list[Mutant]) -> list[Mutant]:
    """The total is part of a name, so that a new namesake cannot take over another's entry in a list."""
    totals = Counter(mutant.name for mutant in mutants)
    seen: Counter[str] = Counter()
    distinct = []
    for mutant in mutants:
        seen[mutant.name] += 1
        suffix = f" ({seen[mutant.name]} of {totals[mutant.name]})" if totals[mutant.name] > 1 else ""
        distinct.append(replace(mutant, name=mutant.name + suffix))
    return distinct


def with_switches(source: str, numbered: dict[int, Mutant]) -> str:
    """The source with each change behind a call into switch.h. Lines keep their numbers, which tell barriers apart."""
    changes = [(number, change) for number, mutant in numbered.items() for change in mutant.changes]
    changes.sort(key=lambda entry: (entry[1].start, -entry[1].end))
    before = [""] * (len(source) + 1)
    after = [""] * (len(source) + 1)
    for number, change in changes:
        if change.replacement:
            before[change.start] += f"mutants::choose({number}, "
            after[change.end] = f", {on_one_line(change.replacement)})" + after[change.end]
        else:
            before[change.start] += f"if (mutants::is_on({number})) {{}} else "
    return "".join(after[index] + before[index] + source[index : index + 1] for index in range(len(source) + 1))
