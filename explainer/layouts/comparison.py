"""Pair the structs, functions and constants of two sources, and compare each pair on each target.

This file decides what is compared with what. It knows a source only through `LayoutSource`.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import product
from typing import Any

from explainer.base.report import InputError, Report
from explainer.base.tables import counted
from explainer.layouts import sources
from explainer.layouts.affixes import NamePair, pair_names
from explainer.layouts.calls import CallComparer
from explainer.layouts.constants import ConstantMatcher, is_same_value
from explainer.layouts.differences import TargetFinding
from explainer.layouts.pairing import is_placeholder, last_segment, plain_name
from explainer.layouts.parts import Struct
from explainer.layouts.python import as_source
from explainer.layouts.sources import BindingConstant, Function, Gap, LayoutSource, NameGroup, causes_of
from explainer.layouts.targets import find_target
from explainer.layouts.verdict import ComparisonResults

# bindgen's own helpers, and the names it invents for C's unnamed types, which are reached through their fields.
GENERATED_NAME = re.compile(r"__Bindgen|__Incomplete|_bindgen_ty_\d|__va_list_tag")
MIN_UNPAIRED_FOR_ADVICE = 5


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
    """Return a report on the structs, functions and values that two sources share, on `targets` or the host.

    Either side may be from `parse_c` or `parse_rust`, or be a ctypes.Structure or a NumPy dtype, or a module,
    list or dict of those. `names` maps a name on one side to its name on the other. `only` and `ignore` select by
    name or by pattern. With `strict`, anything that could not be read or checked is a finding too.
    A struct that both sides declare and that cannot be laid out makes the report incomplete, and so not ok, unless
    `ignore` has that struct or the macro or type that is the cause.

    >>> import numpy as np
    >>> from explainer.layouts import parse_rust
    >>> rust = parse_rust("#[repr(C)] struct Pair { a: u8, b: u32 }")
    >>> [finding.kind for finding in compare(rust, np.dtype([("a", "u1"), ("b", "u4")])).findings]
    ['field-offset', 'size']
    """
    listed = [None] if targets is None else _as_list(targets)
    if not listed:
        raise InputError("targets is empty, so nothing would be compared")
    triples = list(dict.fromkeys(find_target(target).name for target in listed))
    first, second = as_source(c), as_source(rust)
    options = _NameOptions(dict(names or {}), _as_list(only), _as_list(ignore))
    results = ComparisonResults()
    for target in triples:
        _TargetComparison((first, second), target, options, results).run()
    options.require_results(results)
    return results.report(f"{first.language} against {second.language}", triples, strict)


@dataclass(frozen=True)
class _NameOptions:
    """The options `names`, `only` and `ignore` of `compare`."""

    renames: dict[str, str]
    only: list[str]
    ignore: list[str]

    def is_ignored(self, *names: str) -> bool:
        return _any_match(names, self.ignore)

    def is_wanted(self, *names: str) -> bool:
        return (not self.only or _any_match(names, self.only)) and not self.is_ignored(*names)

    def suppresses(self, gap: Gap) -> bool:
        """Return whether a cause of a gap is ignored. A macro may be named with or without its `!`."""
        return any(self.is_ignored(cause, f"{cause}!") for cause in gap.causes)

    def renamed(self, name: str) -> str | None:
        """Return the partner that the user gave for a name. A * stands for the same letters in both names."""
        for pair in self.renames.items():
            for pattern, partner in (pair, pair[::-1]):
                if name == pattern:
                    return partner
                expression = re.escape(pattern).replace(r"\*", "(.*)", 1)
                if "*" in pattern and (match := re.fullmatch(expression, last_segment(name))):
                    return partner.replace("*", match[1])
        return None

    def require_results(self, results: ComparisonResults) -> None:
        """Raise InputError if an option names something unknown, or if what was asked for was not compared."""
        notes = results.not_checked()[:12] or ["no struct is left to compare"]
        reasons = "; ".join(note[:300] for note in notes)
        for name in (*self.renames, *self.renames.values(), *self.only):
            if not _any_match(results.declared_names, [name]):
                message = f"neither side has a struct, function or value {name!r}"
                raise InputError(f"{message}: {reasons}" if results.gaps else message)
        advice = results.all_advice() or ["Pair structs named differently with names= (--pair)"]
        for name in self.only:
            if not _any_match(results.compared_names, [name]):
                raise InputError(f"nothing was compared for {name}: {reasons}. {advice[0]}")
        if not results.compared_names:
            raise InputError(f"nothing was compared: {reasons}. {advice[0]}")


@dataclass
class _TargetComparison:
    """Compares two sources on one target, and adds what it finds to `results`."""

    sides: tuple[LayoutSource, LayoutSource]
    target: str
    options: _NameOptions
    results: ComparisonResults

    def __post_init__(self) -> None:
        first, second = self.sides
        self.comparer = CallComparer(first, second, self.options.is_ignored)
        self.binding_side = 0 if first.is_binding and not second.is_binding else 1

    def run(self) -> None:
        for source in self.sides:
            for gap in source.unread(self.target):
                if not self.options.suppresses(gap):
                    self._add_gap(gap)
        self._compare_structs()
        self._compare_functions()
        self._compare_constants()
        for gap in self.comparer.gaps:
            self._add_gap(gap)
        self.results.remarks |= dict.fromkeys(self.comparer.remarks)

    def _add_gap(self, gap: Gap, names: NameGroup = ()) -> None:
        """Record a gap. It is an error if `only` asks for one of the `names` of its subject."""
        if any(name in self.options.only or last_segment(name) in self.options.only for name in names):
            raise InputError(f"nothing was compared of what only= (--only) asks for: {gap}")
        if self.options.suppresses(gap):
            self.results.remarks[f"ignored: {gap}"] = None
        else:
            self.results.gaps[gap][self.target] = None

    def _compare_structs(self) -> None:
        first, second = (source.struct_names(self.target) for source in self.sides)
        self.results.declared_names.update(*first, *second)
        pairs = pair_names(first, second, self.options.renamed) or self._pair_single_struct(first, second)
        for pair in pairs:
            if pair.is_certain and self.options.is_wanted(*pair.first, *pair.second):
                spellings = product(map(last_segment, pair.first), map(last_segment, pair.second))
                self.comparer.reported_separately.update(spellings)
        pairs = [pair for pair in pairs if self._compare_struct(pair)]
        self.comparer.checks_alignment = True
        paired_first, paired_second = {pair.first for pair in pairs}, {pair.second for pair in pairs}
        only_first = self._unpaired_structs(first, paired_first, self.sides[1], second)
        only_second = self._unpaired_structs(second, paired_second, self.sides[0], first)
        self._add_unpaired("struct", [only_first, only_second], len(paired_first))

    def _pair_single_struct(self, first: list[NameGroup], second: list[NameGroup]) -> list[NamePair]:
        """Pair a dtype, which has no name, with the only struct that the other side has or that was asked for."""
        if not self.sides[0].is_single_struct:
            first = [group for group in first if self.options.is_wanted(*group)]
        if not self.sides[1].is_single_struct:
            second = [group for group in second if self.options.is_wanted(*group)]
        if any(source.is_single_struct for source in self.sides) and len(first) == len(second) == 1:
            return [NamePair(first[0], second[0], first[0][0], second[0][0])]
        return []

    def _compare_struct(self, pair: NamePair) -> bool:
        """Compare one pair of structs. Return False if the pair was uncertain, and proves to be unrelated."""
        (first, second), name, names = self.sides, pair.first_name, (*pair.first, *pair.second)
        if not self.options.is_wanted(*names):
            return True
        has_alignment = first.has_alignment(name, self.target)
        self.comparer.checks_alignment = has_alignment and second.has_alignment(pair.second_name, self.target)
        try:
            one, other = first.layout(name, self.target), second.layout(pair.second_name, self.target)
            if is_placeholder(one, other) or is_placeholder(other, one):
                findings = None
            else:
                findings = self.comparer.compare_structs(one, other)
            if findings and not pair.is_certain and not _share_most_fields(one, other):
                self.comparer.reached -= {one.name, other.name}
                return False
        except sources.MisspeltAttribute as error:
            findings = [TargetFinding("misspelt", "", str(error))]
        except sources.UnspecifiedLayout as error:
            if not pair.is_certain:
                return False
            findings = [TargetFinding("no-repr-c", "", str(error))]
        except sources.ClangError:
            raise
        except InputError as error:
            self._add_gap(Gap(name, str(error), causes_of(error), is_shared_struct=True), names)
            return True
        if findings is None:
            self._add_gap(Gap(name, "opaque on one side"), names)
            return True
        self.results.checked["struct"][name] = None
        self.results.compared_names.update(names)
        self.results.add_findings(name, findings, self.target)
        if not self.comparer.checks_alignment:
            self.comparer.remarks.append("alignment (the dtype has none of its own)")
        return True

    def _unpaired_structs(
        self,
        groups: list[NameGroup],
        paired: set[NameGroup],
        other: LayoutSource,
        other_groups: list[NameGroup],
    ) -> list[str]:
        """Return the structs that `other` does not declare. Add a gap for each that it declares without a layout."""
        unreadable, other_types = other.unreadable_structs(self.target), other.type_names(self.target)
        partners = {}
        if unreadable:
            pairs = pair_names(groups, other_groups + [(name,) for name in unreadable], self.options.renamed)
            pairs = [pair for pair in pairs if pair.is_certain and pair.second_name in unreadable]
            partners = {pair.first: pair.second_name for pair in pairs}
        unpaired = []
        for group in groups:
            was_compared = group in paired or self.comparer.reached.intersection(map(last_segment, group))
            if was_compared or GENERATED_NAME.search(group[0]) or not self.options.is_wanted(*group):
                continue
            if partner := partners.get(group):
                if not self.options.is_ignored(partner):
                    error = unreadable[partner]
                    self._add_gap(Gap(group[0], str(error), error.causes, is_shared_struct=True))
            elif not any(name in other_types for name in group):
                unpaired.append(group[0])
            elif other.is_binding:  # A header may declare a struct without fields, to keep them private.
                reason = f"in {other.language} it is an enum or an alias, or its cfg leaves it out"
                self._add_gap(Gap(group[0], reason))
        return unpaired

    def _compare_functions(self) -> None:
        functions = [list(source.functions(self.target)) for source in self.sides]
        if any(self.sides[side].is_binding and not functions[side] for side in (0, 1)):
            return
        self.results.declared_names.update(function.name for function in functions[0] + functions[1])
        pairs = self._pair_function_types(*functions) + self._pair_by_symbol(functions)
        for one, other in pairs:
            if self.options.is_wanted(one.name, other.name):
                self._compare_function(one, other)
        unpaired = []
        for side in (0, 1):
            paired = {pair[side].name for pair in pairs}
            names = dict.fromkeys(function.name for function in functions[side])
            unpaired.append([name for name in names if name not in paired and self.options.is_wanted(name)])
        self._add_unpaired("function", unpaired, len(pairs))

    def _pair_function_types(
        self, first: list[Function], second: list[Function]
    ) -> list[tuple[Function, ...]]:
        own = {function.name: function for function in first if not function.symbol}
        other = {function.name: function for function in second if not function.symbol}
        pairs = pair_names([(name,) for name in own], [(name,) for name in other], self.options.renamed)
        return [(own[pair.first_name], other[pair.second_name]) for pair in pairs if pair.is_certain]

    def _pair_by_symbol(self, functions: list[list[Function]]) -> list[tuple[Function, ...]]:
        header_side = 1 - self.binding_side
        by_symbol = {function.symbol: function for function in functions[header_side]}
        pairs: list[tuple[Function, ...]] = []
        for function in functions[self.binding_side]:
            if not function.symbol:
                continue
            partner = by_symbol.get(self.options.renamed(function.name) or function.symbol)
            if not partner and (body := self.sides[header_side].macros(self.target).get(function.symbol)):
                warning = f"in C it is a macro for {body}, so the binding links to another function"
                partner, function = by_symbol.get(body), function._replace(link_warning=warning)
            if partner:
                pairs.append((function, partner) if header_side else (partner, function))
        return pairs

    def _compare_function(self, one: Function, other: Function) -> None:
        gaps_before = len(self.comparer.gaps)
        for function in (one, other):
            if function.link_warning:
                self.comparer.gaps.append(Gap(function.name, function.link_warning))
        try:
            findings = self.comparer.compare_calls(one.name, one.read(), other.read())
        except sources.MisspeltAttribute as error:
            findings = [TargetFinding("misspelt", "", str(error))]
        except InputError as error:
            self._add_gap(Gap(one.name, str(error), causes_of(error)), (one.name, other.name))
            return
        self.results.add_findings(one.name, findings, self.target)
        self.results.compared_names |= {one.name, other.name}
        if len(self.comparer.gaps) == gaps_before:
            self.results.checked["function"][one.name] = None

    def _compare_constants(self) -> None:
        source, binding = self.sides[::-1] if self.sides[0].is_binding else self.sides
        if not (constants := list(binding.binding_constants(self.target))):
            return
        if not (header := source.header_constants(self.target)):
            self.results.remarks["values (they are compared only between C and a binding)"] = None
            return
        renamed = self.options.renamed
        enums = {**self.comparer.enums, **header.enums}
        enums |= {new_name: enum for name, enum in header.enums.items() if (new_name := renamed(name))}
        matcher = ConstantMatcher(header._replace(enums=enums), source.struct_names(self.target), constants)
        self.results.declared_names.update(enums, filter(renamed, header.names))
        c_names, pairs = set(header.names), []
        for constant in constants:
            self.results.declared_names |= {constant.owner, constant.name}
            c_name = renamed(constant.name) if renamed(constant.name) in c_names else matcher.find(constant)
            if self.options.is_wanted(constant.owner, constant.name, c_name or constant.name):
                pairs.append((constant, c_name or ""))
        needed = [name for constant, name in pairs if name and name not in matcher.enum_of(constant)]
        values = header.evaluate(needed)
        unpaired = []
        for constant, c_name in pairs:
            if c_name:
                enum = matcher.enum_of(constant)
                c_value = values.get(c_name, (enum[c_name], 32) if c_name in enum else None)
                self._compare_constant(constant, binding.language, c_name, c_value)
                continue
            with suppress(InputError):
                if constant.read():
                    unpaired.append(str(constant))
        matched = {c_name for _, c_name in pairs}
        for owner, enum in {constant.owner: matcher.enum_of(constant) for constant, _ in pairs}.items():
            if newer := [name for name in enum if name not in matched and "MAX_ENUM" not in name]:
                self.results.remarks[f"{owner}'s {' '.join(newer)} (only in C, which may be newer)"] = None
        self.results.unpaired["constant", binding.language] |= dict.fromkeys(unpaired)
        only_in_c = [name for name in header.names if name not in matched]
        self._advise("constant", unpaired, only_in_c, len(pairs) - len(unpaired))

    def _compare_constant(
        self, constant: BindingConstant, language: str, c_name: str, c_value: sources.SizedInteger | None
    ) -> None:
        try:
            value = constant.read()
        except InputError as error:
            self._add_gap(Gap(str(constant), str(error), causes_of(error)))
            return
        if value and not c_value:
            self._add_gap(Gap(str(constant), f"in C, {c_name} is not an integer constant"))
        elif value and c_value:
            self.results.checked["value"][str(constant)] = None
            self.results.compared_names |= {constant.owner, constant.name}
            if not is_same_value(c_value, value):
                in_c = "in C" if c_name == constant.name else f"in C, where it is {c_name},"
                message = f"it is {c_value[0]} {in_c} and {value[0]} in {language}"
                owner = "" if constant.is_standalone else constant.owner
                finding = TargetFinding("value", constant.name, message)
                self.results.add_findings(owner, [finding], self.target)

    def _add_unpaired(self, noun: str, names: list[list[str]], pair_count: int) -> None:
        for side in (0, 1):
            self.results.unpaired[noun, self.sides[side].language] |= dict.fromkeys(names[side])
        self._advise(noun, names[self.binding_side], names[1 - self.binding_side], pair_count)

    def _advise(self, noun: str, unpaired: Sequence[str], candidates: Sequence[str], pair_count: int) -> None:
        """Suggest a fix if at least a quarter of the binding's names have no partner."""
        if len(unpaired) < MIN_UNPAIRED_FOR_ADVICE or 3 * len(unpaired) < pair_count:
            return
        fix = "The header may be of another version, or need another header, -I or -D"
        by_lowercase = {last_segment(name).lower(): name for name in candidates}
        for name in unpaired[:MIN_UNPAIRED_FOR_ADVICE]:
            if matches := get_close_matches(last_segment(name).lower(), by_lowercase, n=1, cutoff=0.8):
                option = f"--pair {by_lowercase[matches[0]]}={name}"
                fix = f"If they have other names, pair them as in {option}, where * may stand for the shared part"
                break
        count = f"{len(unpaired):,} of the binding's {counted(len(unpaired) + pair_count, noun)}"
        self.results.advice.setdefault(noun, f"{count} have no partner, such as {unpaired[0]}. {fix}.")


def _as_list(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _share_most_fields(first: Struct, second: Struct) -> bool:
    one = {plain_name(member.name) for member in first.fields}
    other = {plain_name(member.name) for member in second.fields}
    return 2 * len(one & other) > max(len(one), len(other))


def _any_match(names: Collection[str], patterns: Collection[str]) -> bool:
    for pattern in patterns:
        if any(fnmatchcase(name, pattern) or fnmatchcase(last_segment(name), pattern) for name in names):
            return True
    return False
