"""Install the wheel, the sdist and the last commit as a user would, and run each from another folder."""

import re
import subprocess
import sys
import time
import urllib.request
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent


def run(*command: object, folder: Path, expecting: str = "") -> None:
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    if done.returncode or expecting not in done.stdout:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")


def check_lab(explainer: Path, folder: Path) -> None:
    log = folder / "lab.log"
    with (
        log.open("w") as file,
        subprocess.Popen([explainer, "lab", "--no-browser"], cwd=folder, stderr=file) as lab,
    ):
        try:
            deadline = time.monotonic() + 120
            while not (address := re.search(r"http://127\.0\.0\.1:\d+/lab\?token=\w+", log.read_text())):
                if lab.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"explainer lab did not start:\n{log.read_text()}")
                time.sleep(0.2)
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            listing = direct.open(address[0].replace("/lab?", "/api/contents?")).read().decode()
        finally:
            lab.terminate()
    if missing := [path.name for path in (ROOT / "notebooks").glob("*.ipynb") if path.name not in listing]:
        raise SystemExit(f"explainer lab does not offer {missing}")


def main(scratch: Path) -> None:
    run(sys.executable, "-m", "build", "--outdir", scratch / "dist", ROOT, folder=scratch)
    venv.create(scratch / "venv", with_pip=True)
    pip, explainer = scratch / "venv/bin/pip", scratch / "venv/bin/explainer"
    sources = {
        "wheel": next(scratch.glob("dist/*.whl")),
        "sdist": next(scratch.glob("dist/*.tar.gz")),
        "git": f"git+{ROOT.as_uri()}",
    }
    for name, source in sources.items():
        folder = scratch / name
        folder.mkdir()
        run(pip, "install", "--no-compile", source, folder=folder)
        run(explainer, "demo", folder=folder, expecting="Plan check: ok")
        run(explainer, "layout", "cudaTextureDesc", folder=folder, expecting="72 bytes")
        check_lab(explainer, folder)
        run(pip, "uninstall", "--yes", "wcoj-explainer", folder=folder)
        print(f"{name}: demo, layout and lab all run")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        main(Path(name))
