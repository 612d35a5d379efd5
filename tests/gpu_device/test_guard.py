"""The guard that stands in for a real GPU's restrictions."""

import pytest
from gpu_device import guard

import lucid
from lucid._backend.gpu import mx

pytestmark = pytest.mark.skipif(not guard.is_on(), reason="a real GPU refuses by itself")


def assign(dtype, key):
    x = mx.zeros(3, dtype)
    x[key] = 1
    return x


def depthwise(length, padding):
    return mx.conv_general(mx.ones((2, length, 3)), mx.ones((3, 2, 1)), 1, padding, groups=3)


REFUSED = {
    "float64 result": lambda: mx.zeros(2, mx.float64),
    "float64 cast": lambda: mx.zeros(2).astype(mx.float64),
    "float64 input": lambda: mx.argmax(mx.array([1.0], mx.float64)),
    "int64 assignment": lambda: assign(mx.int64, mx.arange(2)),
    "complex assignment": lambda: assign(mx.complex64, mx.arange(2)),
    "uint64 scatter-add": lambda: mx.zeros(3, mx.uint64).at[mx.arange(2)].add(1),
    "complex scatter-multiply": lambda: mx.zeros(3, mx.complex64).at[mx.arange(2)].multiply(2),
    "int64 put": lambda: mx.put_along_axis(mx.zeros(3, mx.int64), mx.arange(1), mx.ones(1), 0),
    "int64 eye": lambda: mx.eye(2, dtype=mx.int64),
    "inverse": lambda: mx.linalg.inv(mx.eye(2)),
    "cholesky": lambda: mx.linalg.cholesky(mx.eye(2)),
    "complex argmax": lambda: mx.zeros(2, mx.complex64).argmax(),
    "complex arcsinh": lambda: mx.arcsinh(mx.zeros(2, mx.complex64)),
    "depthwise with trailing padding": lambda: depthwise(4, ([0], [1])),
}


@pytest.mark.parametrize("call", REFUSED.values(), ids=REFUSED)
def test_it_refuses(call):
    with pytest.raises(guard.GpuWouldRefuse):
        call()


def test_it_refuses_a_long_run_of_new_convolutions():
    checking = mx.config.scoped_update(MLX_ENABLE_CACHE_THRASHING_CHECK=1)
    with checking, pytest.raises(guard.GpuWouldRefuse, match="thrashing"):
        for length in range(guard.MOST_NEW_CONVOLUTIONS + 1):
            depthwise(1000 + length, ([0], [0]))


def test_it_refuses_atomic_sums_when_determinism_is_asked_for(deterministic):
    with pytest.raises(guard.GpuWouldRefuse, match="atomics"):
        mx.zeros(3).at[mx.arange(2)].add(1)


def test_it_allows_the_exemptions():
    assert assign(mx.int64, slice(1, None)).tolist() == [0, 1, 1]
    assert assign(mx.int32, mx.array([1], mx.int64)).tolist() == [0, 1, 0]
    assert mx.zeros(2, mx.complex64).at[mx.arange(1)].add(1).tolist() == [1, 0]


def test_it_fails_a_rule_that_only_the_cpu_back_end_could_run():
    class Careless(lucid.Operation):
        def forward(self, xp, x):
            return x

        def __grad_gpu__(self, grad, x):
            return (mx.linalg.inv(grad),)

    y = Careless()(lucid.eye(2, device="gpu", requires_grad=True))
    with pytest.raises(guard.GpuWouldRefuse, match="inv"):
        y.backward()
