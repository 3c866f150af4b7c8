"""Read the places of a struct's members from the debug information in LLVM's assembly.

It describes each type once. clang's record dump does not: it repeats a nested struct in full for every field.
"""

import re
from typing import NamedTuple

NODE = re.compile(r"^(!\d+) = (.*)$", re.MULTILINE)
ENTRY = re.compile(r'(\w+): ("[^"]*"|[^,)]*)')


class Place(NamedTuple):
    """Where a member is, in bits. `align` is 0 unless an attribute sets it, and `type` is a node's number."""

    offset: int
    size: int
    align: int
    type: str


class DebugInfo:
    """The numbered nodes, such as `!7 = !DIDerivedType(tag: DW_TAG_member, baseType: !8, size: 32)`."""

    def __init__(self, assembly: str) -> None:
        self._texts: dict[str, str] = dict(NODE.findall(assembly))
        self._nodes = {number: dict(ENTRY.findall(text)) for number, text in self._texts.items()}
        self.named = {node.get("name", "").strip('"'): number for number, node in self._nodes.items()}

    def members(self, struct: str) -> list[Place]:
        """Return the members of a struct or union, without its unnamed bit-fields."""
        listed = self._texts[self._behind_typedefs(struct)["elements"]]
        nodes = (self._nodes[number] for number in re.findall(r"!\d+", listed))
        return [
            Place(
                int(node.get("offset", 0)),
                int(node.get("size", 0)),
                int(node.get("align", 0)),
                node["baseType"],
            )
            for node in nodes
            if node.get("tag") == "DW_TAG_member" and "DIFlagStaticMember" not in node.get("flags", "")
        ]

    def size(self, kind: str) -> int:
        """Return the size of a type in bytes."""
        return int(self._behind_typedefs(kind).get("size", 0)) // 8

    def _behind_typedefs(self, kind: str) -> dict[str, str]:
        node = self._nodes[kind]
        while "baseType" in node and "elements" not in node:
            node = self._nodes[node["baseType"]]
        return node
