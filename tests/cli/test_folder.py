"""No command loses a byte that the user wrote into the folder of results, or gave as input."""

import hashlib
import json
import os
import random
import shlex
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from mixtura import InputError, Mixture, load
from mixtura.cli import app, destination
from mixtura.cli.destination import Destination
from mixtura.report.manifest import MANIFEST

QUICK = "--covariance VVI --n-init 1 --no-report -o o"
FIT, REFIT = f"fit holes.csv -k 2 --compare site {QUICK}", f"fit whole.csv -k 3 {QUICK}"
OUT = Path("o")


@pytest.fixture(autouse=True)
def _tables(run):
    rng, group = np.random.default_rng(0), np.arange(48) % 3
    frame = pl.DataFrame(rng.normal(9 * group[:, None], 1, (48, 2)).round(2), ["a", "b"])
    frame = frame.with_columns(site=rng.choice(["north", "south"], 48))
    frame.write_csv("whole.csv")
    frame.with_columns(frame["a"].scatter([3, 20], None)).write_csv("holes.csv")


def invoke(line, stdin=None):
    return CliRunner().invoke(app, shlex.split(line), input=stdin, catch_exceptions=False)


def contents(folder=OUT):
    """Everything under a folder: a file's bytes, a link's target, or None for a folder."""

    def content(path):
        if path.is_symlink():
            return path.readlink()
        return path.read_bytes() if path.is_file() else None

    return {path.relative_to(folder).as_posix(): content(path) for path in folder.rglob("*")}


def shelved():
    return {name: kept for name, kept in contents(OUT / "earlier").items() if kept is not None}


def edit(path, rng=None):
    """Change a character, and neither the size nor the time of change. Returns the new bytes."""
    content, before = bytearray(path.read_bytes()), path.stat()
    places = [place for place, byte in enumerate(content) if byte in b"12345678mn"]
    content[rng.choice(places) if rng else places[-1]] += 1
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    return bytes(content)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (FIT, "clusters.csv"),
        ("fit whole.csv -k 2 --method kmeans --no-report -o o", "summary.json"),
        ("fit whole.csv -k 2 --method kmedoids --no-report -o o", "model.json"),
        ("fit whole.csv --method dbscan --no-report -o o", "clustered.csv"),
        ("tree whole.csv -k 2 --no-report -o o", "tree.nwk"),
        ("predict saved.json holes.csv -o o", "imputed.csv"),
        ("impute holes.csv --model saved.json --draws 2 -o o", "imputed_2.csv"),
        ("report saved.json holes.csv -o o", "report.html"),
        ("compare whole.csv:site holes.csv:site -o o", "comparison.json"),
    ],
)
def test_a_users_file_in_the_way_is_moved_and_a_rerun_moves_nothing(run, line, name):
    Mixture(2, covariance="VVI", n_init=1).fit("holes.csv").save("saved.json")
    OUT.mkdir()
    unrelated = dict.fromkeys(["notes.txt", name.upper(), "imputed_mine.csv"], b"unrelated")
    for file, content in (unrelated | {name: b"mine"}).items():
        (OUT / file).write_bytes(content)
    assert f"Moved the earlier {name} to {OUT / 'earlier' / '1'}" in run(line)
    assert "Moved" not in run(line)
    assert shelved() == {f"1/{name}": b"mine"} and (OUT / name).read_bytes() != b"mine"
    assert unrelated.items() <= contents().items()


def test_stale_results_move_and_replaced_ones_do_not(run):
    run(FIT)
    run("impute holes.csv --model o/model.json --draws 3 -o o")
    before = contents()
    assert "earlier imputed_3.csv" in run("impute holes.csv --model o/model.json --draws 2 -o o")
    run(REFIT)
    stale = ["comparisons.csv", "imputations.csv", "imputed.csv", "imputed_1.csv", "imputed_2.csv"]
    stale += ["quality.csv", "quality.png"]
    # The model has been an input.
    assert set(shelved()) == {"1/imputed_3.csv", *(f"2/{name}" for name in [*stale, "model.json"])}
    assert shelved()["2/model.json"] == before["model.json"]
    run("predict o/model.json whole.csv -o o")
    assert (OUT / "model.json").exists() and not (OUT / "fit_table.csv").exists()


@pytest.mark.parametrize("again", [REFIT, FIT.replace("-k 2", "-k 3")])
def test_an_edit_outlives_renaming_and_another_fit(run, again):
    run(FIT)
    edited = edit(OUT / "comparisons.csv")
    run("rename o 0=Loyal")
    run("rename o 1=Lost")
    renamed = (OUT / "comparisons.csv").read_bytes()
    assert b"Loyal" in renamed and shelved() == {"1/comparisons.csv": edited}
    run(again)
    assert shelved()["2/comparisons.csv"] == renamed


@pytest.mark.parametrize(("name", "content"), [("clusters.csv", b""), ("clustered.csv", b"\xff,")])
def test_a_ruined_result_stops_renaming(run, name, content):
    run(FIT)
    (OUT / name).write_bytes(content + b'\n"' * bool(content))
    before = contents()
    assert "no longer as it was written" in run("rename o 0=Loyal", status=2)
    assert contents() == before


def test_a_model_saved_from_python_is_no_result(run):
    Mixture(3, covariance="VVI", n_init=1).fit("whole.csv").save("model.json")
    saved = Path("model.json").read_bytes()
    assert "not from this run: model.json" in run("tree whole.csv -k 2 --no-report -o .")
    run("rename . 0=Loyal")
    assert Path("model.json").read_bytes() == saved and not Path("earlier").exists()


@pytest.mark.parametrize("given", ["o/imputed.csv", "soft.csv", "hard.csv", "~/o/imputed.csv", "-"])
def test_a_result_that_is_an_input_stays_and_is_never_overwritten(run, monkeypatch, given):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    run(FIT)
    Path("soft.csv").symlink_to("o/imputed.csv")
    Path("hard.csv").hardlink_to("o/imputed.csv")
    filled = (OUT / "imputed.csv").read_bytes()
    assert invoke(f"fit {given} -k 2 {QUICK}", filled).exit_code == 0
    assert (OUT / "imputed.csv").read_bytes() == filled
    run(f"fit holes.csv -k 1 {QUICK}")
    assert shelved()["2/imputed.csv"] == filled != (OUT / "imputed.csv").read_bytes()


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (f"fit - -k 3 {QUICK}", "clustered.csv"),
        (f"fit pipe -k 3 {QUICK}", "clustered.csv"),
        ("report pipe holes.csv -k 2 -o o", "model.json"),
    ],
)
def test_a_piped_result_in_the_way_is_moved(run, line, name):
    run(f"fit holes.csv -k 2-3 {QUICK}")
    content = (OUT / name).read_bytes()
    os.mkfifo("pipe")
    with ThreadPoolExecutor() as pool:
        if "pipe" in line:
            pool.submit(Path("pipe").write_bytes, content)
        assert invoke(line, content).exit_code == 0
    assert shelved()[f"1/{name}"] == content


def test_the_files_of_a_pattern_are_inputs(run):
    run("impute holes.csv -k 2 --draws 2 -o o")
    draws = {name: content for name, content in contents().items() if "imputed_" in name}
    run(f"fit 'o/imputed_*.csv' --scheduler local -j 1 -k 2 {QUICK}")
    assert len(draws) == 2 and draws.items() <= contents().items()


@pytest.mark.parametrize(
    "line",
    [
        "fit soft.csv",
        "fit hard.csv",
        "fit 'o/clustered*' --scheduler local",
        "fit o --scheduler local",
        "fit whole.csv --edges o/clusters.csv",
        "fit whole.csv --descriptor o/summary.json",
        "tree whole.csv --descriptor o/summary.json",
        "tree o/tree.nwk/inner/whole.csv",
        "predict o/model.json 'o/clustered*' --scheduler local",
        "report o/model.json holes.csv",
        "compare o/comparison.json whole.csv",
    ],
)
def test_a_named_input_in_the_way_is_refused(run, line):
    run(FIT)
    Path("soft.csv").symlink_to("o/clustered.csv")
    Path("hard.csv").hardlink_to("o/clustered.csv")
    (OUT / "tree.nwk/inner").mkdir(parents=True)
    shutil.copy("whole.csv", OUT / "tree.nwk/inner")
    (OUT / "comparison.json").write_text("no table")
    before = contents()
    assert "an input" in run(f"{line} -o o", status=2)
    assert contents() == before


def test_folders_links_and_read_only_files_make_way(run):
    run(FIT)
    before = contents()
    (OUT / "model.json").chmod(0o444)
    (OUT / "clusters.csv").rename("outside.csv")
    (OUT / "clusters.csv").symlink_to("../outside.csv")
    (OUT / "clustered.csv").unlink()
    (OUT / "clustered.csv").symlink_to("../nowhere.csv")
    (OUT / "summary.json").unlink()
    (OUT / "summary.json").mkdir()
    (OUT / "summary.json/mine.txt").write_bytes(b"mine")
    run(FIT.replace("-k 2", "-k 3"))
    assert shelved() == {
        "1/model.json": before["model.json"],
        "1/clusters.csv": Path("../outside.csv"),
        "1/clustered.csv": Path("../nowhere.csv"),
        "1/summary.json/mine.txt": b"mine",
    }
    assert Path("outside.csv").read_bytes() == before["clusters.csv"]
    assert not Path("nowhere.csv").exists() and load(OUT / "model.json").n_clusters_ == 3


def test_the_subfolders_name_may_be_taken(run):
    OUT.mkdir()
    Path("elsewhere").mkdir()
    (OUT / "earlier").write_bytes(b"mine")
    (OUT / "earlier-2").symlink_to("../elsewhere")
    (OUT / "earlier-3").mkdir()
    (OUT / "earlier-3/1").write_bytes(b"mine too")
    before = contents()
    (OUT / "clusters.csv").write_bytes(b"in the way")
    run(FIT)
    assert (before | {"earlier-3/2/clusters.csv": b"in the way"}).items() <= contents().items()
    assert not contents(Path("elsewhere"))


@pytest.mark.parametrize(
    "manifest",
    [None, b"", b"[1]", b"[" * 10**5, b'{"format": "mixtura results", "files": [1]}'],
    ids=["missing", "empty", "foreign", "deep", "damaged"],
)
def test_without_a_sound_manifest_no_result_is_overwritten(run, manifest):
    run(FIT)
    (OUT / MANIFEST).unlink()
    if manifest is not None:
        (OUT / MANIFEST).write_bytes(manifest)
    before = contents()
    run("compare whole.csv:site holes.csv:site -o o")
    run(REFIT)
    assert {name.partition("/")[2]: kept for name, kept in shelved().items()} == before
    assert not (OUT / "imputed.csv").exists() and "Moved" not in run(REFIT)


def test_a_hostile_manifest_reaches_no_other_file(run):
    run(FIT)
    Path("imputed.csv").write_bytes(b"mine")
    (OUT / "thesis.txt").write_bytes(b"mine")
    document = json.loads((OUT / MANIFEST).read_bytes())
    names = "../imputed.csv", str(Path("imputed.csv").absolute()), "thesis.txt", "..", "", "\0"
    document["files"] |= {name: {"sha256": hashlib.sha256(b"mine").hexdigest()} for name in names}
    (OUT / MANIFEST).write_text(json.dumps(document))
    run(REFIT)
    assert Path("imputed.csv").read_bytes() == (OUT / "thesis.txt").read_bytes() == b"mine"


def test_a_copied_folder_knows_its_results(run):
    run(FIT)
    OUT.rename("first")
    shutil.copytree("first", OUT, copy_function=shutil.copyfile)
    edited = edit(OUT / "clusters.csv")
    run(FIT.replace("-k 2", "-k 3"))
    assert shelved() == {"1/clusters.csv": edited}


def write(text, names=("clusters.csv", "clustered.csv"), **options):
    with Destination(OUT, []).staged(**options) as stage:
        for name in names:
            (stage / name).write_text(text)


def test_an_error_at_any_move_leaves_the_folder_as_it_was(run, monkeypatch):
    run(FIT)
    edit(OUT / "clusters.csv")
    before, rename = contents(), Path.rename
    for failing in count():
        calls = count()

        def unreliable(source, target, calls=calls, failing=failing):
            if next(calls) == failing:
                raise PermissionError
            return rename(source, target)

        monkeypatch.setattr(Path, "rename", unreliable)
        try:
            write("new")
            break
        except PermissionError:
            assert contents() == before
    assert failing > 10 and (OUT / "clusters.csv").read_text() == "new"


def test_ctrl_c_among_the_moves_leaves_the_folder_as_it_was(run):
    run(FIT)
    edit(OUT / "clusters.csv")
    before = contents()
    script = """
import pathlib, signal
from mixtura.cli import main
rename = pathlib.Path.rename
def interrupted(source, target):
    moved = rename(source, target)
    if target == pathlib.Path("o/model.json"):
        pathlib.Path.rename = rename
        signal.raise_signal(signal.SIGINT)
    return moved
pathlib.Path.rename = interrupted
main()
"""
    ended = subprocess.run([sys.executable, "-c", script, "rename", "o", "0=Loyal"])
    assert ended.returncode == 128 + signal.SIGINT and contents() == before


def test_runs_at_once_take_turns():
    names = [f"imputed_{number}.csv" for number in range(1, 30)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda text: write(text, names), "abcdefgh"))
    found = contents()
    assert set(found) == {*names, MANIFEST} and len({found[name] for name in names}) == 1


def test_the_lock_of_a_killed_run_is_taken_over():
    (lock := OUT / ".mixtura.lock").mkdir(parents=True)
    os.utime(lock, (0, 0))
    write("new")
    assert set(contents()) == {"clusters.csv", "clustered.csv", MANIFEST}


def test_a_rewriting_does_not_undo_a_later_run():
    write("first")
    seen = Destination(OUT, []).results()
    write("second")
    with pytest.raises(InputError, match="Another run"):
        write("first, renamed", rewriting=seen)
    assert (OUT / "clusters.csv").read_text() == "second"


def test_the_library_writes_only_the_file_that_is_named():
    model = Mixture(2, covariance="VVI", n_init=1).fit("whole.csv")
    model.save(OUT / "model.json")
    model.rename({0: "Loyal"}).save(OUT / "model.json")
    with pytest.raises(InputError, match="is a folder"):
        model.save(OUT)
    assert list(contents()) == ["model.json"] and b"Loyal" in contents()["model.json"]


COMMANDS = (
    f"fit {{data}} -k {{k}} {QUICK}",
    f"fit {{data}} -k {{k}} --compare site {QUICK}",
    "fit {data} -k {k} --method kmedoids --no-report -o o",
    "impute {data} --model o/model.json --draws {k} --seed {step} -o o",
    "predict o/model.json {data} -o o",
    "compare {data}:site whole.csv:site -o o",
    "rename o 0=a{step}",
    "rename o 1=b{step}",
)
NAMES = (
    *("clusters.csv", "Clusters.csv", "model.json", "summary.json", "imputed.csv", "imputed_2.csv"),
    *("comparison.json", "report.html", "notes.txt", "earlier", MANIFEST),
)


def act_as_user(rng, precious):
    """Change something in the folder, and keep `precious`, the bytes that must not be lost."""
    action, path = rng.choice(["edit", "edit", "write", "link", "remove"]), OUT / rng.choice(NAMES)
    results = [file for file in sorted(OUT.glob("*.csv")) if not file.is_symlink()]
    if action == "edit" and results:
        path = rng.choice(results)
    if path.is_dir():
        return
    if path.exists():
        precious.discard(path.read_bytes())
    if action == "edit" and results:
        precious.add(edit(path, rng))
        return
    path.unlink(missing_ok=True)
    if action == "link":
        path.symlink_to(Path("outside.txt").absolute())
    elif action == "write":
        path.write_text(f"mine,1,{rng.random()}")
        precious.add(path.read_bytes())


def run_some_command(rng, step, precious):
    """Returns whether it succeeded."""
    tables = [*sorted(OUT.glob("imputed*.csv")), *OUT.glob("clustered.csv")]
    data = rng.choice(tables if tables and rng.random() < 0.4 else ["holes.csv", "whole.csv"])
    template, piped = rng.choice(COMMANDS), rng.random() < 0.4
    inputs = [Path(data)] * ("{data}" in template) + [OUT / "model.json"] * ("json" in template)
    given, before = {path.read_bytes() for path in inputs if path.exists()}, contents()
    piped = piped and not template.startswith("compare")
    line = template.format(data="-" if piped else data, k=rng.randint(2, 3), step=step)
    if invoke(line, Path(data).read_bytes()).exit_code:
        assert contents() == before, line
        return False
    precious |= given
    return True


@pytest.mark.parametrize("seed", range(4))
def test_no_sequence_of_commands_and_edits_loses_a_byte(run, seed):
    rng, precious, successes = random.Random(seed), set(), 0
    Path("outside.txt").write_bytes(b"outside")
    run(FIT)
    for step in range(60):
        if rng.random() < 0.4:
            act_as_user(rng, precious)
        else:
            successes += run_some_command(rng, step, precious)
        assert precious <= set(contents(Path()).values()), step
    assert successes > 15 and Path("outside.txt").read_bytes() == b"outside"


@pytest.mark.parametrize(
    "line",
    [
        FIT,
        "tree whole.csv --no-report",
        "impute holes.csv -k 2",
        "predict o/model.json whole.csv",
        "report o/model.json whole.csv",
    ],
)
def test_files_are_hashed_on_the_threads_that_were_asked_for(run, monkeypatch, line):
    run(REFIT)
    asked = []

    def thread_map(function, items, threads):
        asked.append(threads)
        return list(map(function, items))

    monkeypatch.setattr(destination, "thread_map", thread_map)
    run(f"{line} --jobs 1")
    assert asked == [1]
