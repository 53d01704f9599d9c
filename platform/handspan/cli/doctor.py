"""handspan doctor"""

from dataclasses import asdict
from typing import Annotated

import typer

from handcore.errors import RunError
from handspan.cli.output import Json, print_json, print_table, quiet_stdout


def doctor(
    gpu: Annotated[bool, typer.Option("--gpu", help="Require a GPU, and have a cluster start one to check.")] = False,
    as_json: Json = False,
) -> None:
    """Check storage, MLflow, GPUs and versions from every node, and say how to mend each failure."""
    from handspan.cli.diagnostics import examine
    from handspan.env.settings import Settings

    with quiet_stdout():
        findings = examine(Settings.from_environment(), gpu)
    failed = sum(not finding.ok for finding in findings)
    if as_json:
        print_json({"ok": not failed, "checks": [asdict(finding) for finding in findings]})
    else:
        rows = [[one.node, one.check, "ok" if one.ok else "FAILED", one.detail] for one in findings]
        print_table(["node", "check", "", ""], rows)
    if failed:
        raise RunError(f"{failed} of {len(findings)} checks failed")
