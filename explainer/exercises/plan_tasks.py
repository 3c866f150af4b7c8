"""The exercises on searches and prefix sums, for lessons 2 and 3: first their solutions, then their cases."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, combinations_with_replacement, product
from operator import add

from numpy.random import Generator

from explainer.exercises.exercise import Case, Exercise

Pairs = list[tuple[int, int]]


def lower_bound(sorted_values: Sequence[int], key: int) -> int:
    start, end = 0, len(sorted_values)
    while start < end:
        middle = (start + end) // 2
        if sorted_values[middle] < key:
            start = middle + 1
        else:
            end = middle
    return start


def row_work(x: int, y: int, yz: Pairs, xz: Pairs) -> int:
    yz_length = sum(first == y for first, _ in yz)
    xz_length = sum(first == x for first, _ in xz)
    return min(yz_length, xz_length)


def exclusive_scan(values: list[int]) -> list[int]:
    prefix = [0]
    for value in values:
        prefix.append(prefix[-1] + value)
    return prefix


def locate(prefix: Sequence[int], item: int) -> tuple[int, int]:
    row = lower_bound(prefix, item + 1) - 1
    return row, item - prefix[row]


def block_offsets(block_counts: list[int]) -> list[int]:
    return exclusive_scan(block_counts)[:-1]


def _search_cases(random: Generator) -> Iterator[Case]:
    for length in range(4):
        for short, key in product(combinations_with_replacement((1, 3), length), range(5)):
            yield list(short), key
    for length in (7, 8, 33, 100, 1000):
        values = sorted(random.integers(length, size=length).tolist())
        for key in (-1, length // 2, length, *random.integers(length, size=4).tolist()):
            yield values, key
    yield [4] * 1000, 4  # Finding any match and then stepping left is linear too.
    yield [0, 2**32 - 1], 2**32 - 1


def _row_cases(random: Generator) -> Iterator[Case]:
    for yz_length, xz_length in product(range(3), repeat=2):
        yield 0, 1, [(1, z) for z in range(yz_length)], [(0, z + 1) for z in range(xz_length)]
    for rows in range(2, 32):
        yz = sorted(set(map(tuple, random.integers(6, size=(rows, 2)).tolist())))
        xz = sorted(set(map(tuple, random.integers(6, size=(rows, 2)).tolist())))
        yield *random.integers(6, size=2).tolist(), yz, xz


def _work_cases(random: Generator) -> Iterator[Case]:
    for length in range(4):
        yield from ((list(values),) for values in product(range(3), repeat=length))
    yield from ((random.integers(10, size=length).tolist(),) for length in (5, 8, 17, 100))
    yield ([2**31, 2**31, 5],)


def _item_cases(random: Generator) -> Iterator[Case]:
    works = [*product(range(3), repeat=2), *product(range(2), repeat=3), (3, 0, 0, 9, 1, 0, 2, 1)]
    for work in works:
        yield from ((list(accumulate(work, initial=0)), item) for item in range(sum(work)))
    prefix = list(accumulate(random.choice([0, 0, 1, 7], size=1000).tolist(), initial=0))
    for item in (0, prefix[-1] - 1, *random.integers(prefix[-1], size=8).tolist()):
        yield prefix, item


def _binary_search_reads(length: int) -> int:
    return 3 * length.bit_length() + 4


def _row_work_by(choose: Callable[[int, int], int]) -> Callable[[int, int, Pairs, Pairs], int]:
    """Return a `row_work` that chooses its answer from the lengths of the row's two ranges."""
    return lambda x, y, yz, xz: choose([pair[0] for pair in yz].count(y), [pair[0] for pair in xz].count(x))


def _locate_by(find_row: Callable[[list[int], int], int]) -> Callable[[list[int], int], tuple[int, int]]:
    """Return a `locate` that finds the item's row with `find_row`."""
    return lambda prefix, item: (find_row(prefix, item), item - prefix[find_row(prefix, item)])


INCLUSIVE = (
    "this is an inclusive scan. An exclusive scan starts at 0, and leaves each value out of its own sum"
)
EXERCISES = (
    Exercise(
        "lower_bound",
        _search_cases,
        lambda sorted_values, key: sum(value < key for value in sorted_values),
        lower_bound,
        task="lower_bound(sorted_values, key): by binary search, return the first index whose value is at least "
        "key, or the length if there is none.",
        hints=[
            "Keep two indices, start = 0 and end = len(sorted_values). The answer is always from start to end. "
            "Look at the value in the middle, and move one of the two indices, until they are equal.",
            "If the middle value is less than the key, the answer is after it, so start becomes middle + 1. "
            "Otherwise the middle itself may be the answer, so end becomes middle.",
        ],
        mistakes={
            "this is the wrong bound: it is the upper bound, which comes after the values that equal the key. "
            "Compare with <, not <=": bisect_right,
            "if the key is greater than every value, the answer is len(sorted_values), so end must start there": (
                lambda values, key: bisect_left(values[:-1], key)
            ),
            "if the key is missing, return the index where it would be inserted, not -1": (
                lambda values, key: values.index(key) if key in values else -1
            ),
        },
        max_reads=_binary_search_reads,
    ),
    Exercise(
        "row_work",
        _row_cases,
        _row_work_by(min),
        row_work,
        task="row_work(x, y, yz, xz): return the work of row (x, y), given yz and xz as sorted lists of pairs.",
        hints=[
            "Count the pairs of yz that start with y, and those of xz that start with x.",
            "The candidates come from the shorter range, so the work is the smaller of the two counts.",
        ],
        mistakes={
            "this always uses the range in yz, even when the range in xz is shorter": _row_work_by(
                lambda yz, xz: yz
            ),
            "this always uses the range in xz, even when the range in yz is shorter": _row_work_by(
                lambda yz, xz: xz
            ),
            "this uses the longer range; the work is the length of the shorter range": _row_work_by(max),
            "the keys are swapped: look for y in yz, and x in xz": lambda x, y, *rest: row_work(y, x, *rest),
            "this adds the lengths of both ranges; the work is the length of the shorter one only": _row_work_by(
                add
            ),
            "this counts the hits; the work is the number of candidates, whether they hit or miss": (
                lambda x, y, yz, xz: sum((x, z) in xz for first, z in yz if first == y)
            ),
        },
    ),
    Exercise(
        "exclusive_scan",
        _work_cases,
        lambda values: [sum(values[:end]) for end in range(len(values) + 1)],
        exclusive_scan,
        task="exclusive_scan(values): return a list that has, for each value, the sum of the values before it. "
        "The total of all the values comes last.",
        hints=["The first entry is always 0, and there is one more entry than there are values."],
        mistakes={
            INCLUSIVE: lambda values: list(accumulate(values)),
            "the total is missing: it goes last, so that the last row has an end too": block_offsets,
        },
    ),
    Exercise(
        "locate",
        _item_cases,
        _locate_by(lambda prefix, item: max(row for row, start in enumerate(prefix) if start <= item)),
        locate,
        task="locate(prefix, item): by binary search, return the item's row and its offset in that row.",
        hints=[
            "A row with no work has the same entry in the prefix sum as the next row. Which of them has the item?",
            "lower_bound(prefix, item + 1) finds the first entry that is greater than the item. "
            "The row is one before that, and the offset is the item minus the row's entry.",
        ],
        mistakes={
            "this is the wrong bound: find the last entry that is at most the item": _locate_by(bisect_left),
            "this is the wrong bound: the first item of a row is given to an earlier row": _locate_by(
                lambda prefix, item: bisect_left(prefix, item) - 1
            ),
            "this is the wrong bound: it takes the first of equal entries, and that row has no work": _locate_by(
                lambda prefix, item: prefix.index(prefix[bisect_right(prefix, item) - 1])
            ),
            "this is one row too far: find the first entry greater than the item, and go back one": _locate_by(
                bisect_right
            ),
        },
        max_reads=_binary_search_reads,
    ),
)
BLOCK_OFFSETS = Exercise(
    "block_offsets",
    _work_cases,
    lambda block_counts: [sum(block_counts[:block]) for block in range(len(block_counts))],
    block_offsets,
    task="block_offsets(block_counts): return where each block starts to write, with one entry per block.",
    hints=["Block 0 starts at 0. Each later block starts at the sum of the counts of the blocks before it."],
    mistakes={
        INCLUSIVE: lambda counts: list(accumulate(counts)),
        "with no blocks there are no offsets": lambda counts: [0, *accumulate(counts[:-1])],
        "there is one entry per block, so the total is left out here": exclusive_scan,
    },
)
