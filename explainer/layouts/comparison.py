"""Compare all the structs and values that two sources share, on several targets."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from types import ModuleType
from typing import Any, TypeAlias

from explainer.base.report import InputError, Report
from explainer.base.tables import counted, preview
from explainer.layouts.c import CSource
from explainer.layouts.c.clang import CompileError
from explainer.layouts.constants import Partners, is_same
from explainer.layouts.differences import Differ, Fault
from explainer.layouts.host import PythonSource, is_python_struct
from explainer.layouts.layout import Layout
from explainer.layouts.pairing import plain_name
from explainer.layouts.parts import Unspecified
from explainer.layouts.rust import RustSource
from explainer.layouts.targets import find_target
from explainer.layouts.verdict import Difference, Verdict

Source: TypeAlias = CSource | RustSource | PythonSource
Names: TypeAlias = tuple[str, ...]

# bindgen's own helpers, and the names it invents for C's unnamed types, which are reached through their fields.
GENERATED = re.compile(r"__Bindgen|__Incomplete|_bindgen_ty_\d")
OPAQUE_FIELDS = ("_unused", "_address", "_private", "_data", "_marker", "_opaque")


def compare(
    c: Any,
    rust: Any,
    targets: str | Iterable[str] | None = None,
    names: Mapping[str, str] | None = None,
    *,
    only: str | Collection[str] = (),
    ignore: str | Collection[str] = (),
    strict: bool = False,
) -> Report:
    """Return the report of comparing the structs and values that two sources share, on `targets` or else on the host.

    Either side may be from `parse_c` or `parse_rust`, or be a ctypes.Structure or a NumPy dtype, or a module,
    list or dict of those. `names` maps a name on one side to its name on the other. `only` and `ignore` pick by
    name or by pattern. With `strict`, what has a partner and could not be checked is a finding, as is unread source.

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
    return comparison.report(chosen, strict)


@dataclass
class _Comparison:
    sides: tuple[Source, Source]
    names: dict[str, str]
    only: Collection[str]
    ignore: Collection[str]
    faults: dict[tuple[str, Fault], list[str]] = field(default_factory=dict)
    checked: dict[str, None] = field(default_factory=dict)
    not_checked: dict[str, None] = field(default_factory=dict)
    gaps: dict[str, list[str]] = field(default_factory=dict)
    """What has a partner and was not checked, or was not read, with the targets."""
    values: set[str] = field(default_factory=set)
    compared: set[str] = field(default_factory=set)
    """Every name of what was checked."""
    seen: set[str] = field(default_factory=set)

    def run(self, target: str) -> None:
        differ = Differ(_language(self.sides[0]), _language(self.sides[1]))
        gaps = [
            f"{each} (not read)"
            for side in self.sides
            if isinstance(side, RustSource)
            for each in side.unread(target)
        ]
        gaps += self._structs(differ, target)
        gaps += self._values(differ, target)
        for gap in dict.fromkeys([*gaps, *differ.gaps]):
            self.gaps.setdefault(gap, []).append(target)
        self.not_checked |= dict.fromkeys(differ.remarks)

    def _structs(self, differ: Differ, target: str) -> Iterator[str]:
        """Compare the structs, and yield the gaps."""
        first, second = self.sides
        groups = [side.name_groups(target) for side in self.sides]
        self.seen |= {name for side in groups for group in side for name in group}
        paired: set[Names] = set()
        for one, other, name, other_name in self._pairs(*groups):
            paired |= {one, other}
            if not self._is_wanted((*one, *other)):
                continue
            differ.checks_alignment = _has_alignment(first, name, target) and _has_alignment(
                second, other_name, target
            )
            try:
                layouts = first.layout(name, target), second.layout(other_name, target)
            except Unspecified as error:
                faults = [Fault("no-repr-c", "", str(error))]
            except CompileError:
                raise
            except InputError as error:
                yield self._unless_asked_for((*one, *other), f"{name} ({error})")
                continue
            else:
                if _is_opaque(*layouts) or _is_opaque(*layouts[::-1]):
                    yield self._unless_asked_for((*one, *other), f"{name} (opaque on one side)")
                    continue
                faults = differ.faults(*layouts)
            self.checked[name] = None
            self.compared |= {*one, *other}
            differ.remarks += ["alignment (the dtype has none of its own)"] * (not differ.checks_alignment)
            for fault in faults:
                self.faults.setdefault((name, fault), []).append(target)
        for side, across, records in zip(self.sides, self.sides[::-1], groups, strict=True):
            for group in records:
                is_reached = group in paired or differ.reached & {name.rpartition("::")[2] for name in group}
                if is_reached or GENERATED.search(group[0]) or not self._is_wanted(group):
                    continue
                if isinstance(across, RustSource) and across.type_names & set(group):
                    yield f"{group[0]} (in Rust it is generic, an enum or an alias, or its cfg leaves it out)"
                else:
                    self.not_checked[f"{group[0]} (only in {_language(side)})"] = None

    def _values(self, differ: Differ, target: str) -> Iterator[str]:
        """Compare the binding's constants with C's, and yield the gaps."""
        c, binding = self.sides if isinstance(self.sides[0], CSource) else self.sides[::-1]
        constants = [] if isinstance(binding, CSource) else list(binding.constants(target))
        if not isinstance(c, CSource) or isinstance(binding, CSource):
            self.not_checked |= (
                {"values (they are compared only between C and a binding)": None} if constants else {}
            )
            return
        if not constants:
            return
        renamed, enums = self.names | {other: name for name, other in self.names.items()}, c.enums(target)
        enums = {**differ.enums, **enums, **{renamed[name]: enums[name] for name in renamed if name in enums}}
        names = c.constant_names(target)
        partners, self.seen = (
            Partners(names, enums),
            self.seen | {*enums, *(name for each in constants for name in each[:2])},
        )
        self.seen |= set(names) & set(renamed)
        pairs = [(each, renamed.get(each.name) or partners.find(each)) for each in constants]
        pairs = [
            (each, name)
            for each, name in pairs
            if self._is_wanted((each.owner, each.name, name or each.name))
        ]
        known = c.values(
            (name for each, name in pairs if name and name not in (partners.enum_of(each) or ())), target
        )
        alone: list[str] = []
        for constant, name in pairs:
            enum = partners.enum_of(constant) or {}
            try:
                own = constant.read()
            except InputError as error:
                yield from [f"{constant} ({error})"] * bool(name)
                continue
            theirs = known.get(name or "") or ((enum[name], 32) if name and name in enum else None)
            if own and not name:
                alone.append(str(constant))
            elif own and not theirs:
                yield f"{constant} (in C, {name} is no integer constant)"
            elif own and theirs:
                self.values.add(str(constant))
                self.compared |= {constant.owner, constant.name}
                if not is_same(theirs, own):
                    spelling = f", where it is {name}," if name != constant.name else ""
                    message = f"it is {theirs[0]} in C{spelling} and {own[0]} in {_language(binding)}"
                    key = constant.owner * (not constant.is_free), Fault("value", constant.name, message)
                    self.faults.setdefault(key, []).append(target)
        matched = {name for _, name in pairs}
        for owner, constant in {each.owner: each for each, _ in pairs}.items():
            if newer := [name for name in partners.enum_of(constant) or () if name not in matched]:
                self.not_checked[f"{owner}'s {preview(newer)} (only in C, which may be newer)"] = None
        if alone:
            self.not_checked[
                f"{counted(len(alone), 'constant')}, {preview(alone)} (only in {_language(binding)})"
            ] = None

    def _unless_asked_for(self, group: Names, gap: str) -> str:
        if any(name in self.only or name.rpartition("::")[2] in self.only for name in group):
            raise InputError(f"nothing was compared of what only= (--only) asks for: {gap}")
        return gap

    def report(self, targets: list[str], strict: bool) -> Report:
        for name in self.compared:  # A newtype of constants is no struct of C's.
            self.not_checked.pop(f"{name} (only in Rust)", None)
        not_checked = [*self.gaps, *self.not_checked]
        reasons = "; ".join(not_checked[:12]) or "no struct is left to compare"
        for name in (*self.names, *self.names.values(), *self.only):
            if not any(_matches(known, name) for known in self.seen):
                raise InputError(
                    f"neither side has a struct or value {name!r}" + (f": {reasons}" if self.gaps else "")
                )
        unmet = [name for name in self.only if not any(_matches(known, name) for known in self.compared)]
        if not self.compared or unmet:
            of = "".join(f" for {name}" for name in unmet[:1])
            raise InputError(
                f"nothing was compared{of}: {reasons}. Pair structs named differently with names= (--pair)"
            )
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
        values = counted(len(self.values), "value")
        counts = f"{counted(len(self.checked), 'struct')} and {values} checked"
        counts += f", {len(self.gaps):,} could not be" if self.gaps else ""
        counts += f", {len(self.not_checked):,} on one side only" if self.not_checked else ""
        title = f"{_language(self.sides[0])} against {_language(self.sides[1])} on {on}, {counts}"
        return Verdict(
            title, tuple(findings), (*self.checked, *[values] * bool(self.values)), tuple(not_checked)
        )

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
        if not found and any(_is_nameless(side) for side in self.sides):
            # A dtype has no name, so it goes with the only struct there is, or the only one asked for.
            wanted = [
                [group for group in groups if _is_nameless(side) or self._is_wanted(group)]
                for side, groups in zip(self.sides, (first, second), strict=True)
            ]
            if len(wanted[0]) == len(wanted[1]) == 1:
                yield wanted[0][0], wanted[1][0], wanted[0][0][0], wanted[1][0][0]


def _source(value: Any) -> Source:
    if isinstance(value, CSource | RustSource):
        return value
    if is_python_struct(value) or isinstance(value, ModuleType | list | tuple | dict):
        return PythonSource(value)
    raise InputError(
        "compare takes what parse_c and parse_rust return, a ctypes.Structure or a dtype, or a module, list or dict "
        f"of those, not {type(value).__name__}"
    )


def _language(side: Source) -> str:
    return side.language if isinstance(side, PythonSource) else "C" if isinstance(side, CSource) else "Rust"


def _is_nameless(side: Source) -> bool:
    return isinstance(side, PythonSource) and side.is_single


def _has_alignment(side: Source, name: str, target: str) -> bool:
    return not isinstance(side, PythonSource) or side.has_alignment(name, target)


def _is_opaque(layout: Layout, other: Layout) -> bool:
    """Return whether a struct only stands for one whose inside its users never see."""
    names = {member.name for member in layout.fields}
    is_placeholder = layout.size == 0 or (layout.size == 1 and names <= set(OPAQUE_FIELDS))
    return is_placeholder and other.size > layout.size


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern) or fnmatchcase(name.rpartition("::")[2], pattern)
