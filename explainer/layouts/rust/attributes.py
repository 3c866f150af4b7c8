"""What `cfg`, `cfg_attr` and `repr` say, on one target."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

from tree_sitter import Node

from explainer.base.report import InputError
from explainer.layouts.rust.builtins import PRIMITIVES
from explainer.layouts.rust.syntax import COMMENTS, Origin, syntax_error, text_of
from explainer.layouts.targets import Target

INTEGER_REPRS = re.compile(r"[iu](8|16|32|64|128|size)")
MAX_ALIGN = 1 << 29


class Meta(NamedTuple):
    """One clause of an attribute: `name`, `name = "value"` or `name(arguments)`."""

    name: str
    value: str | None
    arguments: "list[Meta]"


class Repr(NamedTuple):
    """All of an item's `repr` attributes together."""

    is_c: bool = False
    is_transparent: bool = False
    integer: str | None = None
    pack: int | None = None
    align: int = 1


class Undecidable(InputError):
    """A `cfg` that depends on the build and not on the target."""


@dataclass(frozen=True)
class Build:
    """A target, with what the user has said of the build. `features` is None where nothing was said."""

    target: Target
    features: frozenset[str] | None
    flags: Mapping[str, bool]

    def is_present(self, attributes: Sequence[Node]) -> bool:
        """Return whether every `cfg` among the attributes holds."""
        conditions = [argument for meta in self._expanded(attributes, "cfg") for argument in meta.arguments]
        return not conditions or self._holds(Meta("all", None, conditions))

    def symbol(self, attributes: Sequence[Node]) -> str | None:
        """Return the name by which a function is linked, if an attribute gives one."""
        given = (*self._expanded(attributes, "link_name"), *self._expanded(attributes, "export_name"))
        # bindgen starts a name with the byte 1 to have it taken just as it is.
        return next((re.sub(r"^\\(u\{1\}|x01)", "", meta.value) for meta in given if meta.value), None)

    def repr(self, attributes: Sequence[Node]) -> Repr:
        """Return what the `repr` attributes ask for."""
        found = Repr()
        for hint in (argument for meta in self._expanded(attributes, "repr") for argument in meta.arguments):
            if hint.name == "C":
                found = found._replace(is_c=True)
            elif hint.name == "transparent":
                found = found._replace(is_transparent=True)
            elif INTEGER_REPRS.fullmatch(hint.name):
                found = found._replace(integer=hint.name)
            elif hint.name == "packed":
                found = found._replace(pack=_power_of_two(hint) if hint.arguments else 1)
            elif hint.name == "align":
                found = found._replace(align=max(found.align, _power_of_two(hint)))
            elif hint.name != "Rust":
                known = {
                    each.lower(): each for each in ("C", "transparent", "packed", "align", *PRIMITIVES[:12])
                }
                near = "".join(
                    f"; did you mean repr({known[each]})?"
                    for each in get_close_matches(hint.name.lower(), known, 1)
                )
                raise InputError(f"repr({hint.name}) is not supported{near}")
        if found.pack and found.align > 1:
            raise InputError("Rust does not allow repr(packed) and repr(align) on one type")
        return found

    def _expanded(self, attributes: Sequence[Node], name: str) -> Iterator[Meta]:
        """Yield the attributes of one name, from under any `cfg_attr` that holds."""
        pending = []
        for node in attributes:
            if name.encode() in (node.text or b""):
                if node.type == "ERROR" or node.has_error:
                    raise InputError(f"an attribute has {syntax_error(node, Origin())}")
                pending += _clauses([token for child in node.named_children for token in child.children])
        for meta in pending:
            if meta.name == name:
                yield meta
            elif meta.name == "unsafe":
                pending += meta.arguments
            elif (
                meta.name == "cfg_attr"
                and _mentions(meta.arguments[1:], name)
                and self._holds(meta.arguments[0])
            ):
                pending += meta.arguments[1:]

    def _holds(self, condition: Meta) -> bool:
        name, value, arguments = condition
        if name == "not" and len(arguments) == 1:
            return not self._holds(arguments[0])
        if name in ("all", "any"):
            # One argument may settle it, though another cannot be decided.
            settles, undecided = name == "any", None
            for argument in arguments:
                try:
                    if self._holds(argument) == settles:
                        return settles
                except Undecidable as error:
                    undecided = error
            if undecided:
                raise undecided
            return not settles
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
        how = (
            f"features=[{value!r}] or features=[]"
            if name == "feature"
            else f"cfg={{{spelling!r}: True}} or False"
        )
        flag = "--features" if name == "feature" else "--cfg"
        raise Undecidable(f"cfg({spelling}) does not follow from the target. Give parse_rust {how} ({flag})")


def _clauses(tokens: list[Node]) -> list[Meta]:
    clauses: list[Meta] = []
    starts = True
    for token in tokens:
        if token.type == ",":
            starts = True
        elif token.type in (*COMMENTS, "(", ")", "="):
            continue
        elif starts:
            clauses.append(Meta(text_of(token), None, []))
            starts = False
        elif token.type == "token_tree":
            clauses[-1] = clauses[-1]._replace(arguments=_clauses(token.children))
        else:
            clauses[-1] = clauses[-1]._replace(value=text_of(token).strip('"'))
    return clauses


def _mentions(clauses: list[Meta], name: str) -> bool:
    return any(c.name == name or (c.name == "cfg_attr" and _mentions(c.arguments[1:], name)) for c in clauses)


def _power_of_two(hint: Meta) -> int:
    written = hint.arguments[0].name if len(hint.arguments) == 1 else ""
    number = int(written, 0) if re.fullmatch(r"[1-9]\d*|0x[\da-fA-F]+", written) else 0
    if number.bit_count() != 1 or number > MAX_ALIGN:
        raise InputError(f"repr({hint.name}({written})) needs a power of two, up to 2^29")
    return number
