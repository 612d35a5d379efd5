"""The names that packages built on PyTorch mention, and that Lucid has no body for.

Each line is a module under `torch`, and some of its names. Lucid's own name wins where it has one.
A name belongs here only if a package needs it to exist: packages also use `hasattr` to choose
between a feature and their fallback, and the fallback is what works.
"""

from __future__ import annotations

import contextlib
import datetime
import functools
from collections.abc import Iterator
from typing import Any, Final

from lucid.torch._placeholders import lacking, unchanged

#: These can be imported, subclassed and tested against. A call raises.
_LACKING = """
    : PyTorchFileReader ScriptModule Stream SymBool SymFloat SymInt
    _C: DispatchKey Graph Node Value _TensorMeta
    _dynamo: OptimizedModule
    _dynamo.eval_frame: OptimizedModule
    _higher_order_ops.associative_scan: associative_scan
    _subclasses: FakeTensor FakeTensorMode
    _subclasses.fake_tensor: FakeTensor FakeTensorMode
    ao.quantization: DeQuantStub QuantStub
    autograd.graph: save_on_cpu saved_tensors_hooks
    autograd.profiler: EventList emit_nvtx
    cuda: CUDAGraph Event Stream StreamContext graph stream
    distributed: DeviceMesh all_to_all_single get_process_group_ranks init_device_mesh
    distributed._composable.fsdp: fully_shard
    distributed._functional_collectives: all_to_all_single_autograd wait_tensor
    distributed.algorithms.join: Join
    distributed.device_mesh: DeviceMesh init_device_mesh
    distributed.fsdp: CPUOffloadPolicy FSDPModule FullyShardedDataParallel MixedPrecisionPolicy
    distributed.fsdp: fully_shard
    distributed.fsdp.fully_sharded_data_parallel: FullyShardedDataParallel
    distributed.tensor: DTensor DeviceMesh distribute_tensor
    distributed.tensor._utils: compute_local_shape_and_global_offset
    distributed.tensor.placement_types: _StridedShard
    export: ExportedProgram export
    fx: Graph GraphModule Node Proxy Tracer symbolic_trace
    fx.graph_module: GraphModule _CodeOnlyModule _copy_attr
    fx.node: Node Target
    fx.proxy: Proxy
    jit: ScriptFunction ScriptModule load save trace
    nn: SyncBatchNorm
    nn.attention.flex_attention: AuxRequest BlockMask create_block_mask flex_attention
    nn.modules: SyncBatchNorm
    nn.modules.batchnorm: SyncBatchNorm
    nn.utils.fusion: fuse_conv_bn_eval fuse_conv_bn_weights
    nn.utils.prune: BasePruningMethod L1Unstructured LnStructured RandomStructured
    nn.utils.prune: RandomUnstructured l1_unstructured ln_structured random_structured
    nn.utils.prune: random_unstructured
    onnx: export
    profiler: ProfilerAction
    utils._python_dispatch: TorchDispatchMode
    utils.checkpoint: get_device_states set_device_states
    utils.data.dataloader: _MultiProcessingDataLoaderIter
"""

#: Decorators that speak to a compiler or an exporter. The code runs the same without them.
_UNCHANGED = """
    _dynamo: allow_in_graph assume_constant_result disable
    compiler: allow_in_graph assume_constant_result
    fx: wrap
    jit: _overload _overload_method export ignore interface script unused
    jit: _script_if_tracing script_if_tracing
"""

#: Questions about what never happens here.
_FALSE = """
    _C: _get_tracing_state
    _dynamo: is_compiling
    _dynamo.utils: is_compile_supported
    compiler: is_dynamo_compiling is_exporting
    cuda: is_current_stream_capturing is_initialized
    distributed: is_torchelastic_launched
    jit: is_scripting is_tracing
    onnx: is_in_onnx_export
    profiler: kineto_available
    utils._python_dispatch: is_traceable_wrapper_subclass
    xpu: is_current_stream_capturing
"""

#: Notes to a compiler, an exporter, a log or a device, none of which is there.
_NOTHING = """
    : _check_is_size
    _C: _log_api_usage_once
    _dynamo: graph_break mark_dynamic mark_static mark_static_address reset
    compiler: cudagraph_mark_step_begin reset
    onnx: register_custom_op_symbolic
    xpu: empty_cache manual_seed manual_seed_all
"""

#: Modules that are imported only for their effects.
_EMPTY = ("_custom_ops", "onnx.symbolic_opset11")

_VALUES: dict[str, Any] = {
    "_C.DispatchKeySet": lambda *keys: frozenset(keys),
    # Lucid's `vmap` takes a batched index as it is.
    "_dynamo._trace_wrapped_higher_order_op.TransformGetItemToIndex": contextlib.nullcontext,
    # MLX needs macOS 14.
    "backends.mps.is_macos_or_newer": lambda major, minor: (major, minor) <= (14, 0),
    "backends.cpu.get_cpu_capability": lambda: "DEFAULT",
    "distributed.constants.default_pg_timeout": datetime.timedelta(minutes=30),
    "fx.graph_module._USER_PRESERVED_ATTRIBUTES_KEY": "_user_preserved_attributes",
    "jit.Final": Final,
    "jit.annotate": lambda the_type, the_value: the_value,
    "jit.annotations.BroadcastingList2": list,
    "jit.annotations.List": list,
    "nn.attention.flex_attention._DEFAULT_SPARSE_BLOCK_SIZE": 128,
    "onnx.symbolic_helper.parse_args": lambda *kinds: unchanged,
    "xpu.device_count": lambda: 0,
}


def _false(*args: Any, **kwargs: Any) -> bool:
    return False


def _nothing(*args: Any, **kwargs: Any) -> None:
    pass


def _entries() -> Iterator[tuple[str, Any]]:
    yield from _VALUES.items()
    for text, value in [
        (_LACKING, None),
        (_UNCHANGED, unchanged),
        (_FALSE, _false),
        (_NOTHING, _nothing),
    ]:
        for line in text.strip().splitlines():
            module, _, names = line.strip().partition(":")
            for name in names.split():
                path = f"{module}.{name}".lstrip(".")
                yield path, value or lacking(f"torch.{path}")


@functools.cache
def _table() -> dict[str, dict[str, Any]]:
    table: dict[str, dict[str, Any]] = {f"torch.{module}": {} for module in _EMPTY}
    for path, value in _entries():
        module, _, name = f"torch.{path}".rpartition(".")
        table.setdefault(module, {})[name] = value
    for module in list(table):
        while module := module.rpartition(".")[0]:
            table.setdefault(module, {})
    return table


def mentioned(module: str) -> dict[str, Any] | None:
    """Return the names listed for one of PyTorch's modules, or None if it is not listed."""
    return _table().get(module)
