"""Thread counts, the configuration report, and life without the extension."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

import lucid
from lucid._native import control_groups, cores


def run_python(code, **environment):
    env = {k: v for k, v in os.environ.items() if k != "LUCID_NATIVE"} | environment
    return subprocess.run(
        [sys.executable, "-c", code], env=env, capture_output=True, text=True, check=True
    )


def test_the_thread_count_can_be_set():
    before = lucid.get_num_threads()
    lucid.set_num_threads(5)
    try:
        assert lucid.get_num_threads() == 5
    finally:
        lucid.set_num_threads(before)


@pytest.mark.parametrize(
    "count, error", [(0, RuntimeError), (10**6, RuntimeError), (1.5, TypeError), (True, TypeError)]
)
def test_bad_thread_counts_are_refused(count, error):
    with pytest.raises(error, match=f"set_num_threads.*{count}"):
        lucid.set_num_threads(count)


@pytest.mark.parametrize("ours, omp, expected", [("3", "5", 3), ("", "5,2", 5), ("x", "999", 256)])
def test_the_environment_sets_the_default(monkeypatch, ours, omp, expected):
    monkeypatch.setenv("LUCID_NUM_THREADS", ours)
    monkeypatch.setenv("OMP_NUM_THREADS", omp)
    assert cores.default_thread_count() == expected


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return str(root)


def test_quotas_of_every_enclosing_control_group_are_found(tmp_path):
    files = {
        "proc/self/cgroup": "4:memory:/x\n2:cpu,cpuacct:/old\n0::/outer/inner",
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "-1",
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
        "sys/fs/cgroup/cpu,cpuacct/old/cpu.cfs_quota_us": "300000",
        "sys/fs/cgroup/cpu,cpuacct/old/cpu.cfs_period_us": "100000",
        "sys/fs/cgroup/outer/cpu.max": "150000 100000",
        "sys/fs/cgroup/outer/inner/cpu.max": "max 100000",
    }
    assert sorted(control_groups.cpu_quotas(write_files(tmp_path, files))) == [1.5, 3]


def test_memory_limits_of_every_enclosing_control_group_are_found(tmp_path):
    files = {
        "proc/self/cgroup": "4:memory:/old\n2:cpu,cpuacct:/x\n0::/outer/inner",
        "sys/fs/cgroup/memory/old/memory.limit_in_bytes": "3000",
        "sys/fs/cgroup/memory.max": "4000",
        "sys/fs/cgroup/outer/memory.max": "2000",
        "sys/fs/cgroup/outer/inner/memory.max": "max",
        "sys/fs/cgroup/outer/inner/memory.high": "1000",
    }
    limits = control_groups.memory_limits(write_files(tmp_path, files))
    assert sorted(limits) == [1000, 2000, 3000, 4000]


@pytest.mark.parametrize(
    "known, expected",
    [({b"hw.perflevel0.physicalcpu": 4, b"hw.physicalcpu": 10}, 4), ({b"hw.physicalcpu": 6}, 6)],
)
def test_a_mac_uses_its_performance_cores(known, expected):
    def sysctlbyname(name, value, size, new_value, new_size):
        assert (size.contents.value, new_value, new_size.value) == (4, None, 0)
        value.contents.value = known.get(name, 0)
        return 0 if name in known else -1

    assert cores._performance_cores(SimpleNamespace(sysctlbyname=sysctlbyname)) == expected


@pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")
def test_windows_tells_its_cores():
    assert 1 <= cores._windows_cores(cores.ctypes.WinDLL("kernel32")) <= os.cpu_count()


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's files")
def test_hardware_threads_of_one_core_count_once(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1, 2, 7}, raising=False)
    siblings = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    files = {siblings.format(cpu): group for cpu, group in enumerate(["0-1", "0-1", "2-3", "2-3"])}
    assert cores.physical_cores(write_files(tmp_path, files)) == 3


def test_the_determinism_switch_is_pytorchs():
    from lucid import torch

    def state():
        enabled = lucid.are_deterministic_algorithms_enabled()
        return enabled, torch.is_deterministic_algorithms_warn_only_enabled()

    assert state() == (False, False)
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        assert state() == (True, True)
    finally:
        lucid.use_deterministic_algorithms(False)


@pytest.mark.parametrize(
    "system, machine, kernel, wanted",
    [
        ("darwin", "arm64", "Darwin Kernel Version 22.6.0: root:xnu-8796.141.3~6", False),
        ("darwin", "arm64", "Darwin Kernel Version 23.0.0: root:xnu-10002.1.13~1", True),
        ("darwin", "arm64", "Darwin Kernel Version 25.1.0: root:xnu-12377.41.6~2", True),
        ("darwin", "x86_64", "Darwin Kernel Version 23.0.0: root:xnu-10002.1.13~1", False),
        ("linux", "arm64", "#1 SMP PREEMPT_DYNAMIC", False),
    ],
)
def test_mlx_is_required_only_where_it_has_a_wheel(system, machine, kernel, wanted):
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
    (mlx,) = (r for r in map(Requirement, project["project"]["dependencies"]) if r.name == "mlx")
    facts = {"sys_platform": system, "platform_machine": machine, "platform_version": kernel}
    assert mlx.marker.evaluate(facts) == wanted


def test_the_numpy_path_can_be_chosen_quietly():
    run = run_python("import lucid; lucid.show_config()", LUCID_NATIVE="0")
    assert "NumPy only, because LUCID_NATIVE=0" in run.stdout
    assert run.stderr == ""


def test_a_missing_extension_is_reported_once():
    run = run_python(
        "import sys; sys.modules['lucid._native._C'] = None; import lucid; lucid.show_config();"
        "print((lucid.ones(2, 2) @ lucid.ones(2, 2)).sum().item())"
    )
    assert run.stderr.count("slower NumPy path") == 1
    assert "imported from the sources" in run.stderr  # a clone hides an installed copy
    assert "extension did not load" in run.stdout
    assert run.stdout.endswith("8.0\n")
