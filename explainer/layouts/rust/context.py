"""What constants and declarations ask of the resolver. Types and constants can each contain the other."""

from contextlib import AbstractContextManager
from typing import Protocol

from tree_sitter import Node

from explainer.layouts.parts import Scalar, Type
from explainer.layouts.rust.attributes import Build
from explainer.layouts.rust.index import Item
from explainer.layouts.rust.names import Names, Scope
from explainer.layouts.targets import Target


class Types(Protocol):
    """See `Resolver`."""

    names: Names
    build: Build
    target: Target
    values: dict[int, tuple[int, Scalar]]
    enums: dict[int, tuple[dict[str, int], Scalar]]

    def resolve(self, node: Node, scope: Scope) -> Type: ...
    def question(self, what: str) -> AbstractContextManager[None]: ...
    def deeper(self) -> AbstractContextManager[None]: ...
    def inside(self, item: Item) -> AbstractContextManager[None]: ...
