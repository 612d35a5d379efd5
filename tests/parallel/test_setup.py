"""Starting a process group, and what is refused before any rank is waited for."""

import math
import os
import sys
from datetime import timedelta
from types import SimpleNamespace

import pytest

import lucid
from lucid import distributed as dist
from lucid import nn
from lucid.distributed import _launch
from lucid.nn.parallel import DistributedDataParallel

X = lucid.ones(2)


def test_a_world_of_one_needs_no_mpi(world_of_one):
    assert (dist.get_rank(), dist.get_world_size(), dist.is_initialized()) == (0, 1, True)
    assert "mpi4py.MPI" not in sys.modules
    with pytest.raises(ValueError, match="called already"):
        dist.init_process_group()
    dist.destroy_process_group()
    with pytest.raises(ValueError, match="get_rank: there is no process group"):
        dist.get_rank()


@pytest.mark.parametrize(
    "options, error, message",
    [
        ({"backend": "pigeon"}, ValueError, "backend must be"),
        ({"world_size": 2, "rank": 0}, ValueError, "mpiexec"),
        ({"timeout": 5}, TypeError, "timedelta"),
        ({"timeout": timedelta(0)}, ValueError, "positive"),
        ({"store": object()}, NotImplementedError, "store"),
    ],
)
def test_bad_options(options, error, message, world_of_one):
    dist.destroy_process_group()
    with pytest.raises(error, match=message):
        dist.init_process_group(**options)
    assert not dist.is_initialized()


def test_copies_that_mpi_has_not_connected_are_refused(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(RuntimeError, match="not with torchrun"):
        _launch.connect(1)
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "2")
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with pytest.raises(ImportError, match="'mpi' extra"):
        _launch.connect(1)
    other_library = SimpleNamespace(COMM_WORLD=SimpleNamespace(size=1))
    monkeypatch.setitem(sys.modules, "mpi4py.MPI", other_library)
    with pytest.raises(RuntimeError, match="started 2 processes, but MPI connected 1"):
        _launch.connect(1)


SHELL = "SLURM_NTASKS=4 SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 SLURM_LOCALID=0 PMI_SIZE=1 PMI_RANK=0"
DAEMON = "SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1 SLURM_LOCALID=0 PMI_SIZE=2 PMI_RANK=1"
OPEN_MPI = "OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_LOCAL_RANK=1"


def inherit(monkeypatch, variables):
    monkeypatch.setattr(os, "environ", dict(pair.split("=") for pair in variables.split()))
    monkeypatch.setitem(sys.modules, "mpi4py", None)


@pytest.mark.parametrize(
    "variables, exported",
    [
        (f"{SHELL} {OPEN_MPI}", "4 3 1"),
        (f"{DAEMON} {OPEN_MPI}", "4 3 1"),
        (f"{DAEMON} PMI_SIZE=4 PMI_RANK=3 MPI_LOCALRANKID=1", "4 3 1"),
        (f"{SHELL} PMI_SIZE=4 PMI_RANK=3", "4 3 3"),
        (f"{SHELL} SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3 SLURM_LOCALID=1", "4 3 1"),
        (f"{SHELL} SLURM_STEP_NUM_TASKS=4 PMI_SIZE=4 PMI_RANK=2 SLURM_PROCID=2", "4 2 0"),
        (f"{SHELL} MV2_COMM_WORLD_SIZE=4 MV2_COMM_WORLD_RANK=0", "4 0 0"),
        ("OMPI_COMM_WORLD_SIZE=1 OMPI_COMM_WORLD_RANK=0 PMI_SIZE=4 PMI_RANK=2", "4 2 2"),
        (f"{SHELL} PMIX_RANK=2", ""),
        (f"{SHELL} PALS_RANKID=1", ""),
        ("SLURM_NTASKS=4 SLURM_PROCID=2", ""),
    ],
)
def test_a_launch_is_seen_through_an_outer_launchers_variables(variables, exported, monkeypatch):
    inherit(monkeypatch, variables)
    with pytest.raises(ImportError, match="'mpi' extra"):
        _launch.connect(1)
    monkeypatch.setitem(sys.modules, "mpi4py.MPI", mpi := SimpleNamespace())
    mpi.COMM_WORLD = SimpleNamespace(size=1)
    with pytest.raises(RuntimeError, match=r"MPI connected 1.*unset it"):
        _launch.connect(1)
    mpi.COMM_WORLD.size = 4
    assert _launch.connect(1) is mpi
    _launch.export_torchrun_variables()
    found = [
        os.environ[name] for name in ("WORLD_SIZE", "RANK", "LOCAL_RANK") if name in os.environ
    ]
    assert found == exported.split()


@pytest.mark.parametrize(
    "variables", [SHELL, f"{SHELL} PMIX_RANK=0", "SLURM_NTASKS=4 SLURM_PROCID=0"]
)
def test_one_task_under_slurm_is_alone(variables, monkeypatch):
    inherit(monkeypatch, variables)
    assert _launch.connect(1) is None


@pytest.mark.parametrize(
    "allowed, own_cores, quota, threads",
    [
        ([set(range(16))] * 2, 8, math.inf, 4),
        ([{0, 1}] * 3, 2, math.inf, 1),
        ([{0, 1, 2, 3}, {4, 5, 6, 7}], 4, math.inf, 4),
        ([{0, 1, 2, 3}, {0, 1, 2, 3}, {4, 5, 6, 7}], 4, math.inf, 2),
        ([set(range(64))] * 2, 64, 6.0, 3),
    ],
)
def test_a_ranks_share_of_the_cores(allowed, own_cores, quota, threads):
    assert _launch.thread_share(0, allowed, own_cores, quota) == threads


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: dist.all_reduce([1.0]), "all_reduce: tensor must be a Tensor"),
        (lambda: dist.all_reduce(X, "sum"), "op must be a ReduceOp"),
        (lambda: dist.all_reduce(X.long(), dist.ReduceOp.AVG), "does not apply"),
        (lambda: dist.all_reduce(X, dist.ReduceOp.BOR), "does not apply"),
        (lambda: dist.all_reduce(X * 1j, dist.ReduceOp.MAX), "does not apply"),
        (lambda: dist.all_reduce(X[:1].expand(2)), "share one location"),
        (lambda: dist.barrier(0), "group must be"),
        (lambda: dist.broadcast(X, 1), "src is 1"),
        (lambda: dist.all_gather([X, X], X), "must hold 1 tensors"),
        (lambda: dist.all_gather([X.long()], X), r"its place in the list is int64\[2\]"),
        (lambda: dist.all_gather_into_tensor(lucid.ones(3), X), r"\(1, 2\) or \(2,\)"),
        (lambda: dist.reduce_scatter(X, [X[:1]]), "its place in the list"),
        (lambda: dist.gather(X), "gather_list must be a list"),
        (lambda: dist.all_gather_object([], 1), "list of 1 items"),
        (lambda: dist.new_group([0, 0]), "distinct ranks"),
        (lambda: DistributedDataParallel(nn.ReLU()), "no parameter"),
        (lambda: DistributedDataParallel(nn.LazyLinear(2)), "no shape yet"),
        (lambda: DistributedDataParallel(nn.Linear(2, 2), [0, 1]), "one device"),
    ],
)
def test_bad_input(call, message, world_of_one):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        call()
    dist.barrier()


def test_device_ids_moves_the_inputs(world_of_one):
    model = DistributedDataParallel(nn.Bilinear(2, 2, 1).to("gpu"), device_ids=[0])
    assert model(X, input2=X).device == "gpu"


def test_a_gradient_with_a_graph_is_refused(world_of_one):
    model = DistributedDataParallel(nn.Linear(2, 1))
    with pytest.raises(RuntimeError, match="create_graph"):
        model(X).square().backward(create_graph=True)


def test_a_gradient_that_arrives_after_its_bucket_has_left_is_refused(world_of_one):
    model = DistributedDataParallel(nn.Linear(2, 1))
    x, inner = lucid.ones(2, requires_grad=True) * 1, model(X)
    x.register_hook(lambda grad: inner.backward())
    with pytest.raises(RuntimeError, match="second gradient"):
        model(x).backward()
