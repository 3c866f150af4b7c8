"""Evaluate the attributes that affect a layout or a symbol: `cfg`, `cfg_attr`, `repr` and `link_name`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

from explainer.base.report import InputError
from explainer.layouts.rust.builtins import INTEGERS
from explainer.layouts.rust.syntax import COMMENTS, Node, Origin, syntax_error, text_of
from explainer.layouts.targets import Target

KNOWN_REPRS = {name.lower(): name for name in ("C", "transparent", "packed", "align", *INTEGERS)}
MAX_ALIGN = 1 << 29


class Clause(NamedTuple):
    """One clause of an attribute: `name`, `name = "value"` or `name(arguments)`."""

    name: str
    value: str | None
    arguments: "list[Clause]"


class Repr(NamedTuple):
    """All of an item's `repr` attributes together."""

    is_c: bool = False
    is_transparent: bool = False
    integer: str | None = None
    pack: int | None = None
    align: int = 1


class UndecidedCfg(InputError):
    """A `cfg` that depends on the build and not on the target."""


@dataclass(frozen=True)
class Build:
    """A target, with the user's Cargo features and cfg flags. `features` is None if the user gave none."""

    target: Target
    features: frozenset[str] | None
    flags: Mapping[str, bool]

    def is_present(self, attributes: Sequence[Node]) -> bool:
        """Return whether every `cfg` among the attributes holds."""
        conditions = self._arguments(attributes, "cfg")
        return not conditions or self._holds(Clause("all", None, conditions))

    def symbol(self, attributes: Sequence[Node]) -> str | None:
        """Return the name by which a function is linked, if an attribute gives one."""
        given = (*self._expanded(attributes, "link_name"), *self._expanded(attributes, "export_name"))
        # bindgen starts a name with the byte 1 so that the linker uses it unchanged.
        return next((re.sub(r"^\\(u\{1\}|x01)", "", clause.value) for clause in given if clause.value), None)

    def repr(self, attributes: Sequence[Node]) -> Repr:
        """Return what the `repr` attributes ask for."""
        found = Repr()
        for hint in self._arguments(attributes, "repr"):
            if hint.name == "C":
                found = found._replace(is_c=True)
            elif hint.name == "transparent":
                found = found._replace(is_transparent=True)
            elif hint.name in INTEGERS:
                found = found._replace(integer=hint.name)
            elif hint.name == "packed":
                found = found._replace(pack=_power_of_two(hint) if hint.arguments else 1)
            elif hint.name == "align":
                found = found._replace(align=max(found.align, _power_of_two(hint)))
            elif hint.name != "Rust":
                matches = get_close_matches(hint.name.lower(), KNOWN_REPRS, n=1)
                near = f"; did you mean repr({KNOWN_REPRS[matches[0]]})?" if matches else ""
                raise InputError(f"repr({hint.name}) is not supported{near}")
        if found.pack and found.align > 1:
            raise InputError("Rust does not allow repr(packed) and repr(align) on one type")
        return found

    def _arguments(self, attributes: Sequence[Node], name: str) -> list[Clause]:
        return [argument for clause in self._expanded(attributes, name) for argument in clause.arguments]

    def _expanded(self, attributes: Sequence[Node], name: str) -> Iterator[Clause]:
        """Yield the attributes of one name, including those inside any `cfg_attr` that holds."""
        pending = []
        for node in attributes:
            if name.encode() in (node.text or b""):
                if node.type == "ERROR" or node.has_error:
                    raise InputError(f"an attribute has {syntax_error(node, Origin())}")
                pending += _clauses([token for child in node.named_children for token in child.children])
        for clause in pending:
            if clause.name == name:
                yield clause
            elif clause.name == "unsafe":
                pending += clause.arguments
            elif _may_expand_to(clause, name) and self._holds(clause.arguments[0]):
                pending += clause.arguments[1:]

    def _holds(self, condition: Clause) -> bool:
        name, value, arguments = condition
        if name == "not" and len(arguments) == 1:
            return not self._holds(arguments[0])
        if name in ("all", "any"):
            # One argument can decide the result, even if another is undecided.
            decisive, undecided = name == "any", None
            for argument in arguments:
                try:
                    if self._holds(argument) == decisive:
                        return decisive
                except UndecidedCfg as error:
                    undecided = error
            if undecided:
                raise undecided
            return not decisive
        spelling = name if value is None else f'{name}="{value}"'
        known = {"true": True, "false": False, "test": False, "doc": False}
        known |= {family: self.target.cfg["target_family"] == family for family in ("unix", "windows")}
        known |= {flag.replace(" ", ""): is_set for flag, is_set in self.flags.items()}
        if spelling in known:
            return known[spelling]
        if name in self.target.cfg:
            return self.target.cfg[name] == value
        if name == "feature" and self.features is not None:
            return value in self.features
        if name == "feature":
            option = f"features=[{value!r}] or features=[] (--features)"
        else:
            option = f"cfg={{{spelling!r}: True}} or False (--cfg)"
        raise UndecidedCfg(f"cfg({spelling}) does not follow from the target. Give parse_rust {option}")


def _clauses(tokens: list[Node]) -> list[Clause]:
    clauses: list[Clause] = []
    is_first_token = True
    for token in tokens:
        if token.type == ",":
            is_first_token = True
        elif token.type in (*COMMENTS, "(", ")", "="):
            continue
        elif is_first_token:
            clauses.append(Clause(text_of(token), None, []))
            is_first_token = False
        elif token.type == "token_tree":
            clauses[-1] = clauses[-1]._replace(arguments=_clauses(token.children))
        else:
            clauses[-1] = clauses[-1]._replace(value=text_of(token).strip('"'))
    return clauses


def _may_expand_to(clause: Clause, name: str) -> bool:
    """Return whether a clause is a `cfg_attr` that holds an attribute of some name."""
    inner = clause.arguments[1:] if clause.name == "cfg_attr" else []
    return any(held.name == name or _may_expand_to(held, name) for held in inner)


def _power_of_two(hint: Clause) -> int:
    written = hint.arguments[0].name if len(hint.arguments) == 1 else ""
    number = int(written, 0) if re.fullmatch(r"[1-9]\d*|0x[\da-fA-F]+", written) else 0
    if number.bit_count() != 1 or number > MAX_ALIGN:
        raise InputError(f"repr({hint.name}({written})) needs a power of two, up to 2^29")
    return number
