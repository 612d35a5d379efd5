"""The checks of collectives and training, in this process alone and in real ranks."""

import functools

import pytest
from parallel import collective_checks, training_checks
from parallel.launching import checks_in, launch

COLLECTIVES, TRAINING = checks_in(collective_checks), checks_in(training_checks)


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """Launch once for each number of ranks, since that takes longer than all the checks."""

    @functools.cache
    def of(ranks):
        folder = tmp_path_factory.mktemp("ranks")
        modules = ["training_checks", *["collective_checks"] * (ranks == 3)]
        unset = {"LUCID_NUM_THREADS": "", "OMP_NUM_THREADS": ""}
        run = launch(ranks, ["-m", "parallel.ranks", *modules], folder, **unset)
        return run, [path.read_text().split() for path in folder.glob("*.passed")]

    return of


def test_a_job_that_goes_well_ends_in_silence(outcomes):
    run, _ = outcomes(2)
    assert (run.returncode, run.stdout) == (0, "")


@pytest.mark.parametrize("name", [*COLLECTIVES, *TRAINING])
def test_alone(name, world_of_one):
    (COLLECTIVES | TRAINING)[name](0, 1)


@pytest.mark.parametrize(
    "ranks, name",
    [(3, name) for name in COLLECTIVES] + [(n, c) for n in (2, 3, 4) for c in TRAINING],
)
def test_together(ranks, name, outcomes):
    run, reports = outcomes(ranks)
    assert sum(name in passed for passed in reports) == ranks, run.stdout
