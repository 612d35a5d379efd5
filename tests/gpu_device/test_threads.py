"""GPU tensors and graphs cross threads, evaluated or not."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import lucid
from lucid.nn import functional as F


def in_a_thread(function, *args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()


def test_a_lazy_tensor_outlives_the_thread_that_made_it():
    x = lucid.arange(3.0, device="gpu") * 2
    assert in_a_thread(lambda: x * x).tolist() == [0, 4, 16]
    assert in_a_thread(lambda: x[1:]).tolist() == [2, 4]
    assert in_a_thread((x + 1).tolist) == [1, 3, 5]


def test_forward_backward_and_step_each_in_its_own_thread():
    weight = lucid.tensor([1.0, -2.0], device="gpu", requires_grad=True)
    optimizer = lucid.optim.SGD([weight], lr=0.25)
    loss = in_a_thread(lambda: (weight * weight).sum())
    in_a_thread(loss.backward)
    in_a_thread(optimizer.step)
    assert weight.tolist() == [0.5, -1.0]


def test_a_bad_index_follows_its_result_to_another_thread():
    x = lucid.arange(3, device="gpu")
    picked = in_a_thread(lambda: x[x + 5])
    with pytest.raises(IndexError, match="out of range"):
        picked.tolist()


def test_threads_work_at_once_on_a_shared_tensor():
    shared = (lucid.randn(8, 8).to("gpu") * 2).requires_grad_()

    def work(scale, x=shared):
        for _ in range(30):
            y = F.layer_norm(F.gelu(x @ x * scale), (8,))
            gradient = lucid.autograd.grad((y * x).sum(), x)
        return gradient

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, [0.1, 0.2, 0.3, 0.4]))
    for scale, result in zip([0.1, 0.2, 0.3, 0.4], results, strict=True):
        expected = work(scale, shared.detach().cpu().requires_grad_())
        lucid.testing.assert_close(result.cpu(), expected, rtol=1e-3, atol=1e-3)
