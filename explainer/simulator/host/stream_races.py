"""The findings about streams and host memory, in words."""

from explainer.base.locations import Location
from explainer.simulator.engine.memory import index_at
from explainer.simulator.findings import SourceFinding
from explainer.simulator.host.pending import ArrayOutline, Use
from explainer.simulator.host.timeline import DEFAULT_HANDLE
from explainer.simulator.labels import VERBS, Label, format_element, frames_at

THE_HOST = "the host"


def race(
    operation: str, kind: str, location: Location, array: ArrayOutline, offset: int, earlier: Use
) -> SourceFinding:
    """Return the finding for an access to a byte that earlier work may still be using."""
    element = _element(array, offset)
    if operation == THE_HOST:
        summary = f"the host {VERBS[kind]} {element} while {earlier.operation} may still be running"
        note = f"Call {_wait_for(earlier)} before line {location.line}."
    else:
        summary = f"two streams use {element}, and nothing makes one wait for the other"
        note = (
            f"Call event.record(first_stream) after line {earlier.location.line} and event.wait(second_stream) "
            f"before line {location.line}, or call synchronize() on the first stream."
        )
    later = _label(operation, kind, location, array, offset)
    labels = later, _label(earlier.operation, earlier.kind, earlier.location, array, offset)
    return SourceFinding("stream-race", summary, labels, (note,))


def changed_by_the_host(use: Use, offset: int, noticed_at: Location | None) -> SourceFinding:
    """Return the finding for a byte that changed between queueing some work and waiting for it."""
    array = use.array_at(offset)
    summary = f"the host changed {_element(array, offset)} while {use.operation} may still have been using it"
    labels = [_label(use.operation, use.kind, use.location, array, offset)]
    if noticed_at:
        labels.append(Label(frames_at(noticed_at), action="by this line, the element had changed"))
    note = f"Call {_wait_for(use)} before changing the array, or use a second array in the meantime."
    return SourceFinding("stream-race", summary, tuple(labels), (note,))


def use_after_free(operation: str, location: Location, name: str, freed_by: str) -> SourceFinding:
    """Return the finding for work on an array that no longer exists."""
    label = Label(frames_at(location), operation, f"uses {name}", array=name)
    summary = f"{operation} uses {name}, whose memory was freed by {freed_by}"
    note = "Finish using the array before its memory is freed, or make a new array afterwards."
    return SourceFinding("use-after-free", summary, (label,), (note,))


def _label(operation: str, kind: str, location: Location, array: ArrayOutline, offset: int) -> Label:
    index = _index(array, offset)
    action = f"{VERBS[kind]} {_element(array, offset)}"
    return Label(
        frames_at(location), operation, action, kind, array.name, index[0] if len(index) == 1 else index
    )


def _index(array: ArrayOutline, offset: int) -> tuple[int, ...]:
    return index_at(offset - array.start, array.shape, array.strides)[0]


def _element(array: ArrayOutline, offset: int) -> str:
    """A kernel's argument has a name. An array in a copy has only a description, such as "a pinned array"."""
    if " " in array.name:
        return f"element {format_element('', _index(array, offset))} of {array.name}"
    return format_element(array.name, _index(array, offset))


def _wait_for(use: Use) -> str:
    return "cuda.synchronize()" if use.stream.handle == DEFAULT_HANDLE else "its stream's synchronize()"
