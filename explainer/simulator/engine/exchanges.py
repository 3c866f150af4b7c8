"""What each thread gets from a vote, a shuffle or a match, once its whole group has come."""

import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from explainer.simulator.engine.events import Indices
from explainer.simulator.frontend.arithmetic import bits_of
from explainer.simulator.frontend.ir import WARP_SIZE, Numbers


class Members(NamedTuple):
    """The threads that have come: each one's group, and its lane."""

    groups: Indices
    lanes: Indices

    def total(self, values: Numbers) -> Indices:
        """Return the sum of the values over each thread's group."""
        return np.bincount(self.groups, values).astype(np.int64)[self.groups]

    def ballot(self, votes: Numbers) -> Indices:
        """Return the bits of the lanes in each one's group that vote yes."""
        return self.total(votes << self.lanes)

    def match(self, values: Numbers) -> Indices:
        """Return the bits of the lanes in each one's group that have its value."""
        kinds = np.unique(bits_of(values), return_inverse=True)[1]
        alike = np.unique(self.groups * len(values) + kinds, return_inverse=True)[1]
        return self._replace(groups=alike).ballot(np.True_)


def _shuffle(source: Callable[..., Indices], members: Members, *operands: Numbers) -> tuple[Numbers, Numbers]:
    """Return each lane's source's value, and its origin if it is undefined. Past the warp's end a lane gets its own."""
    _, values, amounts, origins, if_absent = operands
    own, sources = np.arange(len(values)), source(members.lanes, amounts % WARP_SIZE)
    positions = np.full((members.groups.max() + 1, WARP_SIZE), -1)
    positions[members.groups, members.lanes] = own
    found = np.where(
        (sources >= 0) & (sources < WARP_SIZE), positions[members.groups, sources % WARP_SIZE], own
    )
    return values[np.where(found < 0, own, found)], np.where(found < 0, if_absent, origins[found])


def _match_all(members: Members, _: Numbers, values: Numbers) -> tuple[Numbers, Numbers]:
    present = members.ballot(np.True_)
    agree = members.match(values) == present
    return np.int32(present * agree), agree


# A warp's operands start with its mask.
EXCHANGES: dict[str, Callable[..., tuple[Numbers, ...]]] = {
    "barrier": lambda *_: (),
    "count": lambda members, votes: (np.int32(members.total(votes != 0)),),
    "and": lambda members, votes: (np.int32(members.total(votes == 0) == 0),),
    "or": lambda members, votes: (np.int32(members.total(votes != 0) > 0),),
    "ballot": lambda members, _, votes: (np.int32(members.ballot(votes)),),
    "all": lambda members, _, votes: (members.total(~votes) == 0,),
    "any": lambda members, _, votes: (members.total(votes) != 0,),
    "eq": lambda members, _, votes: ((members.total(votes) == 0) | (members.total(~votes) == 0),),
    "shfl": partial(_shuffle, lambda _, lane: lane),
    "shfl_up": partial(_shuffle, operator.sub),
    "shfl_down": partial(_shuffle, operator.add),
    "shfl_xor": partial(_shuffle, operator.xor),
    "match_any": lambda members, _, values: (np.int32(members.match(values)),),
    "match_all": _match_all,
}
