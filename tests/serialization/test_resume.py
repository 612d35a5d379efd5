import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from serialization.support import assert_same

import lucid


def exit_codes(*arguments):
    """Reading the output to its end also shows that no data worker outlives its killed run."""
    command = [sys.executable, Path(__file__).with_name("resumable_run.py"), *arguments]
    return [int(code) for code in subprocess.check_output(command).split()]


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")
def test_a_run_killed_at_random_moments_ends_with_the_same_bits(tmp_path):
    assert exit_codes(tmp_path / "whole") == [0]
    size, rng = (tmp_path / "whole").stat().st_size, random.Random(0)
    deaths = [f"call:{rng.randrange(20_000)}" for _ in range(6)]
    deaths += [f"write:{rng.randrange(size // 2)}", f"write:{size - 1000}", "rename"]
    rng.shuffle(deaths)

    signals = [signal.SIGXFSZ if "write" in death else signal.SIGKILL for death in deaths]
    assert exit_codes(tmp_path / "killed", *deaths) == [*(-number for number in signals), 0]
    assert len(list(tmp_path.glob(".lucid-saving-*"))) >= 3  # so many died in mid-save
    whole, killed = lucid.load(tmp_path / "whole"), lucid.load(tmp_path / "killed")
    assert whole["schedule"]["last_epoch"] == 30
    for part in ("model", "schedule", "rng"):
        assert_same(killed[part], whole[part])
    assert_same(killed["optimizer"]["state"], whole["optimizer"]["state"])
