"""Runs a command with the code beside this script. A submitted job would otherwise use an installed copy."""

import sys
from pathlib import Path


def run(command: str) -> None:
    root = Path(__file__).resolve().parents[1]
    sys.path[:0] = [str(root / "platform"), str(root / "models")]
    from handspan.cli import main

    main([command, *sys.argv[1:]])
