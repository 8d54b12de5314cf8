"""The README's commands, every example in the docs and docstrings, and the example scripts."""

import doctest
import importlib
import re
import runpy
import shlex
import shutil
from pathlib import Path
from unittest.mock import patch

import pytest
from typer.testing import CliRunner

from mixtura import families
from mixtura.cli import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCE = ROOT / "src"
#: The scripts' own settings, made smaller.
SCRIPTS = {
    "celeux_govaert": ({"N_SAMPLES": 1, "N_STARTS": 2}, "large, overlapping"),
    "blessing_of_dimension": ({"N_SAMPLES": 1}, " 80 "),
    "segment_image": ({"SIDE": 40}, "Neighbourhood EM"),
}


@pytest.fixture(autouse=True)
def _beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    # A page may register a family.
    with patch.dict(families.FAMILIES):
        yield


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_its_links_lead_somewhere(page):
    text, names = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for language, block in re.findall(r"^```(python|sh)\n(.*?)^```", text, re.M | re.S):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
        for line in re.findall(r"(?:^|&& )mixtura (.*)", block.replace("\\\n", ""), re.M):
            result = CliRunner().invoke(app, shlex.split(line, comments=True))
            assert result.exit_code == 0, result.output
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists(), target


def test_docstring_examples():
    files = [file for file in SOURCE.rglob("*.py") if ">>> " in file.read_text(encoding="utf-8")]
    names = [".".join(file.relative_to(SOURCE).with_suffix("").parts) for file in files]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(each.attempted for each in results) > 20
    assert not [name for name, each in zip(names, results, strict=True) if each.failed]


@pytest.mark.parametrize("name", SCRIPTS)
def test_example_scripts(name, capsys):
    settings, expected = SCRIPTS[name]
    main = runpy.run_path(f"examples/{name}.py")["main"]
    main.__globals__.update(settings)
    main()
    assert expected in capsys.readouterr().out


def test_the_layout_is_as_documented():
    text = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    folders = {path.parent.name for path in SOURCE.glob("mixtura/*/__init__.py")}
    assert set(re.findall(r"^  (\w+)/ ", text, re.M)) == folders


def test_the_reference_is_that_of_the_docstrings():
    script = runpy.run_path(str(ROOT / "docs/make_api.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["reference"]()
