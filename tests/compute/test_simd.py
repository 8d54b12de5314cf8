import numpy as np
from numba import njit

from mixtura.compute.simd import LANES, exp, load, log, reciprocal, store
from mixtura.compute.threads import thread_map


@njit
def exp_and_log(x, y):
    for i in range(0, len(x), LANES):
        store(x, i, exp(load(x, i)))
        store(y, i, log(load(y, i)))


def test_exp_and_log_agree_with_numpy():
    rng = np.random.default_rng(0)
    x = np.r_[-rng.random(4000) * 599, -rng.random(3992), 0, -1e-300, -601, -1e300, [-np.inf] * 4]
    y = np.r_[np.exp(rng.uniform(-700, 700, 4000)), 1 + rng.random(3999), 1]
    exponentials, logarithms = x.copy(), y.copy()
    exp_and_log(exponentials, logarithms)
    np.testing.assert_allclose(exponentials, np.where(x > -600, np.exp(x), 0), rtol=1e-13)
    np.testing.assert_allclose(logarithms, np.log(y), rtol=2e-15)


def test_thread_map_keeps_order_and_nests():
    def row(i):
        return thread_map(lambda j: i * j, range(20), 3)

    assert thread_map(row, range(20), 3) == [[i * j for j in range(20)] for i in range(20)]


def test_reciprocals_agree_with_division():
    @njit
    def invert(x):
        for i in range(0, len(x), LANES):
            store(x, i, reciprocal(load(x, i)))

    x = np.exp(np.random.default_rng(0).uniform(-690, 690, 8000))
    inverses = x.copy()
    invert(inverses)
    np.testing.assert_allclose(inverses, 1 / x, rtol=1e-15)
