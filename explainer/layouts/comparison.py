"""Compare all the structs that two sources share, on several targets."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, TypeAlias

from explainer.base.report import Finding, InputError, Report
from explainer.base.tables import counted
from explainer.layouts.c import CSource
from explainer.layouts.c.clang import CompileError
from explainer.layouts.differences import Differ, Fault
from explainer.layouts.host import PythonSource, is_python_struct
from explainer.layouts.layout import Layout
from explainer.layouts.pairing import plain_name
from explainer.layouts.parts import Unspecified
from explainer.layouts.rust import RustSource
from explainer.layouts.targets import find_target, host_target

Source: TypeAlias = CSource | RustSource | PythonSource
Names: TypeAlias = tuple[str, ...]

# bindgen's own helpers, and the names it invents for C's unnamed types, which are reached through their fields.
GENERATED = re.compile(r"__Bindgen|__Incomplete|_bindgen_ty_\d")
OPAQUE_FIELDS = ("_unused", "_address", "_private", "_data", "_marker", "_opaque")


@dataclass(frozen=True)
class Difference(Finding):
    """One way in which the two sides differ, and the targets on which they do. `field` may be a dotted path."""

    struct: str
    field: str | None
    targets: tuple[str, ...]


def compare(
    c: Any,
    rust: Any,
    targets: str | Iterable[str] | None = None,
    names: Mapping[str, str] | None = None,
    *,
    only: str | Collection[str] = (),
    ignore: str | Collection[str] = (),
) -> Report:
    """Return the report of comparing the structs that two sources share, on `targets` or else on the host.

    Either side may be from `parse_c` or `parse_rust`, or be a ctypes.Structure or a NumPy dtype. `names` maps a
    struct's name on one side to its name on the other. `only` and `ignore` pick structs by name or by pattern.

    >>> import numpy as np
    >>> from explainer.layouts import parse_rust
    >>> rust = parse_rust("#[repr(C)] struct Pair { a: u8, b: u32 }")
    >>> [finding.kind for finding in compare(rust, np.dtype([("a", "u1"), ("b", "u4")])).findings]
    ['field-offset', 'size']
    """
    listed = [None] if targets is None else [targets] if isinstance(targets, str) else list(targets)
    if not listed:
        raise InputError("targets is empty, so nothing would be compared")
    chosen = list(dict.fromkeys(find_target(target).name for target in listed))
    only, ignore = ([given] if isinstance(given, str) else list(given) for given in (only, ignore))
    comparison = _Comparison((_source(c), _source(rust)), dict(names or {}), only, ignore)
    for target in chosen:
        comparison.run(target)
    return comparison.report(chosen)


@dataclass
class _Comparison:
    sides: tuple[Source, Source]
    names: dict[str, str]
    only: Collection[str]
    ignore: Collection[str]
    faults: dict[tuple[str, Fault], list[str]] = field(default_factory=dict)
    checked: dict[str, None] = field(default_factory=dict)
    not_checked: dict[str, None] = field(default_factory=dict)
    unresolved: set[str] = field(default_factory=set)
    seen: set[str] = field(default_factory=set)

    def run(self, target: str) -> None:
        first, second = self.sides
        groups = [side.name_groups(target) for side in self.sides]
        self.seen |= {name for side in groups for group in side for name in group}
        has_alignment = all(_has_alignment(side, target) for side in self.sides)
        differ = Differ(_language(first), _language(second), has_alignment)
        paired: set[Names] = set()
        for one, other, name, other_name in self._pairs(*groups):
            paired |= {one, other}
            if not self._is_wanted((*one, *other)):
                continue
            try:
                layouts = first.layout(name, target), second.layout(other_name, target)
            except Unspecified as error:
                faults = [Fault("no-repr-c", "", str(error))]
            except CompileError:
                raise
            except InputError as error:
                self.not_checked[f"{name} ({error})"] = None
                self.unresolved.add(name)
                continue
            else:
                if _is_opaque(*layouts) or _is_opaque(*layouts[::-1]):
                    self.not_checked[f"{name} (opaque on one side)"] = None
                    continue
                faults = differ.faults(*layouts)
            self.checked[name] = None
            for fault in faults:
                self.faults.setdefault((name, fault), []).append(target)
        for side, records in zip(self.sides, groups, strict=True):
            for group in records:
                is_reached = group in paired or differ.reached & {name.rpartition("::")[2] for name in group}
                if not is_reached and not GENERATED.search(group[0]) and self._is_wanted(group):
                    self.not_checked[f"{group[0]} (only in {_language(side)})"] = None
        self.not_checked |= dict.fromkeys(
            differ.remarks + ["alignment (the dtype has none of its own)"] * (not has_alignment)
        )

    def report(self, targets: list[str]) -> Report:
        for name in (*self.names, *self.names.values(), *self.only):
            if not any(_matches(known, name) for known in self.seen):
                raise InputError(f"neither side has a struct {name!r}")
        if not self.checked:
            reasons = "; ".join(list(self.not_checked)[:12]) or "no struct is left to compare"
            raise InputError(
                f"nothing was compared: {reasons}. Pair structs named differently with names= (--pair)"
            )
        findings = []
        for (struct, fault), where in self.faults.items():
            on = "every target" if len(where) == len(targets) > 2 else ", ".join(where)
            message = f"{f'{struct}.{fault.path}'.strip('.')} on {on}: {fault.message}."
            findings.append(Difference(fault.kind, message, struct, fault.path or None, tuple(where)))
        on = targets[0] if len(targets) == 1 else f"{len(targets)} targets"
        title = f"{_language(self.sides[0])} against {_language(self.sides[1])} on {on}"
        if self.unresolved:
            title += f", without {counted(len(self.unresolved), 'struct')} that could not be worked out"
        return Report(title, tuple(findings), tuple(self.checked), tuple(self.not_checked))

    def _is_wanted(self, group: Names) -> bool:
        def any_match(patterns: Collection[str]) -> bool:
            return any(_matches(name, pattern) for name in group for pattern in patterns)

        return (not self.only or any_match(self.only)) and not any_match(self.ignore)

    def _pairs(self, first: list[Names], second: list[Names]) -> Iterator[tuple[Names, Names, str, str]]:
        """Yield each pair of structs, with the name that each is known by in the pair."""
        renamed = self.names | {other: name for name, other in self.names.items()}
        spellings: tuple[Callable[[str], str], ...] = (
            str,
            lambda name: name.rpartition("::")[2],
            plain_name,
            lambda name: plain_name(name).removeprefix("vk"),
        )
        tables = [
            {spell(name): (group, name) for group in reversed(first) for name in group} for spell in spellings
        ]
        found = False
        for group in second:
            asked = [(tables[0].get(renamed[name]), name) for name in group if name in renamed]
            asked += [
                (table.get(spell(name)), name)
                for table, spell in zip(tables, spellings, strict=True)
                for name in group
            ]
            if match := next(((partner, name) for partner, name in asked if partner), None):
                found = True
                yield match[0][0], group, match[0][1], match[1]
        if not found and any(isinstance(side, PythonSource) for side in self.sides):
            # A dtype has no name, so it goes with the only struct there is, or the only one asked for.
            wanted = [
                [group for group in groups if isinstance(side, PythonSource) or self._is_wanted(group)]
                for side, groups in zip(self.sides, (first, second), strict=True)
            ]
            if len(wanted[0]) == len(wanted[1]) == 1:
                yield wanted[0][0], wanted[1][0], wanted[0][0][0], wanted[1][0][0]


def _source(value: Any) -> Source:
    if isinstance(value, CSource | RustSource):
        return value
    if is_python_struct(value):
        return PythonSource(value)
    raise InputError(
        f"compare takes what parse_c and parse_rust return, a ctypes.Structure or a dtype, not {type(value).__name__}"
    )


def _language(side: Source) -> str:
    return side.language if isinstance(side, PythonSource) else "C" if isinstance(side, CSource) else "Rust"


def _has_alignment(side: Source, target: str) -> bool:
    if isinstance(side, PythonSource) and side.language == "NumPy":
        return bool(side.value.isalignedstruct) and target == host_target()
    return True


def _is_opaque(layout: Layout, other: Layout) -> bool:
    """Return whether a struct only stands for one whose inside its users never see."""
    names = {member.name for member in layout.fields}
    is_placeholder = layout.size == 0 or (layout.size == 1 and names <= set(OPAQUE_FIELDS))
    return is_placeholder and other.size > layout.size


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern) or fnmatchcase(name.rpartition("::")[2], pattern)
