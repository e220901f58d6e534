"""What is known of one build, kept on disk so that a run can be stopped and resumed."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .suite import Part, Result


@dataclass
class Progress:
    original: str  # The hash of the ordinary program.
    switches: list[str] = field(default_factory=list)  # The mutants that are built in, by number.
    parts: list[Part] = field(default_factory=list)
    results: dict[str, Result] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        path.parent.mkdir(exist_ok=True)
        unfinished = path.with_suffix(".part")
        unfinished.write_text(json.dumps(asdict(self)))
        unfinished.replace(path)


def resume(path: Path, original: str, keep_caught: bool) -> Progress:
    """Another program's results do not count, but for the catches if `keep_caught`."""
    if not path.exists():
        return Progress(original)
    saved = json.loads(path.read_text())
    results = {name: Result(**result) for name, result in saved["results"].items()}
    if saved["original"] == original:
        return Progress(original, saved["switches"], [Part(**part) for part in saved["parts"]], results)
    caught = {name: result for name, result in results.items() if result.caught}
    return Progress(original, results=caught if keep_caught else {})
