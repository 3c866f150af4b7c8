"""Run a notebook for `publish`, and ask its Python process for its exercises and the modules it loaded."""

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
from explainer.cli.blank_copy import describe_cell, has_tag
from explainer.pictures.explorers.page import PUBLISHING

EXERCISE = re.compile(r"""(?m)^(?:\w+ = |print\()?exercises\.check\(\s*(?:name=)?("[^"]*"|'[^']*'|[\w.]+)""")
IMPORT = re.compile(r"^\s*(?:import (.+)|from (\w+))", re.MULTILINE)
SCRIPT = re.compile(r"^\s*%run .*?([\w.-]+\.(?:py|ipynb))", re.MULTILINE)
DESCRIBE = "__import__('importlib').import_module('explainer.cli.exercise_box').describe"
MODULE_FILES = (
    "{name: vars(module).get('__file__') for name, module in __import__('sys').modules.items() if module}"
)


def run(blank: Any, path: Path, lacks_solutions: bool = False) -> tuple[Any, list[str]]:
    """Return a copy with its outputs, and the names of the local modules that it needs.

    A cell that checks exercises gets their public parts in its metadata. `lacks_solutions` says that nbgrader's
    regions were removed. A cell may then fail, and has no output if it does.
    """
    notebook = deepcopy(blank)
    client = NotebookClient(notebook, store_widget_state=False, coalesce_streams=True, record_timing=False)
    client.kernel_name = "python3"
    client.extra_arguments = ["--IPKernelApp.log_level=ERROR"]
    with client.setup_kernel(cwd=str(path.parent), env=os.environ | {PUBLISHING: "1"}):
        for index, cell in enumerate(notebook.cells):
            try:
                client.execute_cell(cell, index)
            except CellExecutionError as error:
                if not lacks_solutions:
                    culprit = describe_cell(cell, index, path)
                    raise InputError(f"{culprit}, raised {error.ename}: {error.evalue}") from None
                cell.outputs = []
            except DeadKernelError:
                raise InputError(f"{path}: Python died while it ran") from None
            if cell.cell_type == "code" and (names := EXERCISE.findall(cell.source)):
                # Where the author's solutions are secret, a built-in solution would give them away.
                shown = f"{not lacks_solutions}, {has_tag(cell, 'show-solution')}"
                found = [_evaluate(client, f"{DESCRIBE}(exercises.get({name}), {shown})") for name in names]
                cell.metadata["exercises"] = [
                    *{public["name"]: public for public in found if public}.values()
                ]
                # The page shows the task in place of a report that the exercise has not been tried.
                if _evaluate(client, f"Out[{cell.execution_count}].findings[0].kind") == "unfinished":
                    cell.outputs = [
                        output for output in cell.outputs if output.output_type != "execute_result"
                    ]
        return notebook, _local_modules(notebook, _evaluate(client, MODULE_FILES) or {})


def _evaluate(client: Any, expression: str) -> Any:
    """Return the value of an expression in the kernel, or None if it raises."""
    request = client.kc.execute("", user_expressions={"json": f"__import__('json').dumps({expression})"})
    reply = client.wait_for_reply(request)["content"]["user_expressions"]["json"]
    return json.loads(literal_eval(reply["data"]["text/plain"])) if reply["status"] == "ok" else None


def _local_modules(notebook: Any, module_files: dict[str, str | None]) -> list[str]:
    """Return the modules that the cells import and that are not installed, and the scripts that they `%run`."""
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    imported = {name for found in IMPORT.findall(code) for name in re.findall(r"\w+", "".join(found))}
    files = [(name.partition(".")[0], Path(file)) for name, file in module_files.items() if file]
    loaded = {package for package, _ in files}
    installed = {package for package, file in files if {"site-packages", "dist-packages"} & set(file.parts)}
    local = (imported & loaded) - installed - {"explainer", *sys.stdlib_module_names}
    return sorted({*local, *SCRIPT.findall(code)})
