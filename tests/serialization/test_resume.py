import random
import subprocess
import sys
import time
from pathlib import Path

from serialization.support import assert_same

import lucid

COMMAND = [sys.executable, str(Path(__file__).with_name("resumable_run.py"))]


def test_a_run_killed_at_random_moments_ends_with_the_same_bits(tmp_path):
    subprocess.run([*COMMAND, tmp_path / "whole"], check=True, stdout=subprocess.DEVNULL)
    rng = random.Random(0)
    for attempt in range(5):
        with subprocess.Popen([*COMMAND, tmp_path / "killed"], stdout=subprocess.PIPE) as run:
            for _ in range(rng.randint(2, 6)):
                run.stdout.readline()
            if attempt % 2:
                time.sleep(rng.uniform(0, 0.005))
            else:  # wait until a save is under way
                before = set(tmp_path.iterdir())
                while set(tmp_path.iterdir()) <= before and run.poll() is None:
                    pass
            run.kill()
            run.stdout.read()  # ends only when the data workers have gone too
        assert run.returncode in (0, -9)
    subprocess.run([*COMMAND, tmp_path / "killed"], check=True, stdout=subprocess.DEVNULL)
    whole, killed = lucid.load(tmp_path / "whole"), lucid.load(tmp_path / "killed")
    assert whole["schedule"]["last_epoch"] == 30
    for part in ("model", "schedule", "rng"):
        assert_same(killed[part], whole[part])
    assert_same(killed["optimizer"]["state"], whole["optimizer"]["state"])
