"""torch.cuda's streams and events, which are built on numba's. Every stream but the default one is non-blocking."""

import threading
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch

from explainer.simulator.host import runtime, streams
from explainer.simulator.host.timeline import DEFAULT_HANDLE, Moment, has_finished
from explainer.simulator.host.torch_memory import CUDA
from explainer.simulator.host.unsupported import PartlySimulated

MEMORY_REUSE = (
    "whether tensors on torch's side streams need record_stream: the simulator never reuses their memory"
)


class Stream(PartlySimulated):
    """A queue of work. `cuda_stream` is its handle, which `numba.cuda.external_stream` takes."""

    device, device_index, priority = CUDA, 0, 0
    _queried_at: Moment | None = None

    def __init__(self, device: Any = None, priority: int = 0) -> None:
        self.cuda_stream, self.priority = streams.new_stream(is_blocking=False).handle, priority
        runtime.report_not_checked(MEMORY_REUSE, "other-library", "record_stream")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and self.cuda_stream == other.cuda_stream

    def __hash__(self) -> int:
        return self.cuda_stream

    def __repr__(self) -> str:
        return f"<torch.cuda.Stream device={self.device} cuda_stream={self.cuda_stream:#x}>"

    def __enter__(self) -> "Stream":
        THREAD.outer_streams.append(THREAD.stream)
        set_stream(self)
        return self

    def __exit__(self, *_: object) -> None:
        set_stream(THREAD.outer_streams.pop())

    def synchronize(self) -> None:
        runtime.current().synchronize(self.cuda_stream)

    def query(self) -> bool:
        """Answer as an event does: False the first time, if there is work that the host has not waited for."""
        with runtime.current().cuda_call() as device:
            moment = device.timeline.now(self.cuda_stream)
        if has_finished(moment) or (moment == self._queried_at and not streams.answer_is_ignored()):
            self.synchronize()
            return True
        self._queried_at = moment
        return False

    def is_capturing(self) -> bool:
        return False

    def record_event(self, event: "Event | None" = None) -> "Event":
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: "Event") -> None:
        event.wait(self)

    def wait_stream(self, stream: "Stream") -> None:
        self.wait_event(stream.record_event())


class ExternalStream(Stream):
    """A stream that already has a handle."""

    def __init__(self, stream_ptr: int, device: Any = None) -> None:
        self.cuda_stream = streams.external_stream(stream_ptr).handle


class Event(streams.Event):
    """It differs from numba's in its defaults: the current stream, and no timing."""

    device = CUDA

    def __init__(self, enable_timing: bool = False, *_: Any, **__: Any) -> None:
        super().__init__(enable_timing)

    def record(self, stream: Any = None) -> None:
        super().record(streams.Stream((stream or THREAD.stream).cuda_stream))

    def wait(self, stream: Any = None) -> None:
        super().wait(streams.Stream((stream or THREAD.stream).cuda_stream))

    def require_time(self) -> None:
        """Raise what torch raises if this event has no time."""
        if not self._has_timing:
            raise ValueError("an event has a time only if it was made with enable_timing=True")
        if self._nanoseconds is None:
            raise ValueError("an event has not been recorded, so it has no time")
        if not has_finished(self._moment):
            raise RuntimeError(
                "an event may not have happened yet. Call its synchronize() before elapsed_time"
            )

    def elapsed_time(self, end_event: Any) -> float:
        self.require_time()
        end_event.require_time()
        return super().elapsed_time(end_event)


class AnyDeviceStream(torch.Stream):  # type: ignore[misc]
    """Stands for `torch.Stream`. For the GPU, which is its default device, it makes a simulated stream."""

    def __new__(cls, *args: Any, **options: Any) -> Any:
        if cls is AnyDeviceStream and _asks_for_the_gpu(*args, **options):
            return Stream(*args, **options)
        return super().__new__(cls, *args, **options)


class AnyDeviceEvent(torch.Event):  # type: ignore[misc]
    """Stands for `torch.Event` in the same way."""

    def __new__(cls, *args: Any, **options: Any) -> Any:
        if cls is AnyDeviceEvent and _asks_for_the_gpu(*args, **options):
            return Event(**options)
        return super().__new__(cls, *args, **options)


def _asks_for_the_gpu(device: Any = None, *ids: int, **options: Any) -> bool:
    """Return whether the arguments of `torch.Stream` or `torch.Event` name a GPU, or leave the device out."""
    if ids or "stream_id" in options:  # These identify an existing stream, which torch itself has made.
        return False
    return device is None or isinstance(device, int) or torch.device(device).type == "cuda"


DEFAULT_STREAM = ExternalStream(DEFAULT_HANDLE)


class ThreadStreams(threading.local):
    """One thread's current stream, and those that were current before it."""

    def __init__(self) -> None:
        self.stream: Stream = DEFAULT_STREAM
        self.outer_streams: list[Stream] = []
        self.history: list[tuple[int, Stream]] = [(0, DEFAULT_STREAM)]
        """Autograd numbers its nodes as it makes them. Each stream here was current from some number on."""


THREAD = ThreadStreams()


def current_handle() -> int:
    return THREAD.stream.cuda_stream


def set_stream(stream: Stream) -> None:
    number = torch.autograd._get_sequence_nr()
    if THREAD.history[-1][0] == number:
        THREAD.history.pop()
    THREAD.history.append((number, stream))
    THREAD.stream = stream


def use_stream(stream: Stream | None) -> AbstractContextManager[Any]:
    """Return the context manager of `torch.cuda.stream`."""
    return stream or nullcontext()


@contextmanager
def streams_of_forward_pass(roots: Any) -> Iterator[None]:
    """Run each step of a backward pass on the stream of its forward step, and in order, as autograd does."""
    with ExitStack() as undo:
        if any(stream != THREAD.stream for _, stream in THREAD.history):
            undo.callback(_continue_on, THREAD.stream)
            for node in _nodes_behind(roots):
                position = bisect_right(THREAD.history, node._sequence_nr(), key=lambda entry: entry[0])
                _, stream = THREAD.history[position - 1]
                undo.enter_context(node.register_prehook(partial(_continue_on, stream)))
        yield


def _continue_on(stream: Stream, _gradients: Any = None) -> None:
    if stream != THREAD.stream:
        stream.wait_stream(THREAD.stream)
        set_stream(stream)


def _nodes_behind(roots: Any) -> set[Any]:
    """Return the steps of a backward pass. Those that only add to a leaf's gradient follow the step before them."""
    nodes, waiting = set(), [getattr(root, "grad_fn", None) for root in roots]
    while waiting:
        node = waiting.pop()
        if node is not None and node not in nodes and node.next_functions:
            nodes.add(node)
            waiting.extend(earlier for earlier, _ in node.next_functions)
    return nodes


NAMES: dict[str, Any] = {
    "Stream": Stream,
    "ExternalStream": ExternalStream,
    "Event": Event,
    "stream": use_stream,
    "StreamContext": lambda stream: use_stream(stream),
    "set_stream": set_stream,
    "current_stream": lambda device=None: THREAD.stream,
    "default_stream": lambda device=None: DEFAULT_STREAM,
    "get_stream_from_external": lambda data_ptr, device=None: ExternalStream(data_ptr),
    "synchronize": lambda device=None: runtime.current().synchronize(),
}
