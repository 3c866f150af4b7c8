"""Follow values that may be undefined to where they matter: a store, an index or a branch.

An unassigned variable is undefined, and so is a shuffle from a lane that takes no part. Making one is harmless,
and so is computing with it. So each register that one can reach gets a second, which holds the number of its
cause or else 0, and a `use` instruction looks at that.
"""

import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any

import numpy as np

from explainer.simulator.frontend import flow
from explainer.simulator.frontend.arithmetic import choose
from explainer.simulator.frontend.builder import Code
from explainer.simulator.frontend.ir import (
    BasicBlock,
    Constant,
    Instruction,
    Numbers,
    Operand,
    Register,
    Site,
)

DEFINED = Constant(np.int32(0))


def track(code: Code, blocks: list[BasicBlock]) -> None:
    """Add the registers and instructions to a program."""
    reaches: dict[Operand, list[Register]] = defaultdict(list)
    start = [block.results[0] for block in blocks if _is_shuffle(block)]
    for each in (each for block in blocks for each in block.instructions):
        for position, operand in enumerate(each.operands if each.operation in ("copy", "compute") else ()):
            reaches[operand] += each.targets if each.operation == "compute" else [each.targets[position]]
            start += reaches[operand] if isinstance(operand, Constant) and operand.origin else []
    suspects = sorted(flow.closure(start, reaches), key=lambda register: register.number)
    tracker = _Tracker({register: code.register(np.int32) for register in suspects}, code)
    for block in blocks if suspects else ():
        block.instructions = [added for each in block.instructions for added in tracker.with_origins(each)]
        tracker.end(block)


def _is_shuffle(block: BasicBlock) -> bool:
    return block.end == "collective" and block.detail[1].name.startswith("shfl")


class _Tracker:
    def __init__(self, origins: dict[Any, Register], code: Code) -> None:
        self._origins, self._code = origins, code

    def _origin(self, operand: Operand) -> Operand:
        if isinstance(operand, Constant):
            return Constant(np.int32(operand.origin))
        return self._origins.get(operand, DEFINED)

    def _uses(self, site: Site, operands: Iterable[Operand]) -> Iterator[Instruction]:
        for operand in dict.fromkeys(operands):
            if operand in self._origins:
                yield Instruction("use", (), (self._origins[operand],), Site("step", site.location))

    def with_origins(self, instruction: Instruction) -> Iterator[Instruction]:
        operation, targets, operands, detail = instruction
        if operation in ("index", "store", "atomic"):
            yield from self._uses(detail.site if operation == "index" else detail, operands)
        elif operation == "copy":
            if pairs := [pair for pair in zip(targets, operands, strict=True) if pair[0] in self._origins]:
                sources = tuple(self._origin(source) for _, source in pairs)
                yield Instruction("copy", tuple(self._origins[target] for target, _ in pairs), sources)
        elif operation == "compute" and targets[0] in self._origins:
            origins = tuple(map(self._origin, operands))
            rule = (
                _chosen
                if detail is choose
                else _unless_zero
                if detail in (operator.mul, operator.and_)
                else None
            )
            for target in targets:
                given = (*operands, *origins) if rule else origins
                yield Instruction("compute", (self._origins[target],), given, rule or _any)
        yield instruction

    def end(self, block: BasicBlock) -> None:
        """A shuffle passes its value's origin on with the value. Any other end uses its operands."""
        site, used = Site("step", block.location or self._code.location), block.operands
        if _is_shuffle(block):
            mask, value, amount = block.operands
            cause = f"the shuffle on line {site.location.line} took it from a lane that takes no part"
            block.operands += (self._origin(value), Constant(np.int32(self._code.origin(cause))))
            block.results, used = (*block.results, self._origins[block.results[0]]), (mask, amount)
        block.instructions += self._uses(site, used)


def _any(*origins: Numbers) -> Numbers:
    return reduce(lambda one, other: np.maximum(one, other) if other.ndim or other else one, origins)


def _chosen(condition: Numbers, _: Numbers, __: Numbers, *origins: Numbers) -> Numbers:
    return _any(origins[0], choose(condition, *origins[1:]))


def _unless_zero(left: Numbers, right: Numbers, of_left: Numbers, of_right: Numbers) -> Numbers:
    """Masking with a zero that is defined gives a zero that is defined. A float may be NaN, which survives that."""
    origin = _any(of_left, of_right)
    if left.dtype.kind in "fc" or not (origin.ndim or origin):
        return origin
    return choose(((left == 0) & (of_left == 0)) | ((right == 0) & (of_right == 0)), np.int32(0), origin)
