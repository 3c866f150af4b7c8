"""Write findings, and the report of a whole program, as JSON."""

import json
import math
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from explainer.simulator.checks.lines import Lines
from explainer.simulator.findings import SourceFinding
from explainer.simulator.host.report import Summary
from explainer.simulator.labels import Label

LABEL_KEYS = ("kind", "file", "line", "block", "thread", "array", "index")
LOCATION_KEYS = ("file", "function", "line")
FRAME_KEYS = (*LOCATION_KEYS, "variables")
LINE_KEYS = (*LOCATION_KEYS, "runs", "sectors", "fewest_sectors", "bank_conflicts", "lane_utilisation")


def as_json(summary: Summary, kernels: Iterable[Lines], status: int) -> str:
    """Return the report of a program, given the cost of each kernel by line and the exit status."""
    report = {
        "ok": status == 0,
        "status": status,
        "launches": summary.launches,
        "findings": [_finding(finding) for finding in summary.findings],
        "advice": [_attributes(advice, ("kind", "message", "file", "line")) for advice in summary.advice],
        "checked": summary.report().checked,
        "not_checked": summary.not_checked,
        "not_simulated": summary.not_simulated,
        "kernels": [
            {"name": lines[0].function, "lines": [_attributes(line, LINE_KEYS) for line in lines]}
            for lines in kernels
        ],
    }
    return json.dumps(report, indent=1)


def _finding(finding: SourceFinding) -> dict[str, Any]:
    own = _attributes(finding, ("kind", "message", "summary", "notes", "count", "scope"))
    own["fix"] = finding.fix and _attributes(finding.fix, ("description", "diff"))
    return _label(finding.labels[0]) | own | {"other": finding.other and _label(finding.other)}


def _label(label: Label) -> dict[str, Any]:
    stack = [_attributes(frame, FRAME_KEYS) for frame in label.stack]
    return _attributes(label, LABEL_KEYS) | {"stack": stack}


def _attributes(source: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: _plain(getattr(source, name)) for name in names}


def _plain(value: Any) -> Any:
    """Return a value in JSON's types. One that JSON cannot hold, such as NaN or an array, becomes text."""
    if isinstance(value, SimpleNamespace):
        value = vars(value)
    if isinstance(value, dict):
        return {name: _plain(member) for name, member in value.items()}
    if isinstance(value, tuple):
        return [_plain(member) for member in value]
    is_finite_float = isinstance(value, float) and math.isfinite(value)
    return value if is_finite_float or isinstance(value, int | str | None) else repr(value)
