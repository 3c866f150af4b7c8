"""Find the header's name for a constant of a binding, since bindings shorten and restyle C's names."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile

from explainer.layouts.affixes import find_affixes, words
from explainer.layouts.pairing import plain_name
from explainer.layouts.sources import BindingConstant, HeaderConstants, NameGroup, SizedInteger


class ConstantMatcher:
    """Looks up the constants of one binding in one header. `structs` helps to find the header's prefix."""

    def __init__(
        self, header: HeaderConstants, structs: Sequence[NameGroup], constants: Iterable[BindingConstant]
    ) -> None:
        self._names = dict.fromkeys(header.names)
        binding = {name for constant in constants for name in (constant.owner, constant.name) if name}
        # A binding may leave out the prefix, such as VK, of the header's constants or of its types.
        prefixes = []
        for groups in ([(name,) for name in self._names], [*structs, *((name,) for name in header.enums)]):
            affixes = find_affixes(groups, [(name,) for name in binding])
            prefixes += [affix[:-1] for affix in affixes if affixes[affix] and affix.endswith("_")]
        self._prefix = re.compile(rf"^(?i:{'|'.join(prefixes)})(_|(?=[A-Z][a-z]))" if prefixes else "^")
        self._enum_values = {name: value for enum in header.enums.values() for name, value in enum.items()}
        self._names_by_key = self._by_key({name: name for name in self._names})
        self._enums_by_key = {self._key(name): enum for name, enum in header.enums.items()}
        self._short_names: dict[int, dict[str, str]] = {}

    def enum_of(self, constant: BindingConstant) -> Mapping[str, int]:
        """Return the members of the C enum that corresponds to a constant's owner, if there is one."""
        return self._enums_by_key.get(self._key(constant.owner), {}) if constant.owner else {}

    def find(self, constant: BindingConstant) -> str | None:
        """Return a constant's name in the header, or None."""
        name, enum = constant.name, self.enum_of(constant)
        without_owner = name.removeprefix(f"{constant.owner}_")
        for candidate in (name, without_owner, name.removesuffix("_")):
            if candidate in enum or (constant.is_standalone and candidate in self._names):
                return candidate
        if enum and (member := self._members_by_key(enum).get(self._key(without_owner))):
            return member
        for key in self._keys_with_owner(constant.owner, name):
            found = self._names_by_key.get(key)
            # A member of one enum never matches a member of another enum, whatever it is called.
            if found and (not enum or found in enum or found not in self._enum_values):
                return found
        if name in self._names and (not enum or "_" in name):
            return name
        found = self._names_by_key.get(self._key(name))
        if found and (constant.is_standalone or ("_" in name and found not in self._enum_values)):
            return found
        return None

    def _keys_with_owner(self, owner: str, name: str) -> Iterator[str]:
        """Yield the keys of MODE_NAME and MODE_NAME_KHR, for the constant NAME of ModeKHR or ModeFlagsKHR."""
        if not owner:
            return
        # A name cannot start with a digit, so a binding puts a word before it.
        for bare_name in dict.fromkeys([name, re.sub(r"^[A-Z]*_(?=\d)", "", name)]):
            for bare_owner in dict.fromkeys([owner, re.sub(r"(?i)flag_?(s|bits)?", "_", owner)]):
                parts = words(self._prefix.sub("", bare_owner))
                yield self._key("_".join([*parts, bare_name]))
                if parts and parts[-1].isupper():  # A vendor's suffix.
                    yield self._key("_".join([*parts[:-1], bare_name, parts[-1]]))
                    yield self._key("_".join([*parts[:-1], bare_name]))

    def _members_by_key(self, enum: Mapping[str, int]) -> dict[str, str]:
        """Index an enum's members by their whole names, and by their names without the first words that all share."""
        if id(enum) not in self._short_names:
            parts = {name: words(name) for name in enum}
            columns = zip(*(name_parts[:-1] for name_parts in parts.values()), strict=False)
            shared = list(takewhile(lambda column: len(set(column)) == 1, columns))
            index = self._short_names[id(enum)] = {}
            for count in reversed(range(len(shared) + 1)):
                index |= self._by_key({name: "_".join(parts[name][count:]) for name in enum})
        return self._short_names[id(enum)]

    def _key(self, name: str) -> str:
        """Return a name without its prefix or style. Vulkan's bindings also drop _BIT, and call FlagBits Flags."""
        bare_name = re.sub(r"_BIT(?=$|_[A-Z]+$)", "", self._prefix.sub("", name))
        return plain_name(bare_name).replace("flagbits", "flags")

    def _by_key(self, spellings: Mapping[str, str]) -> dict[str, str]:
        """Index names by the keys of their spellings. A key that two different values share maps to ""."""
        index: dict[str, str] = {}
        for name, spelling in spellings.items():
            key = self._key(spelling)
            earlier = index.setdefault(key, name)
            if self._enum_values.get(earlier, earlier) != self._enum_values.get(name, name):
                index[key] = ""
        return index


def is_same_value(first: SizedInteger, second: SizedInteger) -> bool:
    """Return whether two values are equal, or differ only in signedness.

    >>> is_same_value((-1, 32), (2**32 - 1, 32)), is_same_value((300, 32), (44, 8))
    (True, False)
    """
    (low, _), (high, bits) = sorted([first, second])
    return low == high or (low < 0 and bits > 0 and high - low == 2**bits)
