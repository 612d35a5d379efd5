"""State that a training run carries from step to step."""

import pickle

import numpy as np
from checking import check, wide_leaf

import lucid


def test_adam_resumes_exactly_from_its_state_dict():
    """Optimizer state: moments, step count and settings all survive a round trip."""
    expected, first, second = np.array([1.0, -2.0]), 0.0, 0.0
    for step in range(1, 7):
        slope = 2 * expected
        first = 0.8 * first + 0.2 * slope
        second = 0.9 * second + 0.1 * slope**2
        spread = np.sqrt(second / (1 - 0.9**step)) + 1e-8
        expected = expected - 0.1 * first / (1 - 0.8**step) / spread

    def three_steps(parameter, optimizer):
        for _ in range(3):
            optimizer.zero_grad()
            (parameter**2).sum().backward()
            optimizer.step()

    before = wide_leaf([1.0, -2.0])
    optimizer = lucid.optim.Adam([before], lr=0.1, betas=(0.8, 0.9))
    three_steps(before, optimizer)
    saved = pickle.dumps(optimizer.state_dict())

    after = wide_leaf(before.tolist())
    optimizer = lucid.optim.Adam([after])
    optimizer.load_state_dict(pickle.loads(saved))
    three_steps(after, optimizer)
    check(after, expected)


def test_tied_weight_is_updated_once():
    """Tied weights: a shared parameter is listed and stepped once, and stays shared."""
    model = lucid.nn.Sequential(*(lucid.nn.Linear(1, 1, bias=False) for _ in range(2)))
    model[0].weight = model[1].weight = lucid.nn.Parameter(lucid.tensor([[3.0]]))
    model.to(lucid.float64)
    model.load_state_dict(model.state_dict())
    assert len(list(model.parameters())) == 1

    optimizer = lucid.optim.SGD(model.parameters(), lr=0.1)
    model(lucid.ones(1, 1, dtype=lucid.float64)).sum().backward()
    optimizer.step()
    check(model[0].weight, [[2.4]])
    check(model[1].weight, [[2.4]])


def test_shuffling_follows_the_seed_and_changes_each_epoch():
    """Loader seeds: reseeding replays the order, even for a loader already in use."""
    loader = lucid.utils.data.DataLoader(list(range(30)), batch_size=7, shuffle=True)

    def two_epochs(seed):
        lucid.manual_seed(seed)
        return [[i for batch in loader for i in batch.tolist()] for _ in range(2)]

    first, second = two_epochs(5)
    assert sorted(first) == sorted(second) == list(range(30))
    assert first != second
    assert two_epochs(5) == [first, second]
    assert two_epochs(6) != [first, second]
