"""The sweep as matrix products, on array-api-strict, against the kernels."""

import sys
from types import SimpleNamespace

import array_api_strict
import numpy as np
import pytest

from mixtura import InputError, Mixture
from mixtura.engine import device
from mixtura.engine.device import DeviceData
from mixtura.engine.observations import Observations
from mixtura.engine.sweep import Given, keep_posterior, sweep
from mixtura.families.gaussian.products import Backend
from mixtura.table import as_table

CPU = array_api_strict.Device("CPU_DEVICE")
#: On this device an array cannot be read as NumPy's, as on a GPU.
STRICT = Backend(
    array_api_strict,
    array_api_strict.Device("device1"),
    lambda array: np.from_dlpack(array.to_device(CPU)),
)


@pytest.fixture
def on_device(monkeypatch):
    """Stands in for the GPU, and records the size of each array that is sent."""
    sent, send = [], Backend.send
    monkeypatch.setattr(device, "cuda", lambda: STRICT)
    monkeypatch.setattr(device, "_CHUNK", 20_000)
    monkeypatch.setattr(Backend, "send", lambda self, a: sent.append(np.size(a)) or send(self, a))
    return sent


def three_groups(n=7000, far=0.0):
    """The last group is a thousand times as tight as the others, and may lie far from zero."""
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=n)
    noise = rng.normal(size=(n, 4)) @ (np.eye(4) + 0.4)
    means = np.array([[0, 0, 0, 0], [3, 1, 0, 2], [far + 9, -far, 4, far]])
    return means[labels] + noise * np.array([1, 1.5, 1e-3])[labels, None], labels


@pytest.mark.parametrize("far", [0, 1e7])
@pytest.mark.parametrize("tails", ["normal", "heavy"])
@pytest.mark.parametrize("covariance", ["VVI", "VVV"])
@pytest.mark.parametrize("given", [False, True])
def test_a_sweep_equals_the_kernels(on_device, covariance, tails, far, given):
    X, labels = three_groups(far=far)
    fitted = Mixture(covariance=covariance, tails=tails, init=labels)
    model = fitted.fit(X).fitted_.model
    weights = np.random.default_rng(1).uniform(0.5, 2, len(X)) * (np.arange(len(X)) % 50 > 0)
    host = Observations(as_table(X), weights).encode(model.blocks, 1)
    rule = Given(fitted.labels_) if given else keep_posterior
    expected = sweep(model, host, rule)
    found = sweep(model, DeviceData(**vars(host), backend=STRICT), rule)
    assert on_device
    np.testing.assert_allclose(found.sizes, expected.sizes, rtol=1e-9)
    if not given:
        np.testing.assert_allclose(found.likelihoods, expected.likelihoods, rtol=1e-9)
    ours, theirs = (model.maximize(*result[:3]).parameters[0] for result in (found, expected))
    np.testing.assert_allclose(ours.means, theirs.means, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(ours.covariances, theirs.covariances, rtol=1e-9)


@pytest.mark.parametrize(
    "options", [{}, {"n_clusters": 3, "covariance": "tied"}, {"families": "lognormal"}]
)
def test_a_fit_is_that_of_the_cpu_and_sends_its_rows_once(on_device, options):
    X = three_groups()[0]
    X = np.exp(X / 3) if "families" in options else X
    expected = Mixture(**options).fit(X)
    assert not on_device
    found = Mixture(device="cuda", **options).fit(X)
    assert (found.labels_ == expected.labels_).all() and found.notices_ == expected.notices_
    assert found.log_likelihood_ == pytest.approx(expected.log_likelihood_, rel=1e-9)
    assert X.size <= sum(size for size in on_device if size > 1.5 * len(X)) < 1.1 * X.size


def test_what_the_device_does_not_cover_runs_on_the_cpu_with_a_note(on_device):
    X = three_groups()[0]
    holed = np.where(np.arange(len(X))[:, None] == 5, [np.nan, 0, 0, 0], X)
    for rows, options, reason in (
        (holed, {}, "incomplete cells"),
        (X, {"covariance": "EF1"}, "factor covariances"),
        (X[:300], {}, "small tables"),
    ):
        found = Mixture(3, device="cuda", **options).fit(rows)
        assert f"The fit ran on the CPU: the GPU does not take {reason}." in found.notices_
        assert found.log_likelihood_ == Mixture(3, **options).fit(rows).log_likelihood_


def test_no_gpu_is_a_clear_error(monkeypatch):
    X = three_groups(100)[0]
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match="needs PyTorch"):
        Mixture(device="cuda").fit(X)
    without = SimpleNamespace(cuda=SimpleNamespace(is_available=lambda: False))
    monkeypatch.setitem(sys.modules, "torch", without)
    with pytest.raises(InputError, match="PyTorch finds none"):
        device.cuda()
    with pytest.raises(InputError, match="cpu"):
        Mixture(device="tpu").fit(X)
