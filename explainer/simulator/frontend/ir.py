"""The intermediate representation (IR): the simple form of a kernel that the engine runs. It needs no numba.

The IR is much like PTX. A program is a list of basic blocks, and a basic block is a list of instructions with no
branch among them. Instructions work on registers, and a register holds one number for each thread. Larger values,
such as tuples, are split into several registers, and device functions are inlined. `out[i] = a[i] + 1` becomes:

    r1 = index(a, 0, i, length, stride)      Check the index, and convert it to an offset in bytes.
    r2 = load(a, r1)
    r3 = compute(r2, 1)                      The instruction's `detail` is the function, here operator.add.
    r4 = index(out, 0, i, length, stride)
    store(out, r4, r3)

A "memory" is the storage behind one array. Instructions refer to it by its number.
"""

from dataclasses import dataclass, field
from math import prod
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from explainer.base.locations import Location

WARP_SIZE = 32
OPEN_BOUND = 2**62  # A slice's missing start or stop is this number, or minus this number.
ATOMICS = ("add", "sub", "max", "min", "nanmax", "nanmin", "and_", "or_", "xor", "exch", "inc", "dec", "cas")
ACCESSES = ("load", "store", "atomic")
# These operations have side effects, so they run even if nothing uses their result.
EFFECTS = (*ACCESSES, "index", "slice_start", "declare", "fence", "print", "active_mask", "use", "breakpoint")
# Marks are debug information: they link the program to its source, and run only if a plugin asks for them.
MARKS = ("frame", "line", "resume", "variable")

# One value for each active thread: a NumPy array, or a NumPy scalar if the value is the same for all of them.
Numbers: TypeAlias = Any


@dataclass(eq=False)
class Site:
    """A place in the program that checks can report on, such as one load or one barrier."""

    kind: str  # "read", "write", "atomic", "barrier", "warp", or "step" for anything else.
    location: Location
    dtype: Any = None
    operation: str = ""  # For an atomic, one of ATOMICS.
    is_used: bool = True  # For an atomic, whether the kernel uses the old value that it returns.

    @property
    def reads(self) -> bool:
        """Whether the outcome of the access depends on what was in memory."""
        return self.kind == "read" or (self.kind == "atomic" and (self.is_used or self.operation != "exch"))


@dataclass(frozen=True, eq=False)
class Register:
    """One number for each thread. A uniform register is the same for all, and is computed once for the launch."""

    number: int
    is_uniform: bool = False


@dataclass(frozen=True, eq=False)
class Immediate:
    """An operand whose value is known at compile time."""

    value: Any
    is_memory: bool = False  # Whether the value is the number of a memory.
    origin: int = 0  # If the value is undefined, the index of the reason in `Program.origins`.


Operand: TypeAlias = Register | Immediate


class Instruction(NamedTuple):
    """`targets = operation(detail, *operands)`, where `detail` is whatever is fixed at compile time.

    | Operation                          | Detail           | Operands                                           |
    | copy                               |                  | a source for each target                           |
    | compute                            | a function       | its arguments                                      |
    | argument, position, dynamic_length | which one to get |                                                    |
    | index                              | an Indexing      | memory, offset, then index, length, stride by axis |
    | slice_start                        | a Site           | memory, offset, the computed start of a slice      |
    | load, store, atomic                | a Site           | memory, offset, value to write, value to compare   |
    | declare                            |                  | the memory of a local array                        |
    | fence, active_mask, breakpoint     | a fence's scope  |                                                    |
    | print                              | a format string  | the values to print                                |
    | use                                | a Site           | why a value is undefined, or 0 (see undefined.py)  |
    | frame, leave (a function)          | its first line   |                                                    |
    | line, resume (a line after a call) | a Location       |                                                    |
    | float64 (only advice reads it)     | the operation    |                                                    |
    | variable                           | a Variable       | its new value                                      |
    """

    operation: str
    targets: tuple[Register, ...]
    operands: tuple[Operand, ...]
    detail: Any = None


class Indexing(NamedTuple):
    """The detail of an `index` instruction."""

    site: Site
    signs: tuple[bool | None, ...]  # For each axis, whether its index is signed, or None if it is sliced.


class Form(NamedTuple):
    """How to put a variable's value back together from its operands, in order to show it."""

    kind: str  # "number", "array", "tuple" or "optional".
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
    """An operation that threads do together, such as a barrier. In a warp, its first operand is the mask."""

    name: str
    scope: str  # "warp", "block" or "grid".

    @property
    def orders_memory(self) -> bool:
        """Whether it makes earlier writes visible to the other threads. A warp's vote or shuffle does not."""
        return self.scope != "warp" or self.name == "barrier"


@dataclass(eq=False)
class BasicBlock:
    """Instructions that run one after another, and an `end` that says where each thread goes next.

    | End        | Meaning                                                         | Detail                       |
    | jump       | Go to the successor.                                            |                              |
    | branch     | Go to successor 0 if operand 0 is true, or else to successor 1. |                              |
    | collective | Wait for the other threads, and then assign `results`.          | a Site and a Collective      |
    | enter      | Start a loop.                                                   | the loop's back_edge block   |
    | back_edge  | Start a loop's next iteration.                                  | a Loop                       |
    | call       | Run the recursive function at successor 1, then go to 0.        | its parameters' registers    |
    | return     | Copy `operands` to `results`, and leave a recursive function.   |                              |
    | exit       | End the thread, perhaps with an exception.                      | a Site, the class, arguments |
    """

    instructions: list[Instruction] = field(default_factory=list)
    end: str = "exit"
    successors: list["BasicBlock"] = field(default_factory=list)
    operands: tuple[Operand, ...] = ()
    results: tuple[Register, ...] = ()
    detail: Any = None
    location: Location | None = None


@dataclass(frozen=True, eq=False)
class Loop:
    """What the engine needs in order to schedule a loop, and to notice that it is infinite."""

    site: Site
    may_spin: bool  # Whether it is a `while` that uses an atomic's result, so may wait for another thread.
    reads_memory: bool
    exits: tuple[BasicBlock, ...]  # The branches out of it. Operands 1 and 2, if any, are what they compare.
    state: tuple[Register, ...]  # The registers that carry values from one iteration to the next.


class DeclaredArray(NamedTuple):
    """A shared, local or constant array that the kernel declares. Only a constant array has `values`."""

    name: str
    space: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    values: Any = None
    alignment: int = 1

    @property
    def size(self) -> int:
        """The size of one copy of the array, in bytes."""
        return prod(self.shape) * self.dtype.itemsize

    @property
    def is_dynamic(self) -> bool:
        """Whether it is dynamic shared memory, whose size is set by the launch."""
        return self.space == "shared" and self.shape == (0,)


@dataclass(frozen=True, eq=False)
class Program:
    """A kernel, compiled for one set of argument types."""

    blocks: list[BasicBlock]  # The first is the prologue, which computes what is fixed for the whole launch.
    zeros: list[Any]  # The value of each register before it is assigned.
    declared: dict[int, DeclaredArray]  # By memory number. The array arguments have the first numbers.
    read_memories: set[int]
    changed_memories: set[int]
    finest_view: int  # The smallest element size, in bytes, that `array.view` gives to any array.
    features: frozenset[str]  # What the kernel uses, such as "grid barrier", "block fence" or "spin".
    origins: list[str]  # Each reason why a value may be undefined, in words.
    deciding_atomic: Site | None  # An atomic whose result affects a branch or an index.
    sources: tuple[CodeType, ...]  # The kernel's code, and then that of the device functions.

    @property
    def dynamic_memories(self) -> list[int]:
        """The numbers of the dynamic shared arrays."""
        return [number for number, array in self.declared.items() if array.is_dynamic]

    def source_of(self, location: Location) -> CodeType:
        """Return the function that contains a line. Of several with one name, it is the last to start above it."""
        candidates = (code for code in self.sources if (code.co_filename, code.co_name) == location[:2])
        return max(candidates, key=lambda code: (code.co_firstlineno <= location.line, code.co_firstlineno))


def c_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """Return the strides of a C-contiguous array, in bytes.

    >>> c_strides((2, 3), 4)
    (12, 4)
    """
    return tuple(itemsize * prod(shape[axis + 1 :]) for axis in range(len(shape)))
