"""Our IR: basic blocks of named operations on registers. It needs no numba.

A register holds one number for each thread. Anything larger, such as a tuple or an array's shape and strides, is
taken apart into registers as it is translated. A device function becomes part of its caller.
"""

from dataclasses import dataclass, field
from math import prod
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from explainer.base.locations import Location

WARP_SIZE = 32
ATOMICS = ("add", "sub", "max", "min", "nanmax", "nanmin", "and_", "or_", "xor", "exch", "inc", "dec", "cas")
ACCESSES = ("load", "store", "atomic")
EFFECTS = (*ACCESSES, "index", "declare", "fence", "print", "active_mask", "use", "breakpoint")
"""The operations that run whether or not their result is needed."""
MARKS = ("frame", "line", "resume", "variable")
"""The operations that tie the program to its source. They run only for a listener that asks for them."""

Numbers: TypeAlias = Any
"""A value for each of some threads: a NumPy array, or one NumPy scalar where it is the same for all."""


@dataclass(eq=False)
class Site:
    """One instruction of a kernel: a `read`, `write`, `atomic`, `barrier`, `warp` or any other `step`."""

    kind: str
    location: Location
    dtype: Any = None
    operation: str = ""
    """Which atomic it is."""
    is_used: bool = True
    """Whether anything depends on an atomic's result."""

    @property
    def reads(self) -> bool:
        """Whether what was in memory matters to it."""
        return self.kind == "read" or (self.kind == "atomic" and (self.is_used or self.operation != "exch"))


@dataclass(frozen=True, eq=False)
class Register:
    """A uniform one is the same for all threads, and is worked out once, before the kernel starts."""

    number: int
    is_uniform: bool = False


@dataclass(frozen=True, eq=False)
class Constant:
    """A value that is known now. One that `is_memory` is the number of an array in the launch's list."""

    value: Any
    is_memory: bool = False
    origin: int = 0
    """For a value that is undefined, the place of its cause in `Program.origins`."""


Operand: TypeAlias = Register | Constant


class Instruction(NamedTuple):
    """`targets = operation(detail, *operands)`.

    | Operation                            | Detail         | Operands                                        |
    | copy, compute                        | a function     | its arguments                                   |
    | argument, position, dynamic_length   | which          |                                                 |
    | index                                | an Indexing    | memory, offset, and each index, length, stride  |
    | load, store, atomic                  | a Site         | memory, offset, any value, any value expected   |
    | declare                              |                | a local memory                                  |
    | fence, print, active_mask            | scope, format  | what is printed                                 |
    | use                                  | a Site         | the origin of a value, or 0 if it is defined    |
    | frame, leave, line, resume           | a Location     |                                                 |
    | variable                             | a Variable     | what it holds                                   |
    """

    operation: str
    targets: tuple[Register, ...]
    operands: tuple[Operand, ...]
    detail: Any = None


class Indexing(NamedTuple):
    """`signs` says of each axis of a view whether its index is signed, or is None where it has no index."""

    site: Site
    signs: tuple[bool | None, ...]


class Form(NamedTuple):
    """How operands make up a `number`, an `array`, a `tuple` or an `optional`."""

    kind: str
    parts: tuple["Form", ...] = ()
    fields: tuple[str, ...] = ()
    ndim: int = 0
    type_name: str = ""


class Variable(NamedTuple):
    """An assignment to one of the user's variables."""

    name: str
    location: Location
    form: Form


class Collective(NamedTuple):
    """What a `warp`, a `block` or the `grid` does together. A warp's first operand is its mask."""

    name: str
    scope: str

    @property
    def orders_memory(self) -> bool:
        """A barrier does. A warp's vote or shuffle does not."""
        return self.scope != "warp" or self.name == "barrier"


@dataclass(eq=False)
class BasicBlock:
    """Instructions, and then an `end`: jump, branch, collective, call, return, exit, or a loop's enter or turn."""

    instructions: list[Instruction] = field(default_factory=list)
    end: str = "exit"
    successors: list["BasicBlock"] = field(default_factory=list)
    operands: tuple[Operand, ...] = ()
    results: tuple[Register, ...] = ()
    detail: Any = None
    location: Location | None = None


@dataclass(frozen=True, eq=False)
class Loop:
    """What the engine must know of a loop."""

    site: Site
    may_spin: bool
    """Whether it is a `while` that uses an atomic's result, and so may be waiting for another thread."""
    reads_memory: bool
    exits: tuple[BasicBlock, ...]
    """The branches that leave it. If a condition is a comparison, the two numbers compared come after it."""
    state: tuple[Register, ...]
    """What one turn hands on to the next."""


class Declared(NamedTuple):
    """A shared, local or constant array of the kernel's own. Only a constant one has `values`."""

    name: str
    space: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    values: Any = None
    alignment: int = 1

    @property
    def size(self) -> int:
        """The bytes of one copy."""
        return prod(self.shape) * self.dtype.itemsize

    @property
    def is_dynamic(self) -> bool:
        """Whether it is the shared memory whose size the launch gives."""
        return self.space == "shared" and self.shape == (0,)


@dataclass(frozen=True, eq=False)
class Program:
    """A kernel for one set of argument types. Memories are numbered: the arguments' first, and then `declared`."""

    blocks: list[BasicBlock]
    """The first works out what is the same all through a launch."""
    zeros: list[Any]
    declared: dict[int, Declared]
    read_memories: set[int]
    changed_memories: set[int]
    finest_view: int
    features: frozenset[str]
    origins: list[str]
    """Each way in which a value can be undefined, in words."""
    deciding_atomic: Site | None
    """An atomic whose result decides a branch or an index."""
    sources: tuple[CodeType, ...]
    """The kernel's function, and then those that it calls."""

    def source_of(self, location: Location) -> CodeType:
        """Return the function that a line is in."""
        named = (each for each in self.sources if (each.co_filename, each.co_name) == location[:2])
        return max(named, key=lambda each: (each.co_firstlineno <= location.line, each.co_firstlineno))


def c_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """Return the strides of a contiguous array.

    >>> c_strides((2, 3), 4)
    (12, 4)
    """
    return tuple(itemsize * prod(shape[axis + 1 :]) for axis in range(len(shape)))
