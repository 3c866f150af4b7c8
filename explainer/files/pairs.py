"""What goes into a file reader, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from explainer.data.columns import Column


@dataclass(frozen=True)
class ReadOptions:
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
    """Two columns of ids from a file, and how it was understood. With `labels`, they are positions in those."""

    first: Column
    second: Column
    notes: tuple[str, ...] = ()
    has_header: bool = True
    labels: Column | None = None
    nodes: Sequence[Any] | None = None
    """Every id that the file declares, with or without an edge."""

    def columns(self) -> tuple[Column, Column]:
        """Return the ids themselves."""
        return (
            (self.first, self.second)
            if self.labels is None
            else (self.labels[self.first], self.labels[self.second])
        )
