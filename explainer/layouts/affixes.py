"""Which name on one side is which on the other, where a library or its binding adds a word to every name.

An *affix* is a first or last word that marks one side's names, as `Vk`, `c_` and `_t` do. There is one rule for them
all: it has no digit, it is short or is on most of that side's names, and the other side hardly uses it.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from explainer.layouts.pairing import plain_name

Names: TypeAlias = tuple[str, ...]
"""All the names of one thing."""

SHORT, SEVERAL = 2, 3


class Pair(NamedTuple):
    """Two things, and the name that each goes by. If it is not `sure`, an affix may be a word with a meaning."""

    first: Names
    second: Names
    name: str
    other_name: str
    is_sure: bool = True


def words(name: str) -> list[str]:
    """Return a name's words, in any style.

    >>> words("VkPresentModeKHR"), words("c_nvmlMemory_v2_t")
    (['Vk', 'Present', 'Mode', 'KHR'], ['c', 'nvml', 'Memory', 'v2', 't'])
    """
    return re.findall(r"[A-Z\d]+(?![a-z])|[A-Z]?[a-z\d]+", name.rpartition("::")[2])


def affixes(own: Sequence[Names], others: Sequence[Names]) -> dict[str, bool]:
    """Return a side's affixes, as `vk_` or `_t`, each with whether it is sure to be one."""
    counts, rivals = (Counter(end for names in side for end in set(_ends(names))) for side in (own, others))
    found = {}
    for end, count in counts.items():
        is_short, is_common = len(end.strip("_")) <= SHORT, 2 * count > len(own)
        if (is_short or is_common) and 2 * rivals[end] < count:
            found[end] = is_common and (is_short or count >= SEVERAL)
    return found


def pairs(
    first: Sequence[Names], second: Sequence[Names], renamed: Callable[[str], str | None]
) -> list[Pair]:
    """Pair as the user says, then by name, then by name in any style, and what is left by name less its affixes."""
    spellings: tuple[Callable[[str], str], ...] = (str, lambda name: name.rpartition("::")[2], plain_name)
    tables = [
        {spell(name): (group, name) for group in reversed(first) for name in group} for spell in spellings
    ]
    found: dict[Names, Pair] = {}
    for group in second:
        asked = [(tables[0].get(renamed(name) or ""), name) for name in group]
        asked += [
            (table.get(spell(name)), name)
            for table, spell in zip(tables, spellings, strict=True)
            for name in group
        ]
        for partner, name in asked:
            if partner:
                found.setdefault(group, Pair(partner[0], group, partner[1], name))
    taken = {pair.first for pair in found.values()}
    own = _by_stem([each for each in first if each not in taken], affixes(first, second))
    other = _by_stem([each for each in second if each not in found], affixes(second, first))
    # Whole names go first. Two that each need a doubtful cut, as RxQueue and TxQueue do, are no pair.
    for stem in sorted(own.keys() & other.keys(), key=lambda stem: (-len(stem), stem)):
        (group, name, is_sure), (other_group, other_name, is_also_sure) = own[stem], other[stem]
        if group not in taken and other_group not in found and (is_sure or is_also_sure):
            taken.add(group)
            found[other_group] = Pair(group, other_group, name, other_name, is_sure and is_also_sure)
    return [found[group] for group in second if group in found]


def _ends(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        parts = words(name)
        capitals = re.findall(r"^[A-Z]{2}(?=[a-z])", name.rpartition("::")[2])  # As in CUuuid.
        ends = [*(f"{each}_" for each in (*parts[:1], *capitals)), f"_{parts[-1]}"] if len(parts) > 1 else []
        yield from (end.lower() for end in ends if end.strip("_").isalpha())


def _by_stem(groups: Sequence[Names], known: dict[str, bool]) -> dict[str, tuple[Names, str, bool]]:
    """Return each group under its names, whole and less their affixes. A stem that two share stands for neither."""
    found: dict[str, dict[Names, tuple[Names, str, bool]]] = {}
    for group in groups:
        for name in group:
            plain, ends = plain_name(name), [end for end in _ends([name]) if end in known]
            for head in ("", *(end for end in ends if end.endswith("_"))):
                for tail in ("", *(end for end in ends if end.startswith("_"))):
                    stem = plain.removeprefix(head[:-1]).removesuffix(tail[1:])
                    is_sure = known.get(head, True) and known.get(tail, True)
                    found.setdefault(stem, {}).setdefault(group, (group, name, is_sure))
    return {stem: next(iter(each.values())) for stem, each in found.items() if stem and len(each) == 1}
