"""Add instructions that follow undefined values to where they matter: a store, an index or a branch.

A variable that a thread never assigned is undefined, and so is a shuffle from an inactive lane. It is harmless to
make such a value or to compute with it. So each register that may hold one gets a shadow register, which holds its
origin: the number of the reason in `Program.origins`, or 0 if it is defined. A `use` instruction checks the origin.
"""

import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from explainer.simulator.frontend import flow
from explainer.simulator.frontend.arithmetic import choose
from explainer.simulator.frontend.builder import Builder
from explainer.simulator.frontend.ir import BasicBlock, Immediate, Instruction, Numbers, Operand, Site


def track(builder: Builder, blocks: list[BasicBlock]) -> None:
    """Add the shadow registers and their instructions to a program."""
    dependants: dict[Any, list[Any]] = defaultdict(list)
    for operation, targets, operands, _ in flow.instructions_of(blocks, ("copy", "compute")):
        for position, operand in enumerate(operands):
            dependants[operand] += [targets[position]] if operation == "copy" else targets
    undefined = [block.results[0] for block in blocks if _is_shuffle(block)]
    for operand, registers in dependants.items():
        if isinstance(operand, Immediate) and operand.origin:
            undefined += registers
    if not undefined:
        return
    tracked = sorted(flow.reachable(undefined, dependants.__getitem__), key=lambda register: register.number)
    shadows = _Shadows(builder, {register: builder.register(np.int32) for register in tracked})
    for block in blocks:
        block.instructions = [new for old in block.instructions for new in (*shadows.before(old), old)]
        shadows.add_to_end(block)


def _is_shuffle(block: BasicBlock) -> bool:
    return block.end == "collective" and block.detail[1].name.startswith("shfl")


@dataclass
class _Shadows:
    builder: Builder
    shadows: dict[Any, Any]

    def before(self, instruction: Instruction) -> Iterator[Instruction]:
        """Yield the instructions that check the origins of this one's operands, or pass them to its results."""
        operation, targets, operands, detail = instruction
        if operation in ("index", "store", "atomic"):
            yield from self._checks(detail.site if operation == "index" else detail, operands)
        elif operation == "copy":
            pairs = zip(targets, operands, strict=True)
            copies = {self.shadows[to]: self._origin(source) for to, source in pairs if to in self.shadows}
            if copies:
                yield Instruction("copy", tuple(copies), tuple(copies.values()))
        elif operation == "compute" and targets[0] in self.shadows:
            rule: Any = _any_origin
            inputs = tuple(map(self._origin, operands))
            if detail in (choose, operator.mul, operator.and_):  # These may ignore an undefined operand.
                rule, inputs = _origin_of_choice if detail is choose else _origin_of_masked, operands + inputs
            for target in targets:
                yield Instruction("compute", (self.shadows[target],), inputs, rule)

    def add_to_end(self, block: BasicBlock) -> None:
        """Check the operands of a block's end. A shuffle's value is not checked, but takes its origin along."""
        site, checked = Site("step", block.location or self.builder.location), block.operands
        if _is_shuffle(block):
            mask, value, lane = block.operands
            reason = f"the shuffle on line {site.location.line} read it from an inactive lane"
            block.operands += (self._origin(value), Immediate(np.int32(self.builder.origin(reason))))
            block.results += (self.shadows[block.results[0]],)
            checked = (mask, lane)
        block.instructions += self._checks(site, checked)

    def _origin(self, operand: Operand) -> Any:
        if isinstance(operand, Immediate):
            return Immediate(np.int32(operand.origin))
        return self.shadows.get(operand, Immediate(np.int32(0)))

    def _checks(self, site: Site, operands: Iterable[Operand]) -> Iterator[Instruction]:
        for operand in dict.fromkeys(operands):
            if operand in self.shadows:
                yield Instruction("use", (), (self.shadows[operand],), Site("step", site.location))


def _any_origin(*origins: Numbers) -> Numbers:
    """A result is undefined if any operand is. A scalar 0 is skipped, for speed."""
    return reduce(lambda one, other: np.maximum(one, other) if other.ndim or other else one, origins)


def _origin_of_choice(
    condition: Numbers, _if_true: Numbers, _if_false: Numbers, *origins: Numbers
) -> Numbers:
    """The value that was not chosen does not matter."""
    return _any_origin(origins[0], choose(condition, *origins[1:]))


def _origin_of_masked(left: Numbers, right: Numbers, left_origin: Numbers, right_origin: Numbers) -> Numbers:
    """`x * 0` and `x & 0` are defined whatever x is. That is not so for floats, because x may be NaN."""
    origin = _any_origin(left_origin, right_origin)
    if left.dtype.kind in "fc" or not (origin.ndim or origin):
        return origin
    has_defined_zero = ((left == 0) & (left_origin == 0)) | ((right == 0) & (right_origin == 0))
    return choose(has_defined_zero, np.int32(0), origin)
