"""Run the notebooks and store their outputs, in a form that is the same from one build to the next."""

import re
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).parent.parent / "notebooks"
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def build(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    resources = {"metadata": {"path": path.parent}}
    NotebookClient(
        notebook, record_timing=False, store_widget_state=False, coalesce_streams=True, resources=resources
    ).execute()
    notebook.metadata = nbformat.from_dict(METADATA)
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number:02}"
        cell.metadata = nbformat.from_dict(
            {key: cell.metadata[key] for key in cell.metadata if key == "tags"}
        )
        for output in cell.get("outputs", []):
            # Keep only a widget's still picture. GitHub refuses a notebook that refers to live widgets.
            output.get("data", {}).pop(WIDGET_VIEW, None)
            if output.get("text", "").startswith("Timing: "):
                output.text = re.sub(
                    r"(Timing: [^:]*?)( on this .*?)?: .*", r"\1: run this cell to measure", output.text
                )
    nbformat.write(notebook, path)
    print(f"{path.name}: {path.stat().st_size // 1000} kB")


if __name__ == "__main__":
    for name in sys.argv[1:] or sorted(NOTEBOOKS.glob("*.ipynb")):
        build(Path(name))
