"""The product where it is installed: upgrades, read-only folders, forks, threads and signals."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import mixtura
from mixtura import cli
from mixtura.compute.threads import single_threaded_blas

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses fork and /proc")
NORMALIZE = """
import numpy as np
from mixtura.engine.assignment import normalize
print(normalize(np.zeros((2, 8)), np.ones(8), np.empty(8))[0][0])
"""


def python(code, **environment):
    own = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA")}
    return subprocess.run(
        [sys.executable, "-c", code],
        env=own | environment,
        capture_output=True,
        text=True,
        timeout=200,
    )


@pytest.fixture
def installed(tmp_path):
    source, ignore = Path(mixtura.__file__).parent, shutil.ignore_patterns("__pycache__")
    return shutil.copytree(source, tmp_path / "mixtura", ignore=ignore)


def test_a_change_to_the_vectors_reaches_cached_kernels(installed):
    assert python(NORMALIZE, PYTHONPATH=str(installed.parent)).stdout == "4.0\n"
    assert list(installed.rglob("*.nbc"))
    with (installed / "compute/simd.py").open("a") as file:
        file.write(
            "\ntotal = _function(types.float64, 1, lambda *_: ir.Constant(ir.DoubleType(), 7))\n"
        )
    assert python(NORMALIZE, PYTHONPATH=str(installed.parent)).stdout == "7.0\n"


@pytest.mark.parametrize("call", ["inner.value()", "value()", "VALUE"])
def test_a_change_to_what_a_kernel_uses_compiles_it_again(tmp_path, call):
    (tmp_path / "outer.py").write_text(
        "from mixtura.compute.jit import kernel\n"
        + ("import inner" if "." in call else f"from inner import {call.strip('()')}")
        + f"\n@kernel\ndef outer():\n    return {call}\n"
    )
    for number in (1, 22):
        (tmp_path / "inner.py").write_text(
            "from mixtura.compute.jit import step\n"
            f"VALUE = {number}\n@step\ndef value():\n    return VALUE\n"
        )
        done = python("import outer; print(outer.outer())", PYTHONPATH=str(tmp_path))
        assert done.stdout == f"{number}\n", done.stderr
    assert len(list(tmp_path.rglob("*.nbc"))) == 2


def test_kernels_run_where_nothing_can_be_written(installed):
    """A file in the place of each folder stops root too."""
    for package in installed.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    nowhere = str(installed / "__init__.py")
    done = python(NORMALIZE, PYTHONPATH=str(installed.parent), HOME=nowhere, XDG_CACHE_HOME=nowhere)
    assert done.stdout == "4.0\n", done.stderr


FORKING = """
import multiprocessing, mixtura
X = mixtura.make_mixture(100)[0]
model = mixtura.Mixture(2, covariance="diag").fit(X)
{before}
def predict(_): return len(model.predict(X))
def fit(_): return mixtura.Mixture(2).fit({table}).n_clusters_
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map(predict, [0]))
    print(pool.map(fit, [0]))
"""


def test_a_forked_child_fits_if_polars_had_started_no_threads(penguins):
    done = python(FORKING.format(before="", table=repr(str(penguins))))
    assert done.stdout == "[100]\n[2]\n", done.stderr


def test_otherwise_it_predicts_and_refuses_to_fit_at_once(penguins):
    done = python(FORKING.format(before=f"mixtura.read_table({str(penguins)!r})", table="X"))
    assert done.stdout == "[100]\n" and "spawn" in done.stderr.splitlines()[-1]


def test_fits_that_overlap_give_blas_its_threads_back():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    assert np.dot([1.0], [1.0])
    entered, may_leave = threading.Event(), threading.Event()

    def later():
        with single_threaded_blas():
            entered.set()
            may_leave.wait()

    with threadpool_limits(2):
        with single_threaded_blas():
            (other := threading.Thread(target=later)).start()
            entered.wait()
            during = threads()
        may_leave.set()
        other.join()
        assert 1 in during and threads() == {2}


def test_sigterm_while_writing_leaves_no_data_behind(tmp_path):
    code = f"""
import os, signal, time
from mixtura.cli.console import command
from mixtura.report.files import staged
with command(), staged({str(tmp_path)!r}) as stage:
    (stage / "imputed.csv").write_text("private")
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(60)
"""
    assert python(code).returncode == 143 and not list(tmp_path.iterdir())


def test_windows_does_not_expand_arguments_as_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("a").touch()
    Path("t.csv").write_text("x,y\n1.5,a\n2.5,b\n4,a\n")
    monkeypatch.setattr(sys, "argv", ["mixtura", "inspect", "t.csv", "--missing", "?"])
    with patch("typer.core.os", wraps=os) as system, pytest.raises(SystemExit):
        system.name = "nt"
        cli.main()
    assert "2 levels: a and b" in capsys.readouterr().out
