"""JupyterLab and Chromium, for the tests and the benchmark that use the explorers as a reader does."""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
KERNEL = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"


@contextmanager
def serving_lab(home, notebook=None):
    """Run `explainer lab` on a notebook or else on `home / "lessons"`, and yield its address with its token."""
    (home / "jupyter_lab_config.py").write_text(
        "c.LabApp.expose_app_in_browser = True\n"
        "c.LabApp.news_url = None\n"
        "c.LabApp.extension_manager = 'readonly'\n"
        "c.LabApp.check_for_updates_class = 'jupyterlab.NeverCheckForUpdate'\n"
    )
    folders = {f"JUPYTER_{name}_DIR": str(home) for name in ("CONFIG", "DATA", "RUNTIME")}
    command = [sys.executable, "-m", "explainer", "lab", str(notebook or home / "lessons"), "--no-browser"]
    log, deadline = home / "log", time.monotonic() + 120
    with log.open("w") as file, subprocess.Popen(command, env=os.environ | folders, stderr=file) as server:
        try:
            while not (found := re.search(r"http://127\.0\.0\.1:\d+/lab\S*\?token=\w+", log.read_text())):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.3)
            yield found[0]
        finally:
            server.terminate()


@contextmanager
def new_page(width, height, **options):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=CHROMIUM)
        page = chromium.new_page(viewport={"width": width, "height": height}, **options)
        page.set_default_timeout(120_000)
        yield page


def write_notebook(path, *sources):
    kernel = {"kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"}}
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), path)


def run_all(page, lab, name):
    page.goto(lab.replace("/lab?", f"/lab/workspaces/{name.removesuffix('.ipynb')}/tree/{name}?"))
    page.wait_for_function(f"{KERNEL}?.status === 'idle' && {KERNEL}.connectionStatus === 'connected'")
    assert page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')") is not False


def mark(view, tag):
    """Return the first mark that has this tag and a tooltip."""
    return view.locator(f'[data-tags~="{tag}"][data-tip]').first


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def lit(view):
    """Return the tags of every highlighted mark."""
    tags = view.locator(".lit").evaluate_all("marks => marks.map(mark => mark.dataset.tags)")
    return set(" ".join(tags).split())
