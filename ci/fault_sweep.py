"""Tests that the quick suite catches every seeded fault as a user would run it: no check and no case is named.

It needs `verify` on the PATH. `textbook` must pass the same command, or a divergence would prove nothing.
"""

import sys
import tempfile

from fault_table import first_divergence, seeded_faults, status_of


def main() -> None:
    faults = seeded_faults()
    missed = []
    by_promise = 0
    with tempfile.TemporaryDirectory() as folder:
        if status_of(["verify", "--candidate", "textbook", "--fail-fast"], folder) != 0:
            sys.exit("textbook does not pass the quick suite")
        for fault in faults:
            found = first_divergence(fault, [], folder)
            if not found:
                missed.append(fault.name)
                continue
            print(f"{fault.name:24}{found['check']:16}{found['case']}", flush=True)
            if found["check"] == "bad_input":
                by_promise += 1
    print(f"The quick suite catches {len(faults) - len(missed)} of {len(faults)} seeded faults.")
    print(f"{by_promise} of them fail bad_input, which runs because the specimens promise checks_input.")
    if missed or not faults:
        sys.exit(f"These get through: {', '.join(missed)}")


if __name__ == "__main__":
    main()
