"""Carry reports from forked children to their parent. A child that is forked has the simulated runtime too."""

import os
import pickle
from collections.abc import Iterator
from pathlib import Path
from tempfile import NamedTemporaryFile

from explainer.base.report import ExplainerError
from explainer.simulator.host.report import Launch


class ChildReports:
    """A file with no name, which children append to and the parent reads. It must be made before the fork."""

    def __init__(self) -> None:
        with NamedTemporaryFile() as file:
            self._writer, self._reader = (Path(file.name).open(mode) for mode in ("ab", "rb"))  # noqa: SIM115

    def send(self, report: Launch, error: BaseException | None) -> None:
        """Append a report in one write, so that the reports of several children do not mix."""
        message = report.without_trace(), error and ExplainerError(str(error))
        os.write(self._writer.fileno(), pickle.dumps(message))

    def receive(self) -> Iterator[tuple[Launch, BaseException | None]]:
        """Yield what has been sent since the last call."""
        while True:
            start = self._reader.tell()
            try:
                message = pickle.load(self._reader)
            except (EOFError, pickle.UnpicklingError):  # The rest is still being written, if there is any.
                self._reader.seek(start)
                return
            yield message

    def close(self) -> None:
        self._writer.close()
        self._reader.close()
