"""The supported targets, and the few facts about each that decide its layouts and calling conventions."""

import platform
import sys
from dataclasses import dataclass

from explainer.base.report import InputError, unknown_name

# The architectures that have each calling convention. Elsewhere a C compiler ignores the request.
CONVENTION_ARCHITECTURES = {
    **dict.fromkeys(("stdcall", "fastcall", "thiscall", "regparm"), ("x86",)),
    **dict.fromkeys(("win64", "sysv64"), ("x86_64",)),
    "vectorcall": ("x86", "x86_64"),
    "aapcs": ("arm",),
}


@dataclass(frozen=True)
class Target:
    """A Rust target triple. `pointer` and `widest_align` are in bytes."""

    name: str
    arch: str
    os: str
    pointer: int
    widest_align: int = 16

    def align_of(self, size: int) -> int:
        """Return the alignment of a number: its own size, with two exceptions."""
        if size == 8 and (self.arch, self.os) == ("x86", "linux"):
            return 4
        return min(size, self.widest_align)

    @property
    def long(self) -> int:
        """The size of C's long: that of a pointer, except on Windows."""
        return 4 if self.os == "windows" else self.pointer

    @property
    def char_is_signed(self) -> bool:
        return not (self.os == "linux" and self.arch in ("arm", "aarch64"))

    def convention(self, written: str, is_variadic: bool) -> str:
        """Return the calling convention that Rust's or clang's name for one means here."""
        name = {"ms_abi": "win64", "sysv_abi": "sysv64", "cdecl": "C"}.get(written, written)
        if name == "system":
            name = "stdcall" if self.os == "windows" else "C"
        if name == "efiapi":
            name = {"x86_64": "win64", "arm": "aapcs"}.get(self.arch, "C")
        is_available = self.arch in CONVENTION_ARCHITECTURES.get(name, [self.arch])
        if not is_available or (is_variadic and name == "stdcall"):
            name = "C"
        if name == "C" and self.arch == "x86_64":
            return "win64" if self.os == "windows" else "sysv64"
        return name

    @property
    def cfg(self) -> dict[str, str]:
        """What `#[cfg(key = "value")]` sees."""
        families = {"linux": "unix", "macos": "unix", "windows": "windows", "unknown": "wasm"}
        return {
            "target_arch": self.arch,
            "target_os": self.os,
            "target_family": families.get(self.os, ""),
            "target_env": {"linux": "gnu", "windows": "msvc"}.get(self.os, ""),
            "target_abi": "eabihf" if self.arch == "arm" else "",
            "target_vendor": self.name.split("-")[1],
            "target_pointer_width": str(8 * self.pointer),
            "target_endian": "little",
        }


_LESSON_TARGETS = (
    Target("x86_64-unknown-linux-gnu", "x86_64", "linux", 8),
    Target("aarch64-unknown-linux-gnu", "aarch64", "linux", 8),
    Target("aarch64-apple-darwin", "aarch64", "macos", 8),
    Target("x86_64-pc-windows-msvc", "x86_64", "windows", 8),
    Target("i686-unknown-linux-gnu", "x86", "linux", 4),
    Target("i686-pc-windows-msvc", "x86", "windows", 4),
    Target("armv7-unknown-linux-gnueabihf", "arm", "linux", 4, widest_align=8),
    Target("wasm32-unknown-unknown", "wasm32", "unknown", 4),
    Target("nvptx64-nvidia-cuda", "nvptx64", "cuda", 8),
)
# These are accepted too, so that `host_target` works on every common laptop.
_OTHER_HOSTS = (
    Target("x86_64-apple-darwin", "x86_64", "macos", 8),
    Target("aarch64-pc-windows-msvc", "aarch64", "windows", 8),
)
_BY_NAME = {target.name: target for target in (*_LESSON_TARGETS, *_OTHER_HOSTS)}

TARGETS = tuple(target.name for target in _LESSON_TARGETS)


def host_target() -> str:
    """Return the target triple of the running Python."""
    machine = platform.machine().lower()
    is_64_bit = sys.maxsize > 2**32
    arch = None
    if machine.startswith(("arm", "aarch")):
        arch = "aarch64" if is_64_bit else "arm"
    elif machine in ("x86_64", "amd64", "x86", "i686"):
        arch = "x86_64" if is_64_bit else "x86"
    os = {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform)
    for target in _BY_NAME.values():
        if (target.arch, target.os) == (arch, os):
            return target.name
    raise InputError(f"this machine ({machine}, {sys.platform}) is not a known target; name one with target=")


def find_target(name: str | None) -> Target:
    """Return the target of a triple, or the host's."""
    name = host_target() if name is None else name
    if not isinstance(name, str) or name not in _BY_NAME:
        raise unknown_name("target", name, _BY_NAME)
    return _BY_NAME[name]
