"""The rules of `repr(C)`: there are three."""

from collections.abc import Sequence
from typing import NamedTuple


class Extent(NamedTuple):
    """All that the rules need to know of a type."""

    size: int
    align: int


def round_up(offset: int, align: int) -> int:
    """Return the first multiple of `align` at or after `offset`."""
    return (offset + align - 1) // align * align


def place(fields: Sequence[Extent], least_align: int = 1, is_union: bool = False) -> tuple[list[int], Extent]:
    """Return the fields' offsets, and the size and alignment of the whole.

    >>> place([Extent(1, 1), Extent(8, 8), Extent(4, 4)])
    ([0, 8, 16], Extent(size=24, align=8))
    """
    offsets, end = [], 0
    for field in fields:
        # 1. A field starts at the next multiple of its own alignment. In a union, all start at 0.
        offsets.append(0 if is_union else round_up(end, field.align))
        end = max(end, offsets[-1] + field.size)
    # 2. The whole is as strictly aligned as its strictest field.
    align = max([least_align, *(field.align for field in fields)])
    # 3. Its size is a multiple of that, so that each element of an array is aligned too.
    return offsets, Extent(round_up(end, align), align)


def smallest_order(fields: Sequence[Extent]) -> list[int]:
    """Return the fields' positions, strictest first.

    A size is a multiple of its alignment, and alignments are powers of two, so this order leaves no hole.
    """
    return sorted(range(len(fields)), key=lambda position: -fields[position].align)
