"""The part of `TypeResolver` that the files below it call back. Types and constants can each contain the other."""

from contextlib import AbstractContextManager
from typing import Protocol

from explainer.layouts.parts import Scalar, Type
from explainer.layouts.rust.attributes import Build
from explainer.layouts.rust.index import Item
from explainer.layouts.rust.names import NameResolver, TypeScope
from explainer.layouts.rust.syntax import Node
from explainer.layouts.targets import Target


class Resolver(Protocol):
    """See `TypeResolver` for the meaning of each member."""

    names: NameResolver
    build: Build
    target: Target
    values: dict[int, tuple[int, Scalar]]
    enums: dict[int, tuple[dict[str, int], Scalar]]

    def resolve(self, node: Node, scope: TypeScope) -> Type: ...
    def query(self, subject: str) -> AbstractContextManager[None]: ...
    def step(self) -> AbstractContextManager[None]: ...
    def inside(self, item: Item) -> AbstractContextManager[None]: ...
