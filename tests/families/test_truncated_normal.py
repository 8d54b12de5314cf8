"""The normal distribution on an interval, against SciPy's."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from mixtura.families.gaussian.normal import log_mass, truncated_moments


@settings(derandomize=True, deadline=None)
@given(st.floats(-60, 60), st.floats(1e-3, 50))
@example(-30.5, 0.499)
@example(-30.5, 0.501)
def test_mass_and_moments_are_those_of_quadrature(a, width):
    b = a + width
    nearest = np.clip(0, a, b)

    def integral(power):
        def integrand(z):
            return z**power * np.exp((nearest**2 - z**2) / 2)

        return integrate.quad(integrand, a, b, points=[nearest], epsabs=1e-12)[0]

    expected = np.log(integral(0)) + stats.norm.logpdf(nearest)
    assert log_mass(a, b) == pytest.approx(expected, abs=1e-8)
    moments = integral(1) / integral(0), integral(2) / integral(0)
    assert truncated_moments(a, b) == pytest.approx(moments, rel=1e-7, abs=1e-8)


def test_one_sided_limits_are_exact_far_into_both_tails():
    limits = np.linspace(-200, 200, 801)
    assert log_mass(-np.inf, limits) == pytest.approx(stats.norm.logcdf(limits), abs=1e-10)
    hazards = np.exp(stats.norm.logpdf(limits) - stats.norm.logsf(limits))
    expected = np.array([hazards, 1 + limits * hazards])
    assert truncated_moments(limits, np.inf) == pytest.approx(expected, rel=1e-9)
    assert truncated_moments(-np.inf, np.inf).tolist() == [0, 1]
