"""The file that `explainer run --report` writes: JSON for a script, or one HTML page for a person."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from explainer.base.report import InputError
from explainer.files.output import refuse_overwriting, whole_file
from explainer.simulator.checks.lines import Lines
from explainer.simulator.host.sessions import Tally

FRAMES_AN_EXPLORER = 200
FINDING = ("kind", "message", "file", "line", "block", "thread", "array", "index", "count", "scope", "stack")
SIDE = ("kind", "file", "line", "block", "thread", "array", "index", "stack")
LINE = ("file", "function", "line", "runs", "sectors", "fewest_sectors", "bank_conflicts", "lane_utilisation")
STYLE = "<style>td, th { padding: 4px 8px; vertical-align: top } section { margin: 24px 0; overflow-x: auto }</style>"


def report_path(name: str, command: Sequence[str]) -> Path:
    """Return where a report goes. It is checked before the program runs, which may change the folder."""
    path = Path(name).absolute()
    if path.suffix.lower() not in (".json", ".html"):
        raise InputError(f"--report takes a file whose name ends in .json or .html, not {name}")
    if not path.parent.is_dir():
        raise InputError(f"{name} cannot be written: there is no folder {path.parent}")
    # An argument may name a file alone, as in --data=FILE, or as in -dFILE.
    values = [word.partition("=")[2] for word in command] + [word[2:] for word in command if word[:1] == "-"]
    refuse_overwriting([path], [*command, *values])
    return path


def write_report(path: Path, title: str, tally: Tally, lines: Mapping[Any, Lines], status: int) -> None:
    """Write the findings, and each kernel's lines."""
    text = (
        _json(tally, lines, status) if path.suffix.lower() == ".json" else _html(title, tally, lines, status)
    )
    with whole_file(path) as partial:
        partial.write_text(text, "utf-8", "replace")


def _json(tally: Tally, lines: Mapping[Any, Lines], status: int) -> str:
    report: Any = tally.report()
    findings = [
        _some(each, FINDING) | {"other": each.other and _some(each.other, SIDE)} for each in report.findings
    ]
    kernels = [
        {"name": rows[0].function, "lines": [_some(row, LINE) for row in rows]} for rows in lines.values()
    ]
    whole = {"ok": status == 0, "status": status, "launches": tally.launches, "findings": findings}
    return json.dumps(
        whole
        | {
            "checked": report.checked,
            "not_checked": report.not_checked,
            "not_simulated": list(tally.refusals),
            "kernels": kernels,
        },
        indent=1,
    )


def _some(thing: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: _plain(getattr(thing, name)) for name in names}


def _plain(value: Any) -> Any:
    """What JSON has no form for, such as NaN or an array, becomes text."""
    if isinstance(value, tuple):
        return list(map(_plain, value))
    if isinstance(value, dict | SimpleNamespace) or hasattr(value, "variables"):
        return {
            name: _plain(part) for name, part in (value if isinstance(value, dict) else vars(value)).items()
        }
    is_plain = isinstance(value, int | str | None) or (isinstance(value, float) and math.isfinite(value))
    return value if is_plain else repr(value)


def _html(title: str, tally: Tally, lines: Mapping[Any, Lines], status: int) -> str:
    from explainer.base.tables import html_text
    from explainer.pictures.explorers.kernels import explore_kernel
    from explainer.pictures.explorers.page import whole_page

    parts = [f"<h1>{html_text(title)}</h1>The exit status was {status}.", tally.report()._repr_html_()]
    for launch in tally.failed:
        explorer = explore_kernel(launch)
        shown = html_text(str(explorer.error)) if explorer.error else explorer.as_html(FRAMES_AN_EXPLORER)
        parts.append(f"<h2>{html_text(launch.title)}</h2>{shown}")
    parts += (rows._repr_html_() for rows in lines.values())
    return whole_page(title, STYLE + "".join(f"<section>{part}</section>" for part in parts))
