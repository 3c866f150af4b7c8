"""The exercises on searches and prefix sums."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, combinations_with_replacement, product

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
        yield from (
            (list(values), key)
            for values in combinations_with_replacement((1, 3), length)
            for key in range(5)
        )
    for length in (7, 8, 33, 100, 1000):
        values = sorted(random.integers(length, size=length).tolist())
        yield from (
            (values, key) for key in (-1, length // 2, length, *random.integers(length, size=4).tolist())
        )
    yield [4] * 1000, 4  # Finding any match and then stepping left is linear too.
    yield [0, 2**32 - 1], 2**32 - 1


def _row_cases(random: Generator) -> Iterator[Case]:
    for after_y, after_x in product(range(3), repeat=2):
        yield 0, 1, [(1, z) for z in range(after_y)], [(0, z + 1) for z in range(after_x)]
    for rows in range(2, 32):
        yz, xz = (sorted({(a, b) for a, b in random.integers(6, size=(rows, 2)).tolist()}) for _ in range(2))
        yield *random.integers(6, size=2).tolist(), yz, xz


def _work_cases(random: Generator) -> Iterator[Case]:
    yield from ((list(values),) for length in range(4) for values in product(range(3), repeat=length))
    yield from ((random.integers(10, size=length).tolist(),) for length in (5, 8, 17, 100))
    yield ([2**31, 2**31, 5],)


def _item_cases(random: Generator) -> Iterator[Case]:
    works = [*product(range(3), repeat=2), *product(range(2), repeat=3), (3, 0, 0, 9, 1, 0, 2, 1)]
    for work in works:
        yield from ((list(accumulate(work, initial=0)), item) for item in range(sum(work)))
    prefix = list(accumulate(random.choice([0, 0, 1, 7], size=1000).tolist(), initial=0))
    yield from ((prefix, item) for item in (0, prefix[-1] - 1, *random.integers(prefix[-1], size=8).tolist()))


def _search_reads(length: int) -> int:
    return 3 * length.bit_length() + 4


def _from_lengths(choose: Callable[[int, int], int]) -> Callable[[int, int, Pairs, Pairs], int]:
    return lambda x, y, yz, xz: choose([a for a, _ in yz].count(y), [a for a, _ in xz].count(x))


def _owner(find_row: Callable[[list[int], int], int]) -> Callable[[list[int], int], tuple[int, int]]:
    return lambda prefix, item: (find_row(prefix, item), item - prefix[find_row(prefix, item)])


INCLUSIVE = "this is an inclusive scan: an exclusive one starts at 0, and leaves each entry's own value out"
EXERCISES = (
    Exercise(
        "lower_bound",
        _search_cases,
        lambda sorted_values, key: sum(value < key for value in sorted_values),
        lower_bound,
        "lower_bound(sorted_values, key): by binary search, return the first index whose value is at least key, "
        "or else the length.",
        [
            "Keep a range [start, end) that holds the answer, and halve it until it is empty.",
            "If the middle value is below the key, the answer is after it. If not, the middle may be the answer.",
        ],
        {
            "this is the wrong bound: the upper one, after the equal values. Test with <, not <=": bisect_right,
            "a key above every value gives len(sorted_values), so the range must start that long": lambda v, k: (
                min(bisect_left(v, k), max(len(v) - 1, 0))
            ),
            "an absent key gives the place where it would go, not -1": lambda v, k: (
                v.index(k) if k in v else -1
            ),
        },
        max_reads=_search_reads,
    ),
    Exercise(
        "row_work",
        _row_cases,
        _from_lengths(min),
        row_work,
        "row_work(x, y, yz, xz): return the work of row (x, y), given yz and xz as sorted lists of pairs.",
        [
            "Count the pairs of yz that start with y, and those of xz that start with x.",
            "Walk the shorter range.",
        ],
        {
            "this always takes yz, which is sometimes the longer side": _from_lengths(lambda yz, xz: yz),
            "this always takes xz, which is sometimes the longer side": _from_lengths(lambda yz, xz: xz),
            "this takes the longer side; the shorter is what makes the join optimal": _from_lengths(max),
            "the keys are swapped: y is sought in yz, and x in xz": lambda x, y, yz, xz: row_work(
                y, x, yz, xz
            ),
            "this adds both sides; only the shorter is walked": _from_lengths(lambda yz, xz: yz + xz),
            "this counts the hits; work is the candidates tried, hit or miss": lambda x, y, yz, xz: sum(
                (x, z) in xz for first, z in yz if first == y
            ),
        },
    ),
    Exercise(
        "exclusive_scan",
        _work_cases,
        lambda values: [sum(values[:end]) for end in range(len(values) + 1)],
        exclusive_scan,
        "exclusive_scan(values): return one list: the sum of the values before each one, and last the total.",
        ["The first entry is always 0, and there is one more entry than there are values."],
        {
            INCLUSIVE: lambda values: list(accumulate(values)),
            "the total is missing: it goes last, so that the last row has an end too": block_offsets,
        },
    ),
    Exercise(
        "locate",
        _item_cases,
        _owner(lambda prefix, item: max(row for row, start in enumerate(prefix) if start <= item)),
        locate,
        "locate(prefix, item): by binary search, return the item's row and its offset in that row.",
        [
            "Rows with no work repeat a number in the prefix. Which of the equal entries owns the item?",
            "Find the first entry above the item, then step back one.",
        ],
        {
            "this is the wrong bound: it finds the first entry at or above the item, not the last at or below": _owner(
                bisect_left
            ),
            "this is the wrong bound: a row's first item goes to the row before": _owner(
                lambda p, i: bisect_left(p, i) - 1
            ),
            "this is the wrong bound: of equal entries it takes the first, a row with no work": _owner(
                lambda p, i: p.index(p[bisect_right(p, i) - 1])
            ),
            "this is one row too far: step back from the first entry above the item": _owner(bisect_right),
        },
        max_reads=_search_reads,
    ),
    Exercise(
        "block_offsets",
        _work_cases,
        lambda block_counts: [sum(block_counts[:block]) for block in range(len(block_counts))],
        block_offsets,
        "block_offsets(block_counts): return where each block starts to write, one entry a block.",
        ["A block starts where all the blocks before it end."],
        {
            INCLUSIVE: lambda counts: list(accumulate(counts)),
            "with no blocks there are no offsets": lambda counts: [0, *accumulate(counts[:-1])],
            "there is one entry a block, so the total is left out here": exclusive_scan,
        },
    ),
)
