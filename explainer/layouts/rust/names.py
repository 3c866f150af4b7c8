"""From a path, as it is written in some module, to the item that it means."""

from collections.abc import Mapping
from typing import NamedTuple

from tree_sitter import Node

from explainer.base.report import InputError
from explainer.layouts.rust.attributes import Build, Undecidable
from explainer.layouts.rust.builtins import LIBRARIES
from explainer.layouts.rust.syntax import MAX_DEPTH, Index, Item, Path, text_of


class Scope(NamedTuple):
    """Where a piece of syntax stands: its module, and the generic arguments there, each with its own scope."""

    module: Path
    generics: "Mapping[str, tuple[Node, Scope]]"


class Names:
    """Looks up paths in one index, for one build."""

    def __init__(self, index: Index, build: Build) -> None:
        self.index, self.build = index, build

    def find(self, path: Path, module: Path, is_value: bool = False) -> Item | Path:
        """Return the item that a path means, or else the path that it leaves the file by."""
        table = self.index.values if is_value else self.index.types
        followed: list[Item] = []
        while path[0] not in LIBRARIES and len(followed) < MAX_DEPTH:
            item = self._look_up(table, path, module, followed)
            if item is None:
                break
            if item.imports is None:
                return item
            followed.append(item)
            path, module = item.imports, item.module
        return path

    def present(self, candidates: list[Item]) -> Item | None:
        """Return the one of a path's declarations that this build has."""
        if len(candidates) == 1:
            try:
                return candidates[0] if self.build.is_present(candidates[0].attributes) else None
            except Undecidable:
                return candidates[0]  # A feature decides whether it exists, and not what it is like.
        items = [item for item in candidates if self.build.is_present(item.attributes)]
        items = [item for item in items if item.imports is None] or items
        if len({text_of(item.node) for item in items}) > 1:
            raise InputError(
                f"{items[0].name} is declared twice, on lines {items[0].line} and {items[1].line}"
            )
        return items[0] if items else None

    def _look_up(
        self, table: dict[Path, list[Item]], path: Path, module: Path, followed: list[Item]
    ) -> Item | None:
        def at(full: Path) -> Item | None:
            return self.present([item for item in table.get(full, ()) if item not in followed])

        module, path = _from_root(module, path)
        for depth in range(len(module), -1, -1):
            around = module[:depth]
            imported = [
                (*start, *rest)
                for glob in self.index.globs.get(around, ())
                for start, rest in [_from_root(around, glob)]
            ]
            for prefix in (around, *imported):
                if path and (item := at((*prefix, *path))):
                    return item
        # One file of a crate does not say where it is mounted, so `crate::vk::Bool32` may be its `Bool32`.
        named = self.index.paths_named.get(path[-1], ()) if path else ()
        items = [item for full in named if (item := at(full)) and (item.imports is None or not item.module)]
        if len(path) > 1 and any(item.module for item in items):
            items = [item for item in items if item.module[-1:] in ((), path[-2:-1])]
        if len(items) > 1:
            choices = " or ".join("::".join((*item.module, item.name)) for item in items[:4])
            raise InputError(f"{'::'.join(path)} may be {choices}; write the whole path")
        return items[0] if items else None


def _from_root(module: Path, path: Path) -> tuple[Path, Path]:
    """Apply a path's leading `crate`, `super` and `self` to the module."""
    while path and path[0] in ("crate", "super", "self", "Self"):
        module = () if path[0] == "crate" else module[:-1] if path[0] == "super" else module
        path = path[1:]
    return module, path
