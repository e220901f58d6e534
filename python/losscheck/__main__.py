"""The `verify` program."""

import os
import sys

from ._testing import VERIFY


def main() -> None:
    """Becomes `verify`, with this interpreter as the default one for Python candidates."""
    os.environ.setdefault("LOSSCHECK_PYTHON", sys.executable)
    os.execv(VERIFY, ["verify", *sys.argv[1:]])


if __name__ == "__main__":
    main()
