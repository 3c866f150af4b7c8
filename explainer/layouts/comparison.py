"""Compare all the structs, functions and values that two sources share, on several targets."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import product
from types import ModuleType
from typing import Any, TypeAlias

from explainer.base.report import InputError, Report
from explainer.base.tables import counted
from explainer.layouts import affixes
from explainer.layouts.affixes import Names, Pair
from explainer.layouts.c import CSource
from explainer.layouts.c.clang import CompileError
from explainer.layouts.calls import CallDiffer
from explainer.layouts.constants import Partners, is_same
from explainer.layouts.differences import Fault
from explainer.layouts.pairing import is_opaque, plain_name
from explainer.layouts.parts import Function, Struct, Unspecified
from explainer.layouts.python import PythonSource, is_python_struct
from explainer.layouts.rust import RustSource
from explainer.layouts.sources import Gap, Misspelt, Unresolved, causes_of
from explainer.layouts.targets import find_target
from explainer.layouts.verdict import Ledger

Source: TypeAlias = CSource | RustSource | PythonSource

# bindgen's own helpers, and the names it invents for C's unnamed types, which are reached through their fields.
GENERATED = re.compile(r"__Bindgen|__Incomplete|_bindgen_ty_\d|__va_list_tag")
MANY = 5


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
    list or dict of those. `names` maps a name on one side to its name on the other. `only` and `ignore` pick by
    name or by pattern. With `strict`, what has a partner and could not be checked is a finding, as is unread source.
    A struct that both sides declare and that cannot be laid out makes the report incomplete, and so not ok, unless
    `ignore` has that struct or the macro or type that is the cause.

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
    ledger: Ledger = field(default_factory=Ledger)

    def run(self, target: str) -> None:
        first, second = map(_language, self.sides)
        differ = CallDiffer(first, second, is_waived=lambda name: _any_match([name], self.ignore))
        gaps = [
            gap._replace(message=f"{gap.message} (not read)")
            for side in self.sides
            if isinstance(side, RustSource)
            for gap in side.gaps(target)
            if not self._is_excused(gap)
        ]
        gaps += [
            *self._structs(differ, target),
            *self._functions(differ, target),
            *self._values(differ, target),
        ]
        gaps += [Gap(message, differ.causes.get(message, ())) for message in differ.gaps]
        for gap in {gap.message: gap for gap in gaps}.values():
            if self._is_excused(gap):
                self.ledger.remarks[f"ignored: {gap.message}"] = None
                continue
            self.ledger.gaps.setdefault(gap.message, []).append(target)
            if gap.struct:
                self.ledger.incomplete[gap.struct] = gap
        self.ledger.remarks |= dict.fromkeys(differ.remarks)

    def _structs(self, differ: CallDiffer, target: str) -> Iterator[Gap]:
        """Compare the structs, and yield the gaps."""
        (first, second), ledger = self.sides, self.ledger
        groups = [side.name_groups(target) for side in self.sides]
        ledger.seen |= {name for side in groups for group in side for name in group}
        pairs = self._pairs(*groups) or self._pair_of_a_dtype(*groups)
        for pair in (each for each in pairs if each.is_sure and self._is_wanted((*each.first, *each.second))):
            differ.settled.update(product(*(map(_last, group) for group in pair[:2])))
        paired: tuple[set[Names], set[Names]] = set(), set()
        for one, other, name, other_name, is_sure in pairs:
            differ.checks_alignment = _has_alignment(first, name, target) and _has_alignment(
                second, other_name, target
            )
            gap, faults = None, []
            try:
                if self._is_wanted((*one, *other)):
                    layouts = first.layout(name, target), second.layout(other_name, target)
                    if is_opaque(*layouts) or is_opaque(*layouts[::-1]):
                        gap = Gap(f"{name} (opaque on one side)")
                    else:
                        faults = differ.faults(*layouts)
                    if faults and not is_sure and not _share_fields(*layouts):
                        differ.reached -= {each.name for each in layouts}
                        continue
            except Misspelt as error:
                faults = [Fault("misspelt", "", str(error))]
            except Unspecified as error:
                faults = [Fault("no-repr-c", "", str(error))]
                if not is_sure:
                    continue
            except CompileError:
                raise
            except InputError as error:
                gap = Gap(f"{name} ({error})", causes_of(error), struct=name)
            paired[0].add(one)
            paired[1].add(other)
            if gap:
                yield self._unless_asked_for((*one, *other), gap)
            elif self._is_wanted((*one, *other)):
                ledger.checked["struct"][name] = None
                ledger.compared |= {*one, *other}
                differ.remarks += (
                    [] if differ.checks_alignment else ["alignment (the dtype has none of its own)"]
                )
                ledger.add(name, faults, target)
        differ.checks_alignment = True
        alone: list[list[str]] = [[], []]
        for position, records in enumerate(groups):
            across = self.sides[1 - position]
            hidden = self._hidden_partners(records, across, groups[1 - position], target)
            for group in records:
                is_reached = group in paired[position] or differ.reached.intersection(map(_last, group))
                if is_reached or GENERATED.search(group[0]) or not self._is_wanted(group):
                    continue
                if group in hidden:
                    name, reason = hidden[group]
                    if not _any_match([name], self.ignore):
                        yield Gap(f"{group[0]} ({reason})", reason.causes, struct=group[0])
                elif isinstance(across, RustSource) and across.type_names.intersection(group):
                    yield Gap(f"{group[0]} (in Rust it is an enum or an alias, or its cfg leaves it out)")
                elif not (isinstance(across, CSource) and across.declares(group, target)):
                    alone[position].append(group[0])
        self._leave("struct", alone, len(paired[0]))

    def _hidden_partners(
        self, own: list[Names], across: Source, listed: list[Names], target: str
    ) -> dict[Names, tuple[str, Unresolved]]:
        """Return the structs whose partner in Rust has no layout to pair with, each with its name and the reason."""
        hidden = across.hidden_structs(target) if isinstance(across, RustSource) else {}
        pairs = self._pairs(own, [*listed, *((name,) for name in hidden)]) if hidden else []
        return {
            pair.first: (pair.other_name, hidden[pair.other_name])
            for pair in pairs
            if pair.is_sure and pair.other_name in hidden
        }

    def _functions(self, differ: CallDiffer, target: str) -> Iterator[Gap]:
        """Compare the functions by their symbols, and function types by their names, and yield the gaps."""
        listed = [list(side.functions(target)) for side in self.sides]
        if not all(
            each for each, side in zip(listed, self.sides, strict=True) if not isinstance(side, CSource)
        ):
            return
        self.ledger.seen |= {each.name for side in listed for each in side}
        types: list[dict[Names, Function]] = [
            {(each.name,): each for each in side if not each.symbol} for side in listed
        ]
        pairs = [
            (types[0][pair.first], types[1][pair.second])
            for pair in self._pairs(*map(list, types))
            if pair.is_sure
        ]
        position = int(isinstance(self.sides[0], CSource) or not isinstance(self.sides[1], CSource))
        header, symbols = self.sides[1 - position], {each.symbol: each for each in listed[1 - position]}
        for own in (each for each in listed[position] if each.symbol):
            partner = symbols.get(self._renamed(own.name) or own.symbol)
            if not partner and isinstance(header, CSource):
                name = header.macros(target).get(own.symbol or "", "")
                doubt = f"in C it is a macro for {name}, so the binding links to another function"
                partner, own = symbols.get(name), own._replace(doubt=doubt)
            pairs += [(partner, own) if position else (own, partner)] if partner else []
        for one, other in (pair for pair in pairs if self._is_wanted((pair[0].name, pair[1].name))):
            gaps = len(differ.gaps)
            differ.gaps += [f"{each.name} ({each.doubt})" for each in (one, other) if each.doubt]
            try:
                self.ledger.add(one.name, differ.call_faults(one.name, one.read(), other.read()), target)
            except Misspelt as error:
                self.ledger.add(one.name, [Fault("misspelt", "", str(error))], target)
            except InputError as error:
                gap = Gap(f"{one.name} ({error})", causes_of(error))
                yield self._unless_asked_for((one.name, other.name), gap)
                continue
            self.ledger.compared |= {one.name, other.name}
            self.ledger.checked["function"] |= {one.name: None} if len(differ.gaps) == gaps else {}
        self._leave(
            "function",
            [self._unpaired(listed[side], [pair[side] for pair in pairs]) for side in (0, 1)],
            len(pairs),
        )

    def _unpaired(self, functions: list[Function], paired: list[Function]) -> list[str]:
        names = {each.name for each in paired}
        left = (each.name for each in functions if each.name not in names)
        return [name for name in dict.fromkeys(left) if self._is_wanted((name,))]

    def _values(self, differ: CallDiffer, target: str) -> Iterator[Gap]:
        """Compare the binding's constants with C's, and yield the gaps."""
        (c, binding), ledger = (
            self.sides if isinstance(self.sides[0], CSource) else self.sides[::-1],
            self.ledger,
        )
        if isinstance(binding, CSource) or not (constants := list(binding.constants(target))):
            return
        if not isinstance(c, CSource):
            ledger.remarks["values (they are compared only between C and a binding)"] = None
            return
        enums, names = c.enums(target), c.constant_names(target)
        enums = {
            **differ.enums,
            **enums,
            **{new: enums[name] for name in enums if (new := self._renamed(name))},
        }
        partners = Partners(names, enums, constants, c.name_groups(target))
        ledger.seen |= {
            *enums,
            *(name for each in constants for name in each[:2]),
            *filter(self._renamed, names),
        }
        known = set(names)
        pairs = [
            (each, new if (new := self._renamed(each.name)) in known else partners.find(each))
            for each in constants
        ]
        pairs = [
            (each, name)
            for each, name in pairs
            if self._is_wanted((each.owner, each.name, name or each.name))
        ]
        values = c.values(
            (name for each, name in pairs if name and name not in partners.enum_of(each)), target
        )
        alone: list[str] = []
        for constant, name in pairs:
            enum = partners.enum_of(constant)
            try:
                own = constant.read()
            except InputError as error:
                yield from [Gap(f"{constant} ({error})", causes_of(error))] if name else []
                continue
            theirs = values.get(name or "") or ((enum[name], 32) if name and name in enum else None)
            if own and not name:
                alone.append(str(constant))
            elif own and not theirs:
                yield Gap(f"{constant} (in C, {name} is no integer constant)")
            elif own and theirs:
                ledger.checked["value"][str(constant)] = None
                ledger.compared |= {constant.owner, constant.name}
                if not is_same(theirs, own):
                    spelling = f", where it is {name}," if name != constant.name else ""
                    message = f"it is {theirs[0]} in C{spelling} and {own[0]} in {_language(binding)}"
                    ledger.add(
                        "" if constant.is_free else constant.owner,
                        [Fault("value", constant.name, message)],
                        target,
                    )
        matched = {name for _, name in pairs}
        for owner, constant in {each.owner: each for each, _ in pairs}.items():
            if newer := [
                name for name in partners.enum_of(constant) if name not in matched and "MAX_ENUM" not in name
            ]:
                ledger.remarks[f"{owner}'s {' '.join(newer)} (only in C, which may be newer)"] = None
        ledger.leave("constant", _language(binding), alone)
        self._advise(
            "constant", alone, [name for name in names if name not in matched], len(pairs) - len(alone)
        )

    def _leave(self, noun: str, alone: list[list[str]], paired: int) -> None:
        for side, names in zip(self.sides, alone, strict=True):
            self.ledger.leave(noun, _language(side), names)
        theirs, own = alone[::-1] if isinstance(self.sides[1], CSource) else alone
        self._advise(noun, own, theirs, paired)

    def _advise(self, noun: str, own: Sequence[str], theirs: Sequence[str], paired: int) -> None:
        """Say so, with the likely cure, if many of the binding's names have no partner."""
        if len(own) < MANY or 3 * len(own) < paired:
            return
        near = {_last(name).lower(): name for name in theirs}
        guesses = (
            f"{near[match]}={name}"
            for name in own[:MANY]
            for match in get_close_matches(_last(name).lower(), near, 1, 0.8)
        )
        cure = "The header may be of another version, or need another header, -I or -D"
        if guess := next(guesses, None):
            cure = f"If they are named otherwise, pair them as in --pair {guess}, where * may stand for the shared part"
        count = f"{len(own):,} of the binding's {counted(len(own) + paired, noun)}"
        self.ledger.advice.setdefault(noun, f"{count} have no partner, such as {own[0]}. {cure}.")

    def _unless_asked_for(self, group: Names, gap: Gap) -> Gap:
        if any(name in self.only or _last(name) in self.only for name in group):
            raise InputError(f"nothing was compared of what only= (--only) asks for: {gap.message}")
        return gap

    def report(self, targets: list[str], strict: bool) -> Report:
        ledger = self.ledger
        reasons = (
            "; ".join(each[:300] for each in ledger.not_checked()[:12]) or "no struct is left to compare"
        )
        for name in (*self.names, *self.names.values(), *self.only):
            if not _any_match(ledger.seen, [name]):
                raise InputError(
                    f"neither side has a struct, function or value {name!r}"
                    + (f": {reasons}" if ledger.gaps else "")
                )
        unmet = [name for name in self.only if not _any_match(ledger.compared, [name])]
        if not ledger.compared or unmet:
            of = "".join(f" for {name}" for name in unmet[:1])
            advice = [*ledger.how_to_complete(), *ledger.advice.values()]
            cure = advice[0] if advice else "Pair structs named differently with names= (--pair)"
            raise InputError(f"nothing was compared{of}: {reasons}. {cure}")
        return ledger.report(" against ".join(map(_language, self.sides)), targets, strict)

    def _is_excused(self, gap: Gap) -> bool:
        """A macro may be ignored with or without its exclamation mark."""
        return _any_match([spelling for name in gap.causes for spelling in (name, f"{name}!")], self.ignore)

    def _is_wanted(self, group: Names) -> bool:
        return (not self.only or _any_match(group, self.only)) and not _any_match(group, self.ignore)

    def _renamed(self, name: str) -> str | None:
        """Return the name that the user has given for a name's partner. A * in both stands for the same letters."""
        for pair in self.names.items():
            for pattern, partner in (pair, pair[::-1]):
                if name == pattern:
                    return partner
                if "*" in pattern and (
                    found := re.fullmatch(re.escape(pattern).replace(r"\*", "(.*)", 1), _last(name))
                ):
                    return partner.replace("*", found[1])
        return None

    def _pairs(self, first: list[Names], second: list[Names]) -> list[Pair]:
        return affixes.pairs(first, second, self._renamed)

    def _pair_of_a_dtype(self, *groups: list[Names]) -> list[Pair]:
        """A dtype has no name, so it goes with the only struct there is, or the only one asked for."""
        first, second = (
            [group for group in own if _is_nameless(side) or self._is_wanted(group)]
            for side, own in zip(self.sides, groups, strict=True)
        )
        is_plain = any(map(_is_nameless, self.sides)) and len(first) == len(second) == 1
        return [Pair(first[0], second[0], first[0][0], second[0][0])] if is_plain else []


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


def _share_fields(first: Struct, second: Struct) -> bool:
    one, other = ({plain_name(member.name) for member in each.fields} for each in (first, second))
    return 2 * len(one & other) > max(len(one), len(other))


def _last(name: str) -> str:
    return name.rpartition("::")[2]


def _any_match(names: Iterable[str], patterns: Collection[str]) -> bool:
    return bool(patterns) and any(
        fnmatchcase(name, each) or fnmatchcase(_last(name), each) for name in names for each in patterns
    )
