"""Find clang, and run it for a target within limits on time, memory and output."""

import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from explainer.base.report import BackendError, InputError
from explainer.layouts.sources import ClangError
from explainer.layouts.targets import Target, host_target

SYSTEM_HEADERS = Path("/usr/include")
TIME_LIMIT = 60
MEMORY_LIMIT = 2 << 30
OUTPUT_LIMIT = 1 << 30
HOW_TO_GET_CLANG = (
    "put clang on PATH, or run pip install '.[c]' in the project's folder for the one in ziglang (400 MB)"
)

# Vendors' headers include these out of habit. Minimal versions work on every target, with or without a libc.
EMPTY_HEADERS = ("stdlib.h", "string.h", "memory.h", "math.h", "errno.h", "ctype.h")
STUB_HEADERS = {
    **dict.fromkeys(EMPTY_HEADERS, "#include <stddef.h>\n"),
    "stdio.h": "#include <stddef.h>\n#include <stdarg.h>\ntypedef struct explainer_file FILE;\n",
    "inttypes.h": "#include <stdint.h>\n",
    "assert.h": "#define assert(x) ((void)0)\n#ifndef __cplusplus\n#define static_assert _Static_assert\n#endif\n",
}


@dataclass(frozen=True)
class Clang:
    """The clang program. For the one in ziglang, `zig_library` is the folder that has its headers."""

    program: str
    zig_library: Path | None = None

    def run(self, text: str, target: Target, arguments: Sequence[str], with_libc: bool) -> tuple[str, str]:
        """Compile a text. Return what clang prints, and the contents of its output file, if it writes one."""
        with TemporaryDirectory() as name:
            folder = Path(name)
            for header, content in STUB_HEADERS.items():
                (folder / header).write_text(content)
            # The source needs a folder of its own, or `#include "string.h"` would find a stub first.
            source, out = folder / "source" / "header", folder / "out"
            source.parent.mkdir()
            source.write_text(f'#line 1 "header"\n{text}\n', "utf-8")
            command = [self.program, "clang"] if self.zig_library else [self.program]
            command += ["-target", target.name, "-w"]
            command += ["-Wno-implicit-function-declaration", "-fno-color-diagnostics", "-ferror-limit=3"]
            command += self._include_options(target, folder, with_libc)
            command += [*arguments, str(source), "-o", str(out)]
            printed = _run_within_limits(command, folder, target)
            return printed, out.read_text("utf-8", "replace") if out.exists() else ""

    def _include_options(self, target: Target, stubs: Path, with_libc: bool) -> list[str]:
        zig = self.zig_library
        # By default, clang would use this machine's headers even for another target.
        own = ["-nostdinc", "-isystem", str(zig / "include")] if zig else ["-nostdlibinc"]
        if not with_libc:
            return [*own, "-ffreestanding", "-idirafter", str(stubs)]
        if not zig:
            return [] if target.name == host_target() else own
        if target.name == host_target() and SYSTEM_HEADERS.joinpath("stdlib.h").exists():
            multiarch = SYSTEM_HEADERS / (sysconfig.get_config_var("MULTIARCH") or "")
            return [*own, f"-idirafter{multiarch}", f"-idirafter{SYSTEM_HEADERS}"]
        arch = target.arch.removesuffix("_64")
        folders = {
            "linux": [f"{arch}-linux-gnu", "generic-glibc", f"{arch}-linux-any", "any-linux-any"],
            "macos": ["any-darwin-any", "any-macos-any"],
        }.get(target.os, [])
        libc = zig / "libc" / "include"
        return [*own, "-D__GLIBC_MINOR__=36", *(f"-idirafter{libc / folder}" for folder in folders)]


def find_clang() -> Clang:
    """Return the clang on PATH, or else ziglang's."""
    if program := shutil.which("clang"):
        return Clang(program)
    if (spec := find_spec("ziglang")) and spec.origin:
        folder = Path(spec.origin).parent
        return Clang(str(folder / ("zig.exe" if sys.platform == "win32" else "zig")), folder / "lib")
    raise BackendError(f"reading C needs clang: {HOW_TO_GET_CLANG}")


def _run_within_limits(command: list[str], folder: Path, target: Target) -> str:
    printed, errors = folder / "stdout", folder / "stderr"
    with printed.open("wb") as stdout, errors.open("wb") as stderr:
        process = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)
    try:
        status = _wait(process, printed)
    finally:
        if process.poll() is None:
            for member in (*process.children(recursive=True), process):
                member.kill()
            process.wait()
    if status:
        output = errors.read_text("utf-8", "replace")
        shown = re.sub(r"(?m)^(In file included from .*|\d+ errors? generated.)\n", "", output).strip()[:2000]
        hint = "\nGive its folder with include_dirs= (-I)." if "file not found" in output else ""
        error = ClangError(f"the header does not compile for {target.name}:\n{shown}{hint}")
        error.output = output
        raise error
    return printed.read_text("utf-8", "replace")


def _wait(process: psutil.Popen, printed: Path) -> int:
    step = 0.1
    for _ in range(max(1, round(TIME_LIMIT / step))):
        try:
            return int(process.wait(step))
        except psutil.TimeoutExpired:
            try:
                processes = [process, *process.children(recursive=True)]
                used = sum(member.memory_info().rss for member in processes)
            except psutil.Error:  # It has just ended.
                continue
        if used > MEMORY_LIMIT or printed.stat().st_size > OUTPUT_LIMIT:
            limits = f"{MEMORY_LIMIT >> 30} GB of memory or {OUTPUT_LIMIT >> 30} GB of output"
            raise InputError(f"clang exceeded its limit of {limits}")
    raise InputError(f"clang did not finish this header within the limit of {TIME_LIMIT} seconds")
