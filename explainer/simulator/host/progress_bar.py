"""Show the progress of a slow launch: as a bar in a terminal or a notebook, and as an occasional line in a log."""

import os
import sys
from contextlib import suppress
from math import inf, prod
from time import monotonic
from typing import Any, Protocol, TextIO

from explainer.base.tables import html_text
from explainer.simulator.engine.events import Grid, Indices, Plugin, Threads
from explainer.simulator.engine.memory import Memory

REDRAW_SECONDS = 0.5  # The clock beside the bar then ticks evenly.
# Nobody wonders about a launch that ends within three seconds. They are counted in updates, so that one long pause,
# as when numba first compiles a check, does not make a quick launch look slow.
QUIET_UPDATES = 5
LOG_SECONDS = 30.0  # A log keeps every line, so it gets few.
USUAL_COLUMNS = 80


class ProgressDisplay(Protocol):
    """Somewhere to show progress, at most once in each `interval` of seconds."""

    interval: float

    def show(self, text: str, fraction: float) -> None: ...

    def remove(self) -> None: ...


class ProgressBar(Plugin):
    """Counts a launch's finished blocks. It shows the time too, which moves even while one batch runs for long."""

    def __init__(self, kernel: str, grid: Grid) -> None:
        self._kernel, self._grid = kernel, grid
        self._runs = self._blocks_done = self._blocks_running = 0
        self._started = monotonic()
        self._next_update = self._started + REDRAW_SECONDS
        self._updates = 0
        self._display: ProgressDisplay | None = None

    def launch(self, memories: list[Memory]) -> None:
        self._runs += 1
        self._blocks_done = 0

    def start(self, threads: Threads) -> None:
        self._blocks_running = len(threads.numbers) // self._grid.block_size

    def finish(self) -> None:
        self._blocks_done += self._blocks_running

    def step(self, number: int, active: Indices) -> None:
        if monotonic() >= self._next_update:
            self._update()

    def close(self) -> None:
        """Remove whatever was shown."""
        if self._display:
            with suppress(OSError):
                self._display.remove()

    def _update(self) -> None:
        now = monotonic()
        self._updates += 1
        if self._updates <= QUIET_UPDATES:
            self._next_update = now + REDRAW_SECONDS
            return
        self._next_update = inf  # Unless the progress can be shown.
        self._display = self._display or _choose_display(sys.stderr)
        if self._display:
            with suppress(OSError):  # A closed pipe ends the progress, and not the launch.
                self._display.show(self._text(now), self._blocks_done / prod(self._grid.blocks))
                self._next_update = now + self._display.interval

    def _text(self, now: float) -> str:
        again = " again, to explain a finding" if self._runs > 1 else ""
        blocks = f"{self._blocks_done:,} of {prod(self._grid.blocks):,} blocks done"
        return f"Simulating {self._kernel}{again}: {blocks} after {now - self._started:.0f} s"


class TerminalBar:
    """One line of a terminal, which is redrawn."""

    interval = REDRAW_SECONDS

    def __init__(self, stream: TextIO) -> None:
        from tqdm import tqdm

        self._stream, self._format, self._redraw = stream, tqdm.format_meter, tqdm.status_printer(stream)

    def show(self, text: str, fraction: float) -> None:
        # A line that fills the terminal would wrap, and then could not be erased.
        columns = (os.get_terminal_size(self._stream.fileno()).columns or USUAL_COLUMNS) - 1
        self._redraw(self._format(fraction, 1, 0, columns, text, ascii=" #", bar_format="{desc} |{bar}|"))

    def remove(self) -> None:
        self._redraw("")
        print(end="\r", file=self._stream, flush=True)


class NotebookBar:
    """An output of the running cell. Unlike text that a notebook got on stderr, it can be removed."""

    interval = REDRAW_SECONDS

    def __init__(self) -> None:
        from IPython.display import display

        self._handle = display({}, raw=True, display_id=True)

    def show(self, text: str, fraction: float) -> None:
        html = f'<progress value="{fraction:.3f}"></progress> {html_text(text)}'
        self._handle.update({"text/html": html, "text/plain": text}, raw=True)

    def remove(self) -> None:
        self._handle.update({}, raw=True)


class LogLines:
    """Plain lines, for a file or a pipe."""

    interval = LOG_SECONDS

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def show(self, text: str, fraction: float) -> None:
        print(text, file=self._stream, flush=True)

    def remove(self) -> None:
        """A log keeps its lines."""


def _choose_display(stream: Any) -> ProgressDisplay | None:
    """Return the display that suits stderr, or None if nobody is watching it."""
    if hasattr(stream, "parent_header"):  # It is Jupyter's.
        return NotebookBar() if _is_notebook_watched() else None
    try:
        is_terminal = os.isatty(stream.fileno())
    except (AttributeError, OSError, ValueError):
        return None  # It is closed, or is collecting the program's own output, as an exercise's checker does.
    return TerminalBar(stream) if is_terminal else LogLines(stream)


def _is_notebook_watched() -> bool:
    """Return whether a person ran the cell. Tools that store or compare outputs say that they cannot answer input()."""
    from IPython.core.getipython import get_ipython

    request = getattr(get_ipython(), "parent_header", {})
    return bool(request.get("content", {}).get("allow_stdin"))
