"""Collect the results of a comparison from all its targets, and make one report of them."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from explainer.base.report import Finding, Report
from explainer.base.tables import Table, counted
from explainer.layouts.differences import TargetFinding
from explainer.layouts.sources import Gap

OUT_OF_SCOPE = (
    "statics",
    "aliases that nothing uses",
    "the data that a field points to",
    "constants that are not integers",
    "the bits inside bit-field storage",
)
# These limits make the text of a report fit on a screen or two.
SHOWN_FINDINGS, SHOWN_NOTES, SHOWN_NAMES, LONGEST_LINE = 20, 10, 12, 260


@dataclass(frozen=True)
class Difference(Finding):
    """One way in which the two sides differ, and the targets on which they do. `field` may be a dotted path.

    For a value, `struct` is its enum, type or module, and `field` its name. For a function, they are its name and
    the parameter's, or "result".
    """

    struct: str
    field: str | None
    targets: tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Verdict(Report):
    """The report of a comparison. Its headline says how much was checked."""

    out_of_scope: tuple[str, ...] = OUT_OF_SCOPE
    advice: tuple[str, ...] = ()
    incomplete: tuple[str, ...] = ()
    """The structs that both sides declare, and that could not be laid out."""

    @property
    def ok(self) -> bool:
        """Whether nothing was found, and every struct that both sides declare was laid out."""
        return not self.findings and not self.incomplete

    def _verdict(self) -> str:
        if self.incomplete and not self.findings:
            return "INCOMPLETE"
        return "ok as far as checked" if self.ok and self.not_checked else super()._verdict()

    def _table(self) -> Table:
        # With `strict`, the gaps are findings. They are also the first entries of `not_checked`.
        gaps = [finding.message for finding in self.findings if finding.kind == "not-checked"]
        notes = self.not_checked[len(gaps) :]
        rows = []
        for finding in self.findings[:SHOWN_FINDINGS]:
            text = _shorten(finding.message) if finding.kind == "not-checked" else finding.message
            rows.append((finding.kind, text))
        if len(self.findings) > SHOWN_FINDINGS:
            rows.append(("", f"and {len(self.findings) - SHOWN_FINDINGS:,} more"))
        lines = [f"Checked: {', '.join(_first_few(self.checked, SHOWN_NAMES))}"]
        for number, note in enumerate(_first_few(notes, SHOWN_NOTES)):
            lines.append(f"  {_shorten(note)}" if number else f"Not checked: {_shorten(note)}")
        lines.append(f"Out of scope: {', '.join(self.out_of_scope)}")
        has_long_list = len(self.findings) > SHOWN_FINDINGS or len(self.checked) > SHOWN_NAMES
        has_long_note = any(len(note) > LONGEST_LINE for note in self.not_checked)
        if has_long_list or has_long_note or len(notes) > SHOWN_NOTES:
            lines.append("The full text is in .findings, .checked and .not_checked (--json).")
        table = super()._table()
        return replace(table, title="\n".join([table.title, *self.advice]), rows=rows, notes=lines)


def _first_few(texts: Sequence[str], limit: int) -> list[str]:
    return [*texts[:limit], f"and {len(texts) - limit:,} more"] if len(texts) > limit else list(texts)


def _shorten(note: str) -> str:
    """Remove the middle of a long note, since it starts with its subject and ends with its reason."""
    if len(note) <= LONGEST_LINE:
        return note
    half = LONGEST_LINE // 2
    return f"{note[:half].rpartition(' ')[0]} … {note[-half:].partition(' ')[2]}"


class ComparisonResults:
    """What has been found so far, on all targets. A dict whose values are None is an ordered set."""

    def __init__(self) -> None:
        self.findings: dict[tuple[str, TargetFinding], dict[str, None]] = defaultdict(dict)
        """The targets of each finding, by the finding and its struct, function or enum."""
        self.gaps: dict[Gap, dict[str, None]] = defaultdict(dict)
        """The targets of each gap."""
        self.checked: dict[str, dict[str, None]] = {"struct": {}, "function": {}, "value": {}}
        self.remarks: dict[str, None] = {}
        self.unpaired: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        """The names that only one side has, by a noun such as "struct" and by that side's language."""
        self.advice: dict[str, str] = {}
        self.compared_names: set[str] = set()
        self.declared_names: set[str] = set()

    def add_findings(self, owner: str, findings: Iterable[TargetFinding], target: str) -> None:
        for finding in findings:
            self.findings[owner, finding][target] = None

    @property
    def incomplete(self) -> dict[str, Gap]:
        """The structs that both sides declare and that could not be laid out, each with its gap."""
        return {gap.subject: gap for gap in self.gaps if gap.is_shared_struct}

    def not_checked(self) -> list[str]:
        """Return the gaps, then the names that only one side has, and then the remarks."""
        structs, others = [], []
        for (noun, language), names in self.unpaired.items():
            if noun == "struct":  # A Rust struct whose constants were compared stands for a C enum.
                remaining = [name for name in names if name not in self.compared_names]
                structs += [f"{name} (only in {language})" for name in remaining]
            elif names:
                others.append(f"{counted(len(names), noun)}, {' '.join(names)} (only in {language})")
        return [*map(str, self.gaps), *others, *structs, *self.remarks]

    def all_advice(self) -> list[str]:
        """Return the advice. If some structs could not be laid out, it starts with what to ignore."""
        incomplete = self.incomplete
        if not incomplete:
            return list(self.advice.values())
        roots = Counter(gap.causes[0] if gap.causes else gap.subject for gap in incomplete.values())
        names = _first_few([shlex.quote(name) for name, _ in roots.most_common()], SHOWN_NAMES)
        how_to_complete = (
            f"{counted(len(incomplete), 'struct')} that both sides declare could not be laid out, such as "
            f"{next(iter(incomplete))}. Fix the cause, or ignore the struct or its cause with: "
            f"--ignore {' '.join(names)} (in Python, ignore=)."
        )
        return [how_to_complete, *self.advice.values()]

    def report(self, sides: str, all_targets: list[str], strict: bool) -> Verdict:
        """Return the report. With `strict`, each gap is a finding."""
        findings = []
        for (owner, (kind, path, text)), targets in self.findings.items():
            where = "every target" if len(targets) == len(all_targets) > 2 else ", ".join(targets)
            subject = f"{owner}.{path}".strip(".")
            message = f"{subject} on {where}: {text}."
            findings.append(Difference(kind, message, owner, path or None, tuple(targets)))
        if strict:
            for gap, targets in self.gaps.items():
                findings.append(Difference("not-checked", str(gap), "", None, tuple(targets)))
        structs, functions, values = (counted(len(names), noun) for noun, names in self.checked.items())
        where = all_targets[0] if len(all_targets) == 1 else f"{len(all_targets)} targets"
        title = f"{sides} on {where}, {structs}, {functions} and {values} checked"
        if self.gaps:
            title += f", {len(self.gaps):,} could not be"
        if unpaired := sum(len(names.keys() - self.compared_names) for names in self.unpaired.values()):
            title += f", {unpaired:,} on one side only"
        checked = (*self.checked["struct"], *self.checked["function"])
        if self.checked["value"]:
            checked += (values,)
        report = Verdict(title, tuple(findings), checked, tuple(self.not_checked()))
        return replace(report, advice=tuple(self.all_advice()), incomplete=tuple(self.incomplete))
