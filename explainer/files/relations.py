"""The three tables of a join, read so that an id means the same in each."""

from dataclasses import replace
from pathlib import Path

from explainer.base.report import InputError
from explainer.files.formats import read_pairs
from explainer.files.pairs import Options, Pairs, same_kind


def read_join_tables(paths: list[Path], options: Options) -> list[Pairs]:
    """Return the pairs of xy, yz and xz."""
    read = {path: read_pairs(path, options) for path in dict.fromkeys(paths)}
    xy, yz, xz = (read[path] for path in paths)
    x, y, z = same_kind(xy.first, xz.first), same_kind(xy.second, yz.first), same_kind(yz.second, xz.second)
    if options.header is None and not any(table.has_header for table in read.values()):
        # Three headers such as user,item / item,tag / user,tag would join with each other.
        columns = [column for pair in (x, y, z) for column in pair]
        if all(a[0] == b[0] for a, b in (x, y, z)) and all(
            isinstance(column[0], str) and len(column) > 1 and column[0] not in column[1:]
            for column in columns
        ):
            raise InputError(
                f"the first rows name {x[0][0]!r}, {y[0][0]!r} and {z[0][0]!r}, which may be columns or keys. "
                "Say which with --header or --no-header"
            )
    return [
        replace(xy, first=x[0], second=y[0]),
        replace(yz, first=y[1], second=z[0]),
        replace(xz, first=x[1], second=z[1]),
    ]
