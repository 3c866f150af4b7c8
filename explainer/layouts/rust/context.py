"""What constants and declarations ask of the resolver. Types and constants can each contain the other."""

from contextlib import AbstractContextManager
from typing import Protocol

from tree_sitter import Node

from explainer.layouts.parts import Type
from explainer.layouts.rust.attributes import Build
from explainer.layouts.rust.names import Names, Scope
from explainer.layouts.rust.syntax import Item, Path
from explainer.layouts.targets import Target


class Types(Protocol):
    """See `Resolver`."""

    names: Names
    build: Build
    target: Target
    values: dict[int, int]

    def resolve(self, node: Node, scope: Scope) -> Type: ...
    def find_type(self, path: Path, arguments: list[Node], scope: Scope) -> Type: ...
    def deeper(self) -> AbstractContextManager[None]: ...
    def inside(self, item: Item) -> AbstractContextManager[None]: ...
