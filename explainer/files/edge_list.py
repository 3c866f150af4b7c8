"""Read an edge list, and stop at the tables that would only pass for one."""

import re
from itertools import takewhile

import numpy as np

from explainer.base.report import InputError
from explainer.data.columns import Column
from explainer.files.dialect import PICK, SPACES, is_number, sniff
from explainer.files.pairs import Options, Pairs
from explainer.files.table import EdgeTable

# Fewer rows than these may count up, or share no ids, by chance.
INDEX_ROWS = 5
DISJOINT_ROWS = 20
# Two ids, a weight, a time and a few more. Wider than this, the first two columns are too bold a guess.
MAX_UNNAMED_COLUMNS = 8


def read_edge_list(text: str, name: str, options: Options) -> Pairs:
    """Return the two columns of ids in an edge list."""
    marked = re.search(r"^[%#].*\bbip(artite)?\b.*", text[:2000], re.MULTILINE | re.IGNORECASE)
    if marked and options.source is None:
        raise InputError(
            f"{name} is marked bipartite ({marked[0].strip()!r}): its two columns number different sets "
            "of nodes, so read as one graph it would give triangles that are not there"
        )
    dialect = sniff(text, name, options)
    table = EdgeTable(text, name, options, dialect)
    first, second = table.ids()
    if options.source is None:
        _check_ends_are_ids(table)
        _check_not_a_matrix(table)
        _check_even_rows(table)
    if not dialect.is_named:
        _check_not_an_index(table, first, second)
        _check_not_sizes(table, first, second)
    if dialect.header is None and options.header is None and _starts_with_counts(table, first, second):
        table.fail(
            0,
            "it may be an edge, or the numbers of nodes and edges. Say which with header= (--header or --no-header)",
        )
    return Pairs(first, second, dialect.notes, dialect.header is not None)


def _check_not_a_matrix(table: EdgeTable) -> None:
    """Stop at an adjacency matrix, or at edges that run along two rows and not down two columns."""
    rows = [row.cells for row in table.dialect.rows]
    numbers = [cells if is_number(cells[0]) else cells[1:] for cells in rows]
    width = min(map(len, numbers))
    if table.dialect.is_named or width < 3 or not all(is_number(cell) for cells in numbers for cell in cells):
        return
    # The first row may be the numbers that pandas gives its columns.
    is_binary = all(re.fullmatch(r"[01](\.0*(e\+00)?)?", cell) for cells in numbers[1:] for cell in cells)
    is_matrix = len(rows) - width in (0, 1) and (is_binary or _has_zero_diagonal(numbers[-width:]))
    ids = {cells[column] for cells in rows for column in (0, 1)}
    is_all_ids = width > 3 and (len(rows) == 2 or all(cell in ids for cells in rows for cell in cells))
    if width > MAX_UNNAMED_COLUMNS or is_matrix or (is_all_ids and width >= len(rows)):
        raise InputError(
            f"{table.name} has {width:,} columns of numbers, like an adjacency matrix or list, or like edges "
            f"written along its rows. If it is an edge list: {PICK}"
        )


def _has_zero_diagonal(rows: list[list[str]]) -> bool:
    return all(float(cells[i].replace(",", ".")) == 0 for i, cells in enumerate(rows))


def _check_even_rows(table: EdgeTable) -> None:
    dialect = table.dialect
    # A comment, or NetworkX's dict of attributes, may follow the ids.
    rows = [
        [*row.cells[:2], *takewhile(lambda cell: not cell.startswith(("#", "{")), row.cells[2:])]
        for row in dialect.rows
    ]
    if dialect.header and dialect.delimiter != SPACES:
        usual = max(len(dialect.header), 2)
        odd = [row for row, cells in enumerate(rows) if len(cells) > usual]
    else:
        # Weights and notes may come and go. More ids mean an adjacency list, or a name cut in two.
        usual = max(2, min(len(cells) for cells in rows if len(cells) >= 2))
        is_id = (lambda cell: cell.isdigit()) if table.is_numeric else (lambda cell: not is_number(cell))
        odd = [row for row, cells in enumerate(rows) if len(cells) > usual and all(map(is_id, cells[usual:]))]
        if len(odd) > len(rows) / 2:
            odd = [row for row, cells in enumerate(rows) if len(cells) == usual]
    if odd:
        table.fail(
            odd[0],
            f"it has {len(rows[odd[0]])} columns, unlike other rows. An adjacency list is not an edge list, and "
            f"a name with the delimiter in it needs quotes. If the rest can be ignored: {PICK}",
        )


def _check_not_an_index(table: EdgeTable, first: Column, second: Column) -> None:
    if table.width < 3 or len(first) < INDEX_ROWS or first.dtype.kind not in "iu" or first[0] not in (0, 1):
        return
    is_path = second.dtype.kind in "iu" and bool((second[:-1] == first[1:]).all())
    if (np.diff(first) == 1).all() and not is_path:
        raise InputError(f"{table.name}: the first column counts up like row numbers, not like ids. {PICK}")


def _starts_with_counts(table: EdgeTable, first: Column, second: Column) -> bool:
    """Return whether the first row could be "nodes edges", as programming contests and METIS write."""
    if first.dtype.kind not in "iu" or second.dtype.kind not in "iu" or len(first) < 4:
        return False
    if second[0] != len(first) - 1:
        return False
    ids = np.concatenate([first[1:], second[1:]])
    return int(first[0]) - int(ids.max()) in (0, 1) or first[0] == len(np.unique(ids))


def _check_not_sizes(table: EdgeTable, first: Column, second: Column) -> None:
    """Stop at "rows columns entries", which starts a matrix that has lost its Matrix Market banner."""
    cells = table.dialect.rows[0].cells
    if (
        cells[2:] != [str(len(first) - 1)]
        or len(first) < 4
        or not first.dtype.kind == second.dtype.kind == "i"
    ):
        return
    if first[0] != second[0] and first[0] == first.max() and second[0] == second.max():
        table.fail(0, f"it may be the size of a matrix that is not square. If it is an edge: {PICK}")


def _check_ends_are_ids(table: EdgeTable) -> None:
    """Stop where the first two columns never meet, and something else in the rows explains why."""
    rows = [row.cells for row in table.dialect.rows if len(row.cells) >= 2]
    if all(cells[0][:1] in ("(", "[") and cells[0][-1:] not in (")", "]") for cells in rows):
        table.fail(
            0, "brackets span its columns. Remove them from pairs, or put quotes round ids that have them"
        )
    if all(cells[0].endswith(":") for cells in rows):
        table.fail(0, "this is an adjacency list, not an edge list; write one edge a line")
    if table.dialect.is_named or min(map(len, rows), default=0) < 3:
        return
    first, second, third = ({cells[column] for cells in rows} for column in range(3))
    is_linked = not any(map(is_number, second)) and first & third  # As in "a -> b".
    is_enough = len(third) >= DISJOINT_ROWS or not any(map(is_number, third))
    is_stamped = is_enough and 2 * len(second & third) >= len(third)  # As in "time a b".
    if not first & second and (is_linked or is_stamped):
        table.fail(0, f"the first two columns share no id, and the third shares some with them. {PICK}")
