"""Find a clang and run it for a target."""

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
from explainer.layouts.targets import Target, host_target

SYSTEM_HEADERS = Path("/usr/include")
TIME_LIMIT = 60
MEMORY_LIMIT = 2 << 30
OUTPUT_LIMIT = 1 << 30
HOW_TO_GET_CLANG = (
    "put clang on PATH, or run pip install '.[c]' in the project's folder for the one in ziglang (400 MB)"
)

# Vendors' headers include these out of habit. Empty stand-ins serve every target, with or without a libc.
STAND_INS = {
    **dict.fromkeys(
        ("stdlib.h", "string.h", "memory.h", "math.h", "errno.h", "ctype.h"), "#include <stddef.h>\n"
    ),
    "stdio.h": "#include <stddef.h>\n#include <stdarg.h>\ntypedef struct explainer_file FILE;\n",
    "inttypes.h": "#include <stdint.h>\n",
    "assert.h": "#define assert(x) ((void)0)\n#ifndef __cplusplus\n#define static_assert _Static_assert\n#endif\n",
}


class CompileError(InputError):
    """clang refused the text. `whole` is all that it said."""

    whole = ""


@dataclass(frozen=True)
class Clang:
    """A clang, and ziglang's folder of headers if it is that one."""

    program: str
    zig_library: Path | None = None

    def run(self, text: str, target: Target, arguments: Sequence[str], with_libc: bool) -> tuple[str, str]:
        """Return what clang prints for a source text, and the file that it writes as `out`, if any."""
        with TemporaryDirectory() as name:
            folder = Path(name)
            for header, content in STAND_INS.items():
                (folder / header).write_text(content)
            # In a folder of its own, or "string.h" in quotes would find a stand-in first.
            source, out = folder / "source" / "header", folder / "out"
            source.parent.mkdir()
            source.write_text(f'#line 1 "header"\n{text}\n', "utf-8")
            command = [self.program, *(["clang"] if self.zig_library else []), "-target", target.name, "-w"]
            command += ["-Wno-implicit-function-declaration", "-fno-color-diagnostics", "-ferror-limit=3"]
            command += [*self._headers(target, folder, with_libc), *arguments, str(source), "-o", str(out)]
            printed = _within_limits(command, folder, target)
            return printed, out.read_text("utf-8", "replace") if out.exists() else ""

    def _headers(self, target: Target, stand_ins: Path, with_libc: bool) -> list[str]:
        zig = self.zig_library
        # Left alone, clang would give a foreign target this machine's headers.
        own = ["-nostdinc", "-isystem", str(zig / "include")] if zig else ["-nostdlibinc"]
        if not with_libc:
            return [*own, "-ffreestanding", "-idirafter", str(stand_ins)]
        if not zig:
            return [] if target.name == host_target() else own
        if target.name == host_target() and SYSTEM_HEADERS.joinpath("stdlib.h").exists():
            return [
                *own,
                f"-idirafter{SYSTEM_HEADERS / (sysconfig.get_config_var('MULTIARCH') or '')}",
                f"-idirafter{SYSTEM_HEADERS}",
            ]
        arch = target.arch.removesuffix("_64")
        folders = {
            "linux": [f"{arch}-linux-gnu", "generic-glibc", f"{arch}-linux-any", "any-linux-any"],
            "macos": ["any-darwin-any", "any-macos-any"],
        }.get(target.os, [])
        return [*own, "-D__GLIBC_MINOR__=36", *(f"-idirafter{zig / 'libc' / 'include' / f}" for f in folders)]


def find_clang() -> Clang:
    """Return the clang on PATH, or else ziglang's."""
    if program := shutil.which("clang"):
        return Clang(program)
    if (spec := find_spec("ziglang")) and spec.origin:
        folder = Path(spec.origin).parent
        return Clang(str(folder / ("zig.exe" if sys.platform == "win32" else "zig")), folder / "lib")
    raise BackendError(f"reading C needs clang: {HOW_TO_GET_CLANG}")


def _within_limits(command: list[str], folder: Path, target: Target) -> str:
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
        message = re.sub(
            r"(?m)^(In file included from .*|\d+ errors? generated.)\n",
            "",
            errors.read_text("utf-8", "replace"),
        )
        hint = "\nGive its folder with include_dirs= (-I)." if "file not found" in message else ""
        error = CompileError(
            f"the header does not compile for {target.name}:\n{message.strip()[:2000]}{hint}"
        )
        error.whole = message
        raise error
    return printed.read_text("utf-8", "replace")


def _wait(process: psutil.Popen, printed: Path) -> int:
    step = 0.1
    for _ in range(max(1, round(TIME_LIMIT / step))):
        try:
            return int(process.wait(step))
        except psutil.TimeoutExpired:
            try:
                used = sum(
                    member.memory_info().rss for member in (process, *process.children(recursive=True))
                )
            except psutil.Error:  # It has just ended.
                continue
        if used > MEMORY_LIMIT or printed.stat().st_size > OUTPUT_LIMIT:
            raise InputError(
                f"clang passed its limit of {MEMORY_LIMIT >> 30} GB of memory or {OUTPUT_LIMIT >> 30} GB of output"
            )
    raise InputError(f"clang did not finish this header in the limit of {TIME_LIMIT} seconds")
