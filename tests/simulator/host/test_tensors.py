"""A CPU build of PyTorch offers "cuda" tensors while the simulated runtime is on. `make test-torch` runs these."""

import copy
import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cases import run_python
from numba import cuda
from verdicts import assert_verdict, samples

import explainer as ex
from explainer import simulator

torch = pytest.importorskip("torch", reason="torch is no dependency; make test-torch installs it")


@cuda.jit
def double(source, out):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = 2 * source[i]


class Double(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        out = torch.empty_like(x)
        double.forall(len(x))(x.detach(), out)
        return out

    @staticmethod
    def backward(_, gradient):
        return Double.forward(None, gradient)


@pytest.fixture
def launches():
    with simulator.enabled() as reports:
        yield reports


def unwritten(tensor):
    double[1, 32](tensor, torch.zeros_like(tensor))
    return sum(finding.count for finding in simulator.last_launch().findings)


@samples("libraries.toml", lambda code: "torch" in code)
def test_a_program_gets_its_verdict(program, tmp_path, capsys):
    assert_verdict(program, tmp_path, capsys)


def test_only_the_program_imports_torch_and_all_is_put_back():
    run_python("""
import sys
from explainer import simulator
with simulator.enabled():
    assert "torch" not in sys.modules
    import torch
    assert torch.ones(1).cuda().is_cuda and "torch._dynamo" not in sys.modules
assert not torch.cuda.is_available() and not torch.overrides._get_current_function_mode_stack()
""")


@pytest.mark.parametrize(
    "make",
    [
        lambda x: x.to(0),
        lambda x: x.to(device="cuda:0", dtype=torch.float64, non_blocking=True),
        lambda x: x.pin_memory().cuda(non_blocking=True),
        lambda x: x.type_as(torch.zeros(1, device="cuda")),
        lambda x: x.type(torch.cuda.FloatTensor),
        lambda x: torch.cuda.FloatTensor(x.tolist()),
        lambda x: torch.as_tensor(x.numpy(), device=torch.device("cuda")),
        lambda x: torch.as_tensor(cuda.to_device(x.numpy()), device="cuda"),
        lambda x: torch.tensor(cuda.to_device(x.numpy())),
        lambda x: torch.arange(3.0, device="cuda", requires_grad=True).detach(),
        lambda x: torch.zeros(3, device="cuda").copy_(x),
        lambda x: torch.nn.functional.pad(x.cuda()[1:], (1, 0)),
        lambda x: x.cuda().new_tensor([0, 1, 2]),
        lambda x: x.cuda()[torch.arange(3)] * torch.tensor(1.0),
        lambda x: copy.deepcopy(x.cuda()),
        lambda x: x.cuda().flip(0).sort().values,
        lambda x: torch.add(x.cuda(), 0, out=torch.empty(0, device="cuda")),
        lambda x: torch.nn.DataParallel(torch.nn.Identity())(x),
        lambda x: torch.nn.utils.rnn.pack_padded_sequence(x.cuda()[:, None], [3]).data,
        lambda x: torch.randperm(3, device="cuda", generator=torch.Generator("cuda")).sort().values,
        lambda x: ThreadPoolExecutor().submit(x.cuda).result(),
    ],
)
def test_every_way_to_the_device_gives_a_tensor_that_kernels_take(launches, make):
    host = torch.arange(3.0)
    x, out = make(host), torch.empty(3, device="cuda")
    double[1, 4](x, out)
    assert x.is_cuda and not host.is_cuda and out.tolist() == [0, 2, 4] and launches[-1].ok
    assert ["torch's own operations" in note for note in launches[0].not_checked] == [True]


def test_a_default_device_is_followed(launches):
    with torch.device("cuda"):
        assert torch.ones(2).is_cuda and torch.nn.Linear(2, 2).weight.is_cuda
        assert not torch.ones(2, device="cpu").is_cuda
    assert not torch.ones(2).is_cuda and torch.ones(2).to("meta").is_meta


def test_a_tensor_says_where_it_is_and_is_saved_so(launches):
    x, file = torch.ones(2, dtype=torch.int32, device="cuda"), io.BytesIO()
    assert repr(x) == "tensor([1, 1], device='cuda:0', dtype=torch.int32)" and f"{x[0]}" == "1"
    assert x.type() == "torch.cuda.IntTensor" and x.get_device() == 0
    assert "simulated" in torch.cuda.get_device_name() and torch.cuda.get_device_capability() == (7, 5)
    torch.save([x, x.cpu()], file)
    for place, expected in ((None, [True, False]), ("cpu", [False, False]), ("cuda", [True, True])):
        loaded = torch.load(io.BytesIO(file.getvalue()), map_location=place)
        assert [tensor.is_cuda for tensor in loaded] == expected


@pytest.mark.parametrize(
    ("misuse", "error", "cause"),
    [
        (lambda x: x.numpy(), TypeError, "cpu"),
        (lambda x: x + x.cpu(), RuntimeError, "same device"),
        (lambda x: torch.nn.Linear(2, 2)(x), RuntimeError, "same device"),
        (lambda x: cuda.as_cuda_array(x.cpu()), TypeError, r"\.cuda\(\)"),
        (lambda x: double[1, 2](x.requires_grad_(), x), RuntimeError, "detach"),
        (lambda x: double[1, 2](x.bfloat16(), x), ex.InputError, "bfloat16"),
        (lambda x: x.to("cuda:1"), IndexError, "no device 1"),
        (lambda x: torch.cuda.get_rng_state(), ex.InputError, "torch.cuda"),
    ],
)
def test_what_a_gpu_refuses_or_the_simulator_lacks_raises(launches, misuse, error, cause):
    with pytest.raises(error, match=cause):
        misuse(torch.ones(2, device="cuda"))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "complex64"])
def test_empty_memory_is_unwritten_until_either_side_writes(launches, dtype):
    x = torch.empty(8, dtype=getattr(torch, dtype), device="cuda")
    view = cuda.as_cuda_array(x)
    assert unwritten(x) == 8
    x[:2] = 0
    double[1, 1](x, x[2:3])
    view[7] = 1
    assert unwritten(x) == 4 and unwritten(x.zero_()) == 0


def test_torch_writes_a_device_array_that_it_shares(launches):
    array = cuda.device_array(4, np.float32)
    tensor = torch.as_tensor(array, device="cuda")
    tensor[1:] = 5
    assert unwritten(tensor) == 1 and array[3] == 5


def test_gradients_pass_torchs_own_check(launches):
    x = torch.arange(3.0, dtype=torch.float64, device="cuda", requires_grad=True)
    assert torch.autograd.gradcheck(Double.apply, x) and all(launches)
    (gradient,) = torch.autograd.grad(Double.apply(x)[1:].sum(), x)
    assert gradient.is_cuda and gradient.tolist() == [0, 2, 2]


def test_torchs_default_stream_is_in_order_with_numbas_streams(launches):
    x, first, second = torch.ones(4, device="cuda"), cuda.stream(), cuda.stream()
    with torch.cuda.device(x.device):
        double[1, 4, cuda.external_stream(torch.cuda.current_stream().cuda_stream)](x, x)
    double[1, 4, first](x, x)
    x += 1
    double[1, 4, second](x, x)
    assert all(launches)
    double[1, 4, first](x, x)
    assert launches[-1].findings[0].kind == "stream-race"


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x, labels: torch.nn.functional.cross_entropy(x, labels),
        lambda x, labels: torch.nn.functional.embedding(labels, x),
        lambda x, labels: x.argmax(1) == labels,
        lambda x, labels: x.index_select(0, labels),
        lambda x, labels: x.masked_fill(labels > 0, 0),
        lambda x, labels: labels[labels.cuda()],
        lambda x, labels: torch.tensor(0.0).add_(x.sum()),
    ],
)
def test_a_cpu_tensor_of_any_type_does_not_mix_with_the_device(launches, misuse):
    with pytest.raises(RuntimeError, match="same device"):
        misuse(torch.ones(2, 2, device="cuda"), torch.tensor([0, 1]))


def test_indices_lengths_and_scalars_may_be_on_the_cpu(launches):
    x, index, rnn = torch.ones(3, 2, 2, device="cuda"), torch.tensor([0, 1]), torch.nn.utils.rnn
    x[index] = torch.tensor(2.0)
    x[2] = torch.zeros(2, 2)
    assert (x[index, index > 0] * torch.tensor(3)).tolist() == [[6, 6], [6, 6]]
    assert index[index.cuda()[1]] == 1 and x.tensor_split(index)[0].is_cuda
    packed, _ = torch.nn.LSTM(2, 2).cuda()(rnn.pack_padded_sequence(x, torch.tensor([3, 2])))
    on_cpu = [rnn.pad_packed_sequence(packed)[1], torch.tensor([x.sum()]), torch.arange(index.cuda()[1])]
    on_cpu.append(x.type(torch.FloatTensor))
    assert not any(tensor.is_cuda for tensor in on_cpu)
    assert [tensor.is_cuda for tensor in copy.deepcopy([index, x, index + 1])] == [False, True, False]


def launch_on(stream, source, out):
    double[1, 4, cuda.external_stream(stream.cuda_stream)](source, out)


def kinds(reports):
    return [finding.kind for report in reports for finding in report.findings]


@pytest.mark.parametrize("write", [lambda stream, x: launch_on(stream, x, x), lambda _, x: x.mul_(2)])
@pytest.mark.parametrize("read", [lambda stream, x: launch_on(stream, x, x.new_empty(4)), lambda _, x: x + 1])
@pytest.mark.parametrize("first_is_default", [False, True])
@pytest.mark.parametrize(
    ("order", "expected"),
    [
        (lambda first, second: None, ["stream-race"]),
        (lambda first, second: first.wait_stream(second), ["stream-race"]),
        (lambda first, second: second.synchronize(), ["stream-race"]),
        (lambda first, second: first.query(), ["stream-race"]),
        (lambda first, second: second.wait_stream(first), []),
        (lambda first, second: second.wait_event(first.record_event()), []),
        (lambda first, second: first.query() or first.query(), []),
        (lambda first, second: torch.cuda.synchronize(), []),
    ],
)
def test_streams_race_unless_one_waits(launches, write, read, first_is_default, order, expected):
    x = torch.ones(4).cuda()
    first = torch.cuda.default_stream() if first_is_default else torch.cuda.Stream()
    with torch.cuda.stream(first):
        write(first, x)
    second = torch.cuda.Stream()
    order(first, second)
    with torch.cuda.stream(second):
        read(second, x)
    assert kinds(launches) == expected


@pytest.mark.parametrize("device", [None, 0, "cuda", torch.device("cuda:0")])
@pytest.mark.parametrize("waits", [False, True])
def test_streams_and_events_for_any_device_are_the_gpus(launches, device, waits):
    given = {} if device is None else {"device": device}
    side, written = torch.Stream(**given), torch.Event(**given)
    x = torch.ones(4, device="cuda")
    written.record()
    if waits:
        side.wait_event(written)
    with side:
        x.mul_(2)
    assert kinds(launches) == ([] if waits else ["stream-race"])


def test_the_cpus_streams_and_events_are_torchs_own(launches):
    stream = torch.Stream("cpu")
    assert stream.device.type == torch.Event("cpu").device.type == "cpu"
    ids = {name: getattr(stream, name) for name in ("stream_id", "device_index", "device_type")}
    assert torch.Stream(**ids) == stream


@pytest.mark.parametrize(
    ("step", "waits"),
    [
        (lambda x: torch.ones(4).cuda(), True),
        (lambda x: torch.ones(4).copy_(x), True),
        (lambda x: x.copy_(torch.ones(4)), True),
        (lambda x: torch.tensor([1], device="cuda"), True),
        (lambda x: x.cpu(), True),
        (lambda x: x[0].item(), True),
        (lambda x: x[x > 0], True),
        (lambda x: torch.save(x, io.BytesIO()), True),
        (repr, True),
        (lambda x: torch.zeros(4, device="cuda"), False),
        (lambda x: torch.ones(4).pin_memory().cuda(non_blocking=True), False),
        (lambda x: x.to("cpu", non_blocking=True), False),
        (lambda x: x[x.long()], False),
    ],
)
def test_the_host_waits_where_torch_does(launches, step, waits):
    x, mapped = torch.ones(4, device="cuda"), cuda.mapped_array(4, np.float32)
    double[1, 4](x, mapped)
    step(x)
    mapped.sum()
    assert kinds(launches) == ([] if waits else ["stream-race"])


@pytest.mark.parametrize("read", [torch.sum, repr, torch.Tensor.tolist, lambda host: host.numpy()[0]])
def test_a_non_blocking_copy_to_the_cpu_needs_a_wait(launches, read):
    x = torch.ones(4, device="cuda")
    host = x.to("cpu", torch.float64, non_blocking=True)
    torch.cuda.current_stream().synchronize()
    read(host)
    assert host.is_pinned() and host.tolist() == [1] * 4 and not kinds(launches)
    read(x.to("cpu", non_blocking=True))
    assert kinds(launches) == ["stream-race"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(4).pin_memory(),
        lambda: torch.ones(4, pin_memory=True),
        lambda: torch.from_numpy(cuda.pinned_array(6, np.float32)[2:]).fill_(1),
    ],
)
def test_a_pinned_tensor_must_not_change_while_it_is_copied(launches, make):
    host = make()
    assert host[1:].is_pinned() and not host.clone().is_pinned()
    x = host.cuda(non_blocking=True)
    host.zero_()
    assert x.tolist() == [1] * 4 and kinds(launches) == ["stream-race"]


def test_a_backward_step_runs_on_the_stream_of_its_forward_step(launches):
    x, side, seen = torch.ones(4, device="cuda", requires_grad=True), torch.cuda.Stream(), []
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        y = x.exp()
        loss = y.sum()
    y.grad_fn.register_hook(lambda *_: seen.append(torch.cuda.current_stream()))
    loss.backward()
    assert x.grad.allclose(x.exp()) and seen == [side] and not kinds(launches)
    assert torch.cuda.current_stream() == torch.cuda.default_stream()


def test_a_move_keeps_its_memory_format_and_an_empty_tensor_has_an_interface(launches):
    x = torch.ones(2, 3, 4, 5).cuda(memory_format=torch.channels_last)
    assert x.stride() == x.cpu().stride() == (60, 1, 15, 3)
    assert x.cpu(memory_format=torch.contiguous_format).is_contiguous()
    interface = torch.empty(0, device="cuda").__cuda_array_interface__
    assert (interface["shape"], interface["data"]) == ((0,), (0, False))


@pytest.mark.parametrize(
    "call",
    [
        lambda: torch.cuda.CUDAGraph(),
        lambda: torch.cuda.utilization(),
        lambda: torch.cuda.memory_summary(),
        lambda: torch.accelerator.memory_stats(),
        lambda: torch.cuda.memory_snapshot(),
        lambda: torch.cuda.set_per_process_memory_fraction(0.5),
        lambda: torch.cuda.Stream().stream_id,
        lambda: torch.cuda.Event().ipc_handle(),
        lambda: torch.cuda.get_device_properties(0).uuid,
    ],
)
def test_a_call_that_the_simulator_lacks_is_not_the_programs_error(launches, call):
    with pytest.raises(ex.InputError, match="may be fine on a GPU"):
        call()
    assert launches[-1].not_checked[-1].reason == "not-simulated"


def test_two_streams_can_work_on_different_parts_of_the_same_tensors(launches):
    streams, source = [torch.cuda.Stream(), torch.cuda.Stream()], torch.arange(16.0).pin_memory()
    x, result = torch.empty(16, device="cuda"), torch.empty(16, pin_memory=True)
    for number in range(4):
        part, stream = slice(4 * number, 4 * number + 4), streams[number % 2]
        with torch.cuda.stream(stream):
            x[part].copy_(source[part], non_blocking=True)
            launch_on(stream, x[part], x[part])
            result[part].copy_(x[part], non_blocking=True)
    torch.cuda.synchronize()
    assert result.equal(2 * source) and not kinds(launches)


def test_an_event_has_a_time_only_if_it_was_asked_for_and_has_happened(launches):
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    torch.ones(4, device="cuda")
    end.record()
    with pytest.raises(RuntimeError, match="synchronize"):
        start.elapsed_time(end)
    end.synchronize()
    with pytest.raises(ValueError, match="enable_timing"):
        start.elapsed_time(torch.cuda.current_stream().record_event())
    with pytest.warns(UserWarning, match="not GPU time"):
        assert start.elapsed_time(end) > 0
