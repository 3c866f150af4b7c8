"""What a comparison finds, target by target, and the report that it makes of that."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from shlex import join

from explainer.base.report import Finding, Report
from explainer.base.tables import Table, counted
from explainer.layouts.differences import Fault
from explainer.layouts.sources import Gap

OUT_OF_SCOPE = (
    "statics", "aliases that nothing uses", "the data that a field points to",
    "constants that are not integers", "the bits inside bit-field storage",
)  # fmt: skip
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
    """A Report whose headline says how much it covers, and whose text fits a screen or two."""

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
        shown = {each.message for each in self.findings}
        notes = [each for each in self.not_checked if each not in shown]
        findings = [
            _clipped(each.message) if each.kind == "not-checked" else each.message for each in self.findings
        ]
        rows = [
            (each.kind, text) for each, text in zip(self.findings[:SHOWN_FINDINGS], findings, strict=False)
        ]
        rows += [("", more) for more in _more(findings, SHOWN_FINDINGS)]
        lines = [f"Checked: {', '.join([*self.checked[:SHOWN_NAMES], *_more(self.checked, SHOWN_NAMES)])}"]
        listed = [*map(_clipped, notes[:SHOWN_NOTES]), *_more(notes, SHOWN_NOTES)]
        lines += [f"Not checked: {each}" for each in listed[:1]] + [f"  {each}" for each in listed[1:]]
        lines.append(f"Out of scope: {', '.join(self.out_of_scope)}")
        if any(" more" in line or "…" in line for line in (*lines, *(text for _, text in rows))):
            lines.append("All of it is in .findings, .checked and .not_checked (--json).")
        table = super()._table()
        return replace(table, title="\n".join([table.title, *self.advice]), rows=rows, notes=lines)


def _more(items: Sequence[object], shown: int) -> list[str]:
    return [f"and {len(items) - shown:,} more"] if len(items) > shown else []


def _clipped(text: str) -> str:
    """A note starts with its name and ends with its reason, so the middle goes."""
    half = LONGEST_LINE // 2
    return (
        text
        if len(text) <= LONGEST_LINE
        else f"{text[:half].rpartition(' ')[0]} … {text[-half:].partition(' ')[2]}"
    )


@dataclass
class Ledger:
    """What has been found so far. `faults` and `gaps` have the targets on which each was."""

    faults: dict[tuple[str, Fault], list[str]] = field(default_factory=dict)
    gaps: dict[str, list[str]] = field(default_factory=dict)
    """What has a partner and was not checked, or was not read."""
    incomplete: dict[str, Gap] = field(default_factory=dict)
    """The gaps that are whole structs, by the struct."""
    checked: dict[str, dict[str, None]] = field(
        default_factory=lambda: {"struct": {}, "function": {}, "value": {}}
    )
    remarks: dict[str, None] = field(default_factory=dict)
    alone: dict[tuple[str, str], dict[str, None]] = field(default_factory=dict)
    """The names that only one side has, by what they are and by that side."""
    advice: dict[str, str] = field(default_factory=dict)
    compared: set[str] = field(default_factory=set)
    """Every name of what was checked."""
    seen: set[str] = field(default_factory=set)

    def add(self, owner: str, faults: Iterable[Fault], target: str) -> None:
        for fault in faults:
            where = self.faults.setdefault((owner, fault), [])
            where += [] if target in where else [target]

    def leave(self, noun: str, side: str, names: Iterable[str]) -> None:
        self.alone.setdefault((noun, side), {}).update(dict.fromkeys(names))

    def not_checked(self) -> list[str]:
        """Return the gaps, and then the rest."""
        structs, others = [], []
        for (noun, side), names in self.alone.items():
            if noun == "struct":  # A newtype of constants is no struct of C's.
                structs += [f"{name} (only in {side})" for name in names if name not in self.compared]
            elif names:
                others.append(f"{counted(len(names), noun)}, {' '.join(names)} (only in {side})")
        return [*self.gaps, *others, *structs, *self.remarks]

    def report(self, sides: str, targets: list[str], strict: bool) -> Verdict:
        """Return the report, in which with `strict` a gap is a finding."""
        findings = []
        for (struct, fault), where in self.faults.items():
            on = "every target" if len(where) == len(targets) > 2 else ", ".join(where)
            message = f"{f'{struct}.{fault.path}'.strip('.')} on {on}: {fault.message}."
            findings.append(Difference(fault.kind, message, struct, fault.path or None, tuple(where)))
        if strict:
            findings += [
                Difference("not-checked", gap, "", None, tuple(where)) for gap, where in self.gaps.items()
            ]
        on = targets[0] if len(targets) == 1 else f"{len(targets)} targets"
        structs, functions, values = (counted(len(names), noun) for noun, names in self.checked.items())
        alone = sum(name not in self.compared for names in self.alone.values() for name in names)
        counts = f"{structs}, {functions} and {values} checked"
        counts += f", {len(self.gaps):,} could not be" if self.gaps else ""
        counts += f", {alone:,} on one side only" if alone else ""
        checked = (
            *self.checked["struct"],
            *self.checked["function"],
            *([values] if self.checked["value"] else []),
        )
        return Verdict(
            f"{sides} on {on}, {counts}",
            tuple(findings),
            checked,
            tuple(self.not_checked()),
            advice=(*self.how_to_complete(), *self.advice.values()),
            incomplete=tuple(self.incomplete),
        )

    def how_to_complete(self) -> list[str]:
        """Return advice that names what to ignore, if some structs could not be laid out."""
        if not self.incomplete:
            return []
        roots = Counter(gap.causes[0] if gap.causes else struct for struct, gap in self.incomplete.items())
        names = [name for name, _ in roots.most_common()]
        option = " ".join([join(["--ignore", *names[:SHOWN_NAMES]]), *_more(names, SHOWN_NAMES)])
        return [
            f"{counted(len(self.incomplete), 'struct')} that both sides declare could not be laid out, such as "
            f"{next(iter(self.incomplete))}. Fix the cause, or ignore the struct or its cause with: {option} "
            "(in Python, ignore=)."
        ]
