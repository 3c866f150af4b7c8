"""Which constant of a binding is which of the header's."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from explainer.layouts.affixes import Names, affixes, words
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
    """Looks up C's names. `enums` has each enum's constants under each of its names, and `types` the structs' names."""

    def __init__(
        self,
        names: Iterable[str],
        enums: Mapping[str, Mapping[str, int]],
        own: Iterable[Constant],
        types: Sequence[Names],
    ) -> None:
        self._exact = dict.fromkeys(names)
        sides = [(name,) for name in self._exact], [*types, *((name,) for name in enums)]
        others = list({(name,) for each in own for name in each[:2] if name})
        # The header's prefix, such as VK, which the binding leaves out.
        heads = [
            end[:-1]
            for side in sides
            for end, is_sure in affixes(side, others).items()
            if is_sure and end[-1] == "_"
        ]
        self._prefix = re.compile(rf"^(?i:{'|'.join(heads)})(_|(?=[A-Z][a-z]))" if heads else "^")
        self._in_an_enum = {name: value for constants in enums.values() for name, value in constants.items()}
        self._plain = self._by_spelling({name: name for name in self._exact})
        self._enums = {self._spelling(name): constants for name, constants in enums.items()}
        self._short: dict[int, dict[str, str]] = {}

    def enum_of(self, constant: Constant) -> Mapping[str, int]:
        """Return the C enum that a constant's owner stands for, if there is one."""
        return self._enums.get(self._spelling(constant.owner), {}) if constant.owner else {}

    def find(self, constant: Constant) -> str | None:
        """Return a constant's name in C: as it is, less its enum's prefix, or with its owner's name around it."""
        owner, name, enum = constant.owner, constant.name, self.enum_of(constant)
        names = [name, name.removeprefix(f"{owner}_"), name.removesuffix("_")]
        choices = [
            *(each for each in names if each in enum or (constant.is_free and each in self._exact)),
            self._within(enum).get(self._spelling(names[1])),
        ]
        if not any(choices):
            # A member of one enum is never another's, whatever it is called.
            wrapped = map(self._plain.get, self._wrapped(owner, name))
            choices = [each for each in wrapped if not enum or each in enum or each not in self._in_an_enum]
            choices += [name] if name in self._exact and (not enum or "_" in name) else []
            plain = self._plain.get(self._spelling(name))
            choices += [plain] if constant.is_free or ("_" in name and plain not in self._in_an_enum) else []
        return next(filter(None, choices), None)

    def _wrapped(self, owner: str, name: str) -> Iterator[str]:
        """Yield the spellings of MODE_NAME and MODE_NAME_KHR, for the NAME of ModeKHR or ModeFlagsKHR."""
        # A name cannot start with a digit, so a binding puts a word before one.
        for bare in dict.fromkeys([name, re.sub(r"^[A-Z]*_(?=\d)", "", name)]) if owner else ():
            for whole in dict.fromkeys([owner, re.sub(r"(?i)flag_?(s|bits)?", "_", owner)]):
                parts = words(self._prefix.sub("", whole))
                for cut in (len(parts), len(parts) - 1) if parts and parts[-1].isupper() else (len(parts),):
                    yield self._spelling("_".join([*parts[:cut], bare, *parts[cut:]]))
                    yield self._spelling("_".join([*parts[:cut], bare]))

    def _within(self, enum: Mapping[str, int]) -> dict[str, str]:
        """Return an enum's names by their spellings, whole and without each part of the prefix that all share."""
        if enum and id(enum) not in self._short:
            parts = {name: words(name) for name in enum}
            shared = list(
                takewhile(
                    lambda column: len(set(column)) == 1,
                    zip(*(each[:-1] for each in parts.values()), strict=False),
                )
            )
            self._short[id(enum)] = {}
            for count in reversed(range(len(shared) + 1)):
                self._short[id(enum)] |= self._by_spelling(
                    {name: "_".join(each[count:]) for name, each in parts.items()}
                )
        return self._short.get(id(enum), {})

    def _spelling(self, name: str) -> str:
        """The bits of Vulkan's `Flags` are its `FlagBits`, and bindings drop their _BIT."""
        return plain_name(re.sub(r"_BIT(?=$|_[A-Z]+$)", "", self._prefix.sub("", name))).replace(
            "flagbits", "flags"
        )

    def _by_spelling(self, written: Mapping[str, str]) -> dict[str, str]:
        """Return names by the spelling of how each may be written. One that two values share stands for neither."""
        found: dict[str, str] = {}
        for name, spelling in zip(written, map(self._spelling, written.values()), strict=True):
            first = found.setdefault(spelling, name)
            if self._in_an_enum.get(first, first) != self._in_an_enum.get(name, name):
                found[spelling] = ""
        return found


def is_same(c: tuple[int, int], binding: tuple[int, int]) -> bool:
    """Return whether two values, each with its width, are equal but for signedness.

    >>> is_same((-1, 32), (2**32 - 1, 32)), is_same((300, 32), (44, 8))
    (True, False)
    """
    (low, _), (high, bits) = sorted([c, binding])
    return low == high or (low < 0 and bits > 0 and high - low == 2**bits)
