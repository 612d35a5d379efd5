"""A program ends cleanly while its daemon threads are still computing."""

import subprocess
import sys

import pytest

PROGRAM = """
import atexit, sys, threading, time

# A handler that runs after Lucid's own can still wait for a thread that computes.
atexit.register(lambda: print(rounds.clear() or wait_for_rounds()))

import lucid

x = lucid.randn(200, 200, device=sys.argv[1], requires_grad=True)
WORK = [
    lambda: (x @ x).sum().item(),
    lambda: x.tanh().sum().backward(),
    lambda: lucid.linalg.inv(x).tolist(),
    lambda: x[:2, :2].sort(),
]
rounds = set()

def repeat(work):
    while True:
        work()
        rounds.add(work)

def wait_for_rounds():
    while len(rounds) < len(WORK):
        time.sleep(0.01)
    return "all ran"

for work in WORK:
    threading.Thread(target=repeat, args=(work,), daemon=True).start()
wait_for_rounds()
"""


@pytest.mark.parametrize("attempt", range(2))
def test_exit_with_daemon_threads_inside_kernels(device, attempt):
    command = [sys.executable, "-c", PROGRAM, str(device)]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "all ran\n", "")
