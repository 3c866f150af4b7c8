"""Pair the names of two sources, even where a library or its binding adds a word to every name.

An *affix* is a first or last word that marks one side's names, as `Vk`, `c_` and `_t` do. One rule finds them all:
the word has no digit, it is short or is on most of that side's names, and the other side hardly uses it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

from explainer.layouts.pairing import last_segment, plain_name
from explainer.layouts.sources import NameGroup

MAX_SHORT_AFFIX = 2
# A longer word must be on this many names before it is certain to be an affix.
MIN_USES_OF_LONG_AFFIX = 3


class NamePair(NamedTuple):
    """Two things that correspond, and the name by which each one was matched."""

    first: NameGroup
    second: NameGroup
    first_name: str
    second_name: str
    is_certain: bool = True
    """False if a word that was removed as an affix may have a meaning."""


def words(name: str) -> list[str]:
    """Return a name's words, in any style.

    >>> words("VkPresentModeKHR"), words("c_nvmlMemory_v2_t")
    (['Vk', 'Present', 'Mode', 'KHR'], ['c', 'nvml', 'Memory', 'v2', 't'])
    """
    return re.findall(r"[A-Z\d]+(?![a-z])|[A-Z]?[a-z\d]+", last_segment(name))


def find_affixes(own: Sequence[NameGroup], others: Sequence[NameGroup]) -> dict[str, bool]:
    """Return the affixes of `own`, such as `vk_` or `_t`, each with whether it is certain to be one."""
    other_counts = Counter(word for group in others for word in _outer_words(*group))
    affixes = {}
    for word, count in Counter(word for group in own for word in _outer_words(*group)).items():
        is_short = len(word.strip("_")) <= MAX_SHORT_AFFIX
        is_common = 2 * count > len(own)
        if (is_short or is_common) and 2 * other_counts[word] < count:
            affixes[word] = is_common and (is_short or count >= MIN_USES_OF_LONG_AFFIX)
    return affixes


def pair_names(
    first: Sequence[NameGroup], second: Sequence[NameGroup], renamed: Callable[[str], str | None]
) -> list[NamePair]:
    """Pair as the user asks, then by name, then by name in any style, and then by name without affixes."""
    pairs: dict[NameGroup, NamePair] = {}
    spellings: list[Callable[[str], str | None]] = [renamed, str, last_segment, plain_name]
    for spell in spellings:
        spell_first = str if spell is renamed else spell
        partners = {spell_first(name): (group, name) for group in reversed(first) for name in group}
        for group in second:
            for name in group:
                if group not in pairs and (partner := partners.get(spell(name))):
                    pairs[group] = NamePair(partner[0], group, partner[1], name)
    taken = {pair.first for pair in pairs.values()}
    first_stems = _by_stem([group for group in first if group not in taken], find_affixes(first, second))
    second_stems = _by_stem([group for group in second if group not in pairs], find_affixes(second, first))
    # The longest stems go first. If both affixes are uncertain, as in RxQueue and TxQueue, there is no pair.
    for stem in sorted(first_stems.keys() & second_stems.keys(), key=lambda stem: (-len(stem), stem)):
        group, name, is_certain = first_stems[stem]
        other_group, other_name, is_also_certain = second_stems[stem]
        if group not in taken and other_group not in pairs and (is_certain or is_also_certain):
            taken.add(group)
            are_both_certain = is_certain and is_also_certain
            pairs[other_group] = NamePair(group, other_group, name, other_name, are_both_certain)
    return [pairs[group] for group in second if group in pairs]


def _outer_words(*names: str) -> list[str]:
    """Return the words that could be affixes of some names: `vk_` for a first word, and `_t` for a last word."""
    found = []
    for name in names:
        if len(parts := words(name)) > 1:
            capitals = re.findall(r"^[A-Z]{2}(?=[a-z])", last_segment(name))  # As in CUuuid.
            found += [f"{prefix}_" for prefix in (parts[0], *capitals)] + [f"_{parts[-1]}"]
    return list(dict.fromkeys(word.lower() for word in found if word.strip("_").isalpha()))


def _by_stem(groups: Sequence[NameGroup], affixes: dict[str, bool]) -> dict[str, tuple[NameGroup, str, bool]]:
    """Index groups by their names, with and without affixes. A stem that two groups share is left out."""
    stems: dict[str, dict[NameGroup, tuple[NameGroup, str, bool]]] = defaultdict(dict)
    for group in groups:
        for name in group:
            prefixes = [word for word in _outer_words(name) if word in affixes and word.endswith("_")]
            suffixes = [word for word in _outer_words(name) if word in affixes and word.startswith("_")]
            for prefix, suffix in product(["", *prefixes], ["", *suffixes]):
                stem = plain_name(name).removeprefix(prefix[:-1]).removesuffix(suffix[1:])
                is_certain = affixes.get(prefix, True) and affixes.get(suffix, True)
                stems[stem].setdefault(group, (group, name, is_certain))
    return {stem: owners.popitem()[1] for stem, owners in stems.items() if stem and len(owners) == 1}
