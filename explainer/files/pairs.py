"""What goes into a file reader, and what comes out."""

from dataclasses import dataclass, replace
from typing import Any

from explainer.data.columns import Column


@dataclass(frozen=True)
class Options:
    """What the user has said about a file. See `read_graph`."""

    source: str | int | None = None
    target: str | int | None = None
    header: bool | None = None
    delimiter: str | None = None
    comment: str | None = None
    text_ids: bool = False
    encoding: str = "utf-8"
    format: str | None = None

    def columns(self, header: list[Any]) -> tuple[Any, Any]:
        """Return `source` and `target`, with a position that the command line gave as text made a number."""
        source, target = (
            int(column) if isinstance(column, str) and column.isdigit() and column not in header else column
            for column in (self.source, self.target)
        )
        return source, target


@dataclass(frozen=True)
class Pairs:
    """Two columns of ids from a file, and how the file was understood."""

    first: Column
    second: Column
    notes: tuple[str, ...] = ()
    has_header: bool = True

    def frame(self) -> Any:
        """Return the columns as a DataFrame, each with its own dtype."""
        import pandas as pd

        columns = {"source": self.first, "target": self.second}
        return pd.DataFrame(
            {k: pd.Series(v, dtype=v.dtype, copy=False) for k, v in columns.items()}, copy=False
        )

    def of_one_kind(self) -> "Pairs":
        """Return the pairs as ids of one set of nodes: where one column is names, the other's 7 is "7"."""
        first, second = same_kind(self.first, self.second)
        return replace(self, first=first, second=second)


def same_kind(first: Column, second: Column) -> tuple[Column, Column]:
    """Return two columns that hold the same ids, both as text if either is."""
    is_text = [len(column) > 0 and isinstance(column[0], str) for column in (first, second)]
    if is_text[0] == is_text[1]:
        return first, second
    return first.astype(str).astype(object), second.astype(str).astype(object)
