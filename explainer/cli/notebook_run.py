"""Run a notebook in its own folder, and ask its kernel what only the kernel knows."""

import json
import os
import re
import sys
from ast import literal_eval
from copy import deepcopy
from pathlib import Path
from typing import Any

from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError

from explainer.base.report import InputError
from explainer.cli.blank_copy import name_of
from explainer.pictures.explorers.page import PUBLISHING

EXERCISE = re.compile(
    r"""^(?:\w+ = |print\()?exercises\.check\(\s*(?:name=)?("[^"]*"|'[^']*'|[\w.]+)""", re.MULTILINE
)
IMPORT = re.compile(r"^\s*(?:import (.+)|from (\w+))", re.MULTILINE)
SCRIPT = re.compile(r"^\s*%run .*?([\w.-]+\.(?:py|ipynb))", re.MULTILINE)
MODULE_FILES = (
    "{name: vars(module).get('__file__') for name, module in __import__('sys').modules.items() if module}"
)


def run(blank: Any, path: Path, allow_errors: bool = False) -> tuple[Any, list[str]]:
    """Return a copy with its outputs, and the names of the local modules that it needs.

    A cell that checks exercises gets their tasks in its metadata. With `allow_errors`, a cell that fails has no output.
    """
    notebook = deepcopy(blank)
    client = NotebookClient(
        notebook, kernel_name="python3", store_widget_state=False, coalesce_streams=True, record_timing=False,
        resources={"metadata": {"path": path.parent}}, extra_arguments=["--IPKernelApp.log_level=ERROR"],
    )  # fmt: skip
    with client.setup_kernel(env=os.environ | {PUBLISHING: "1"}):
        for index, cell in enumerate(notebook.cells):
            try:
                client.execute_cell(cell, index)
            except CellExecutionError as error:
                if not allow_errors:
                    cause = f"{error.ename}: {error.evalue}"
                    raise InputError(f"{name_of(cell, index, path)}, raised {cause}") from None
                cell.outputs = []
            except DeadKernelError:
                raise InputError(f"{path}: Python died while it ran") from None
            if cell.cell_type == "code" and (names := EXERCISE.findall(cell.source)):
                tasks = [_evaluate(client, f"exercises.get({name}).task") for name in names]
                cell.metadata["tasks"] = list(dict.fromkeys(task or "" for task in tasks))
        return notebook, _local_modules(notebook, _evaluate(client, MODULE_FILES) or {})


def _evaluate(client: Any, expression: str) -> Any:
    """Return the value of an expression in the kernel, or None if it raises."""
    request = client.kc.execute("", user_expressions={"json": f"__import__('json').dumps({expression})"})
    reply = client.wait_for_reply(request)["content"]["user_expressions"]["json"]
    return json.loads(literal_eval(reply["data"]["text/plain"])) if reply["status"] == "ok" else None


def _local_modules(notebook: Any, module_files: dict[str, str | None]) -> list[str]:
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    imported = {name for found in IMPORT.findall(code) for name in re.findall(r"\w+", "".join(found))}
    files = [(name.partition(".")[0], Path(file)) for name, file in module_files.items() if file]
    loaded = {package for package, _ in files}
    installed = {package for package, file in files if {"site-packages", "dist-packages"} & set(file.parts)}
    local = (imported & loaded) - installed - {"explainer", *sys.stdlib_module_names}
    return sorted({*local, *SCRIPT.findall(code)})
