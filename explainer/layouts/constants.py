"""Which constant of a binding is which of the header's."""

import re
from collections.abc import Callable, Iterable, Mapping
from itertools import takewhile
from typing import NamedTuple

from explainer.layouts.pairing import plain_name


class Constant(NamedTuple):
    """An integer of a binding. Its `owner` is the enum, type or module that it belongs to, if any."""

    owner: str
    name: str
    read: Callable[[], tuple[int, int] | None]
    """Gives its value and its width in bits, or None if it is no integer, or raises InputError."""
    is_free: bool = False
    """Whether its name stands alone, as a C name does."""

    def __str__(self) -> str:
        return self.name if self.is_free else f"{self.owner}::{self.name}"


class Partners:
    """Looks up C's names. `enums` has each enum's constants under each of its names."""

    def __init__(self, names: Iterable[str], enums: Mapping[str, Mapping[str, int]]) -> None:
        self._exact = dict.fromkeys(names)
        self._plain = _by_spelling({name: name for name in self._exact})
        self._enums = {_spelling(name): constants for name, constants in enums.items()}
        self._short: dict[int, dict[str, str]] = {}

    def enum_of(self, constant: Constant) -> Mapping[str, int] | None:
        """Return the C enum that a constant's owner stands for."""
        return self._enums.get(_spelling(constant.owner)) if constant.owner else None

    def find(self, constant: Constant) -> str | None:
        """Return a constant's name in C: as it is, with or without its owner's, or less its enum's prefix."""
        owner, name, enum = constant.owner, constant.name, self.enum_of(constant) or {}
        names = [name, name.removeprefix(f"{owner}_"), name.removesuffix("_")]
        stem = _spelling(owner)
        choices = [
            *(each for each in names if each in enum or (constant.is_free and each in self._exact)),
            self._within(enum).get(_spelling(names[1])),
            *(
                self._plain.get(each + _spelling(name))
                for each in (stem, re.sub("flags?$", "", stem))
                if each
            ),
            name if name in self._exact and (not enum or "_" in name) else None,
            self._plain.get(_spelling(name)) if constant.is_free or "_" in name else None,
        ]
        return next(filter(None, choices), None)

    def _within(self, enum: Mapping[str, int]) -> dict[str, str]:
        """Return an enum's names by their spellings, whole and without each part of the prefix that all share."""
        if enum and id(enum) not in self._short:
            words = {name: _words(name) for name in enum}
            shared = list(
                takewhile(
                    lambda column: len(set(column)) == 1,
                    zip(*(each[:-1] for each in words.values()), strict=False),
                )
            )
            self._short[id(enum)] = {}
            for count in reversed(range(len(shared) + 1)):
                self._short[id(enum)] |= _by_spelling(
                    {name: "_".join(each[count:]) for name, each in words.items()}
                )
        return self._short.get(id(enum), {})


def is_same(c: tuple[int, int], binding: tuple[int, int]) -> bool:
    """Return whether two values, each with its width, are equal but for signedness.

    >>> is_same((-1, 32), (2**32 - 1, 32)), is_same((300, 32), (44, 8))
    (True, False)
    """
    (low, _), (high, bits) = sorted([c, binding])
    return low == high or (low < 0 and bits > 0 and high - low == 2**bits)


def _words(name: str) -> list[str]:
    return re.findall(r"[A-Z\d]+(?![a-z])|[A-Z]?[a-z\d]+", name)


def _spelling(name: str) -> str:
    """Vulkan's bindings drop its prefix and its _BIT."""
    return plain_name(re.sub(r"^(VK_|Vk)|_BIT(?=$|_[A-Z]+$)", "", name)).replace("flagbits", "flags")


def _by_spelling(written: Mapping[str, str]) -> dict[str, str]:
    """Return names by the spelling of how each may be written. One that two names share stands for neither."""
    found: dict[str, str] = {}
    for name, spelling in zip(written, map(_spelling, written.values()), strict=True):
        found[spelling] = "" if spelling in found else name
    return found
