"""What every file reader is given (`ReadOptions`), and what it returns (`Pairs`)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from explainer.data.columns import Column

PICK_COLUMNS = "Pick the two columns with source= and target= (--source, --target)"


@dataclass(frozen=True)
class ReadOptions:
    """What the user has said about a file. See `read_graph`."""

    source: str | int | None
    target: str | int | None
    header: bool | None
    delimiter: str | None
    comment: str | None
    text_ids: bool
    encoding: str
    format: str | None

    def columns(self, header: list[Any]) -> tuple[Any, Any]:
        """Return `source` and `target`. Digits, as the command line gives them, are a position unless a name."""
        source, target = (
            int(column) if isinstance(column, str) and column.isdigit() and column not in header else column
            for column in (self.source, self.target)
        )
        return source, target


@dataclass(frozen=True)
class Pairs:
    """Two columns of ids, with notes on how the file was read. If there are `labels`, the columns index them."""

    first: Column
    second: Column
    notes: tuple[str, ...] = ()
    has_header: bool = True
    labels: Column | None = None
    nodes: Sequence[Any] | None = None  # Every id that the file declares, with or without an edge.

    def columns(self) -> tuple[Column, Column]:
        """Return the ids themselves."""
        if self.labels is None:
            return self.first, self.second
        return self.labels[self.first], self.labels[self.second]
