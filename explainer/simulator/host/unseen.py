"""Name the host code that may use memory unseen while queued work does.

NumPy tells no one of `np.asarray(pinned)[0]`, or of any use of an ordinary array. So the program's source is read,
from the line that queues the work to the next that waits, for a name of that memory that would escape the watch.
"""

import dis
import inspect
import linecache
import re
from collections.abc import Iterator
from itertools import groupby
from types import CodeType, FrameType
from typing import Any

import numpy as np

from explainer.base.locations import INSTALLED_FOLDERS, Location
from explainer.simulator.host.callers import frames, is_users
from explainer.simulator.host.regions import Region, region_of

WAITS = re.compile(r"\bsynchronize\(|\.query\(|async_done\(|copy_to_host\((?!.*stream)")
QUEUES = re.compile(r"copy_to_host|to_device|\]\(|^\s*(with|def) ")
HARMLESS = re.compile(r"#.*|len\([\w.]+\)|[\w.]+\.(shape|size|ndim|dtype|nbytes|itemsize)\b")
ESCAPES = re.compile(
    r"\b(asarray|array|ascontiguousarray|frombuffer|memoryview|bytes|from_numpy|DataFrame|Series|write|readinto)\("
    r"|\.(ctypes|data|flat|base)\b|ndarray"
)
ASSIGNED = re.compile(r"\]\s*=\s*([\w.]+)(?:\[[^]]*:[^]]*\])?\s*$")  # `ordinary[:] = pinned` reads it unseen.
MAX_LISTED = 64


def unseen_use(region: Region, place: Location) -> str:
    """Return a note on the first line after a place that may use a region unseen, or else nothing."""
    if place in region.places_read:
        return ""
    region.places_read.add(place)
    doubt = f"the host's use of {region.kind} memory while {place.with_code()} may be using it"
    if not linecache.getline(place.file, place.line):
        return f"{doubt}, where that is through an ordinary array, since the source is not at hand"
    for frame in filter(is_users, frames()):
        seen = {frame.f_lineno}
        for line in _lines_ahead(frame):
            text = HARMLESS.sub("", linecache.getline(frame.f_code.co_filename, line))
            # A `with` comes back to its own line as it ends.
            if "auto_synchronize(" in text and (line < frame.f_lineno or line in seen):
                return ""
            if line in seen:
                continue
            seen.add(line)
            if WAITS.search(text):
                return ""
            if not QUEUES.search(text) and _escapes(text, {**frame.f_globals, **frame.f_locals}, region):
                unseen = Location(frame.f_code.co_filename, frame.f_code.co_name, line)
                return f"{doubt}: {unseen.with_code()} cannot be watched"
    return ""


def _lines_ahead(frame: FrameType) -> Iterator[int]:
    """Yield the lines in the order in which they may run, once round each loop that the frame is in."""
    steps = [each for each in dis.get_instructions(frame.f_code) if each.positions and each.positions.lineno]
    order, top = [], frame.f_lasti
    for step in (each for each in steps if each.offset > frame.f_lasti):
        order.append(step)
        if "BACKWARD" in step.opname and step.argval < top:
            order += [each for each in steps if step.argval <= each.offset < top]
            top = step.argval
    yield from (
        line for line, _ in groupby(each.positions and each.positions.lineno for each in order) if line
    )


def _escapes(text: str, names: dict[str, Any], region: Region, depth: int = 2) -> bool:
    """Return whether code has an ordinary array over a region, or makes one, in itself or in what it calls."""
    values = [each for name in re.findall(r"(?<![\w.])[^\W\d][\w.]*", text) for each in _values(name, names)]
    arrays = (each for each in values if isinstance(each, np.ndarray))
    own = [each for each in arrays if (behind := region_of(each)) and behind.written is region.written]
    called = [
        each
        for each in values
        if inspect.isfunction(each) and depth and not each.__code__.co_filename.startswith(INSTALLED_FOLDERS)
    ]
    bodies = [HARMLESS.sub("", _source(each.__code__)) for each in called]
    is_compiled = any(type(each).__name__ == "CPUDispatcher" for each in values)
    lines = "\n".join([text, *bodies]).splitlines()
    assigned = [id(each) for name in ASSIGNED.findall(text) for each in _values(name, names)]
    is_plain = any(type(each) is np.ndarray or id(each) in assigned for each in own)
    if own and (is_compiled or is_plain or any(map(ESCAPES.search, lines))):
        return not any(QUEUES.search(line) for body in bodies for line in body.splitlines()[1:])
    return any(
        _escapes(line, function.__globals__, region, depth - 1)
        for function, body in zip(called, bodies, strict=True)
        if not WAITS.search(body)
        for line in body.splitlines()
        if not QUEUES.search(line)
    )


def _values(dotted: str, names: dict[str, Any]) -> Iterator[Any]:
    """Yield what `a`, `a.b` and so on stand for, and their members, without running any of the program's code."""
    first, *rest = dotted.split(".")
    value = names.get(first)
    for name in (*rest, ""):
        members = (
            value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
        )
        yield from (value, *(members if len(members) <= MAX_LISTED else ()))
        value = inspect.getattr_static(value, name, None)


def _source(code: CodeType) -> str:
    lines = sorted({line for _, _, line in code.co_lines() if line})
    return "".join(linecache.getline(code.co_filename, line) for line in lines)
