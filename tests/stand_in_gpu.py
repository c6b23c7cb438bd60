"""A strict stand-in for a GPU, over CPU memory. Importing this module installs it, for the life of the process.

It raises where a real GPU would fail, hang, or be slow or imprecise in silence:

- on an operation with tensors on two devices, and on ranks that enter different collectives
- on attention that cuDNN may take, on sums made by bf16 atomic adds, and on kernels fetched from the Hub

Memory that was never written holds NaN. It cannot show real kernels, races between streams, or NCCL's transport.
"""

import ctypes
import os
import zlib
from contextlib import nullcontext
from datetime import timedelta
from functools import partial
from types import SimpleNamespace

import torch
import torch.distributed as dist
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

from inerd_train.runtime import device, ranks

NAME = "standin"
MEMORY = 2**33
aten = torch.ops.aten
# ZeRO-3 replaces torch's factories while it builds a model.
plain_empty, plain_tensor = torch.empty, torch.tensor


class Idle(nullcontext):
    """A stream, an event or a finished collective: everything here is synchronous."""

    def __init__(self, *arguments, **options):
        super().__init__()

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return answer(1)


def answer(value):
    return lambda *arguments, **options: value


class Driver(_DummyBackendModule):
    """What `torch.cuda` is for a real GPU. Each rank has a small A100 of its own."""

    _initialized, nvtx = False, Idle()
    device = Stream = Event = stream = current_stream = default_stream = Idle
    get_amp_supported_dtype = answer([torch.bfloat16])
    device_count = is_available = is_bf16_supported = answer(1)
    set_device = synchronize = empty_cache = reset_peak_memory_stats = answer(None)
    memory_reserved = memory_allocated = max_memory_allocated = is_current_stream_capturing = answer(0)
    max_memory_reserved = answer(MEMORY // 8)
    mem_get_info = answer((MEMORY, MEMORY))
    memory_stats = answer({})
    get_device_name = answer("Stand-in A100")
    get_device_capability = answer((8, 0))

    def get_device_properties(self, index=None):
        return SimpleNamespace(major=8, minor=0, total_memory=MEMORY, uuid=ranks.rank())

    def get_rng_state(self, index=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, index=None):
        torch.set_rng_state(state)


DRIVER = Driver()
_setup_privateuseone_for_python_backend(NAME, DRIVER)
STAND_IN, HOST = torch.device(NAME, 0), torch.device("cpu")
AS_ON_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)

# Tensors


def point(tensor, storage, like):
    """Make `tensor` a view of `storage` with the geometry of `like`."""
    geometry = (like.storage_offset(), like.shape, like.stride())
    return aten.set_.source_Storage_storage_offset.redispatch(AS_ON_CPU, tensor, storage, *geometry)


def as_stand_in(tensor):
    """The same memory under the other device's name, by rewriting the device type in a DLPack capsule."""
    whole = plain_empty(1, dtype=tensor.dtype)
    capsule = torch._C._to_dlpack(whole.set_(tensor.untyped_storage()) if tensor.numel() else whole)
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = address_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    ctypes.c_int.from_address(address + ctypes.sizeof(ctypes.c_void_p)).value = 12  # kDLExtDev
    renamed = torch._C._from_dlpack(capsule)
    return point(renamed, renamed.untyped_storage(), tensor)


def as_host(tensor):
    if tensor.device != STAND_IN:
        return tensor
    if not tensor.numel():
        return plain_empty(tensor.shape, dtype=tensor.dtype)
    storage = tensor.untyped_storage()
    borrowed = torch._C._construct_storage_from_data_pointer(storage.data_ptr(), HOST, storage.nbytes())
    return point(plain_empty(0, dtype=tensor.dtype), borrowed, tensor)


def adopt(tensor, host_tensor):
    moved = as_stand_in(host_tensor)
    return point(tensor, moved.untyped_storage(), moved)


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def refuse_what_cuda_would(name, schema, arguments, tensors):
    # CUDA takes indices, and single numbers that it only reads, from the host.
    inspected = [arguments[0], *arguments[2:3]] if name in ("index", "_index_put_impl_") else tensors
    for tensor in inspected:
        if tensor.is_cpu and (tensor.dim() or "fused" in name or (tensor is arguments[0] and schema.is_mutable)):
            raise RuntimeError(f"Expected all tensors to be on the same device, but {name} got {NAME}:0 and cpu")
    if name.startswith("index_add") and arguments[0].dtype == torch.bfloat16 and arguments[1] == 0:
        added = as_host(arguments[2])[as_host(arguments[3]).flatten(1).any(1)]
        if len(added.unique()) < len(added):
            raise RuntimeError("index_add would sum several rows by bf16 atomic adds")


def run_on_host(operator, *arguments, **options):
    name, schema = operator.name().removeprefix("aten::").partition(".")[0], operator._schema
    tensors = tensors_in(arguments, options)
    refuse_what_cuda_would(name, schema, arguments, tensors)
    twins = {id(tensor): as_host(tensor) for tensor in tensors}
    arguments, options = tree_map_only(torch.Tensor, lambda tensor: twins[id(tensor)], (arguments, options))
    if not name.startswith(("add", "sub", "mul", "div")):  # The dispatcher has unwrapped numbers that were tensors.
        arguments = [
            plain_tensor(value) if isinstance(value, int | float) and str(declared.type) == "Tensor" else value
            for value, declared in zip(arguments, schema.arguments, strict=False)
        ]
    result = operator(*arguments, **options | ({"device": HOST} if "device" in options else {}))
    if name.startswith("empty") and result.is_floating_point():
        result.fill_(torch.nan)
    for tensor in tensors:
        if twins[id(tensor)].shape != tensor.shape:  # An `out` that was resized.
            adopt(tensor, twins[id(tensor)])
    originals = {id(twins[id(tensor)]): tensor for tensor in tensors}
    return tree_map_only(torch.Tensor, lambda t: originals[id(t)] if id(t) in originals else as_stand_in(t), result)


def copy_between(source, target, non_blocking=False):
    as_host(target).copy_(as_host(source))
    return target


def install_kernels():
    kernels = {}
    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith("aten::") and torch._C._dispatch_has_kernel_for_dispatch_key(name, "CPU"):
            packet, _, overload = name.removeprefix("aten::").partition(".")
            operator = getattr(getattr(aten, packet), overload or "default")
            only_geometry = operator.is_view or packet == "set_"
            kernels[name] = partial(operator.redispatch, AS_ON_CPU) if only_geometry else partial(run_on_host, operator)
    del kernels["aten::_fused_sdp_choice"]
    kernels["aten::_copy_from"], kernels["aten::record_stream"] = copy_between, answer(None)
    kernels["aten::resize_"] = lambda tensor, size, **_: adopt(tensor, as_host(tensor).clone().resize_(size))
    library = torch.library.Library("aten", "IMPL")
    for name, kernel in kernels.items():
        library.impl(name.removeprefix("aten::"), kernel, "PrivateUse1")
    return library


LIBRARY = install_kernels()
torch.Tensor.pin_memory = lambda tensor, *arguments: tensor
torch.Tensor.record_stream = answer(None)
torch.autograd.set_multithreading_enabled(False)
torch_attention = torch.nn.functional.scaled_dot_product_attention


def attention_without_cudnn(query, *arguments, **options):
    if query.device == STAND_IN and torch.backends.cuda.cudnn_sdp_enabled():
        raise RuntimeError("cuDNN may take this attention, and would plan each new shape")
    return torch_attention(query, *arguments, **options)


torch.nn.functional.scaled_dot_product_attention = attention_without_cudnn

# Collectives run over Gloo, once all ranks have shown a referee that they are in the same one.

COLLECTIVES = """all_reduce broadcast reduce barrier all_gather all_gather_object all_gather_into_tensor
    all_gather_single reduce_scatter reduce_scatter_tensor reduce_scatter_single"""
torch_init, torch_all_gather, referee = dist.init_process_group, dist.all_gather, []


def init_over_gloo(backend, **options):
    assert "cuda:nccl" in backend, f"{backend} cannot carry a GPU's tensors"
    torch_init("gloo", **options)
    referee.append(dist.new_group(backend="gloo", timeout=timedelta(seconds=120)))


def refereed(name, collective, *arguments, **options):
    tensors = tensors_in(arguments, options)
    if len({tensor.device for tensor in tensors}) > 1:
        raise RuntimeError(f"Expected all tensors to be on the same device, but {name} got two")
    call = f"{name} of {[(tensor.device.type, tensor.dtype, tensor.numel()) for tensor in tensors]}"
    calls = [plain_tensor([0]) for _ in range(dist.get_world_size())]
    torch_all_gather(calls, plain_tensor([zlib.crc32(call.encode())]), referee[0])
    if len(set(map(int, calls))) > 1:
        raise RuntimeError(f"The ranks are in different collectives. Rank {dist.get_rank()} is in {call}.")
    if name == "barrier":
        return Idle()
    if tensors:
        arguments, options = tree_map_only(torch.Tensor, as_host, (arguments, options))
    if work := collective(*arguments, **options):
        work.wait()
    return work and Idle()


dist.init_process_group = init_over_gloo
for name in filter(partial(hasattr, dist), COLLECTIVES.split()):
    setattr(dist, name, partial(refereed, name, getattr(dist, name)))


def present_as_cuda():
    """DeepSpeed runs its own CUDA accelerator on this driver, and transformers looks for CUDA's kernels."""
    os.environ["DS_ACCELERATOR"] = "cuda"
    from deepspeed.accelerator import cuda_accelerator
    from transformers.integrations import hub_kernels

    class TorchWithStandIn:
        cuda = DRIVER

        def __getattr__(self, name):
            return getattr(torch, name)

    cuda_accelerator.torch, accelerator = TorchWithStandIn(), cuda_accelerator.CUDA_Accelerator
    accelerator.device_name = lambda self, index=None: NAME if index is None else f"{NAME}:{index}"
    accelerator.current_device_name = answer(f"{NAME}:0")
    accelerator.device = answer(STAND_IN)
    accelerator.on_accelerator = lambda self, tensor: tensor.device == STAND_IN
    accelerator.ByteTensor = partial(torch.tensor, dtype=torch.uint8, device=NAME)
    accelerator.FloatTensor = partial(torch.tensor, dtype=torch.float, device=NAME)
    hub_kernels.get_device_type, torch.cuda.get_device_capability = answer("cuda"), DRIVER.get_device_capability
    device.GPU = NAME


present_as_cuda()
