"""Each tutorial, followed as a reader would: in an empty folder, with only its own imports.

A Python block that starts with `# name.py` is saved, and any other is a cell of a notebook. Shell
commands are run, apart from installs. A text block is what the block before it shows.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

TUTORIALS = sorted((Path(__file__).parent.parent / "docs" / "tutorials").glob("*.md"))
DECIMAL = r"(-?\d+\.\d+)"


def assert_shows(shown, expected):
    """`...` stands for any text, and a decimal may be off by 3%, as on another processor."""
    parts = re.split(DECIMAL, " ".join(expected.split()))
    pattern = DECIMAL.join(re.escape(words).replace(r"\.\.\.", ".*") for words in parts[::2])
    match = re.fullmatch(pattern, " ".join(shown.split()))
    assert match, shown
    numbers = [float(number) for number in parts[1::2]]
    assert [float(found) for found in match.groups()] == pytest.approx(numbers, rel=0.03), shown


def run(commands, folder):
    shown = ""
    for program, *arguments in map(shlex.split, commands.splitlines()):
        assert program == "python"
        if arguments[:3] != ["-m", "pip", "install"]:
            done = subprocess.run(
                [sys.executable, *arguments], cwd=folder, capture_output=True, text=True
            )
            assert (done.returncode, done.stderr) == (0, ""), done.stdout
            shown += done.stdout
    return shown


def run_cells(cells, folder):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(c) for c, _ in cells])
    NotebookClient(notebook, resources={"metadata": {"path": folder}}).execute()
    for cell, (_, expected) in zip(notebook.cells, cells, strict=True):
        printed = [out.text for out in cell.outputs if out.get("name") == "stdout"]
        results = [out.data["text/plain"] for out in cell.outputs if "execution_count" in out]
        assert_shows("".join(printed + results), expected)


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_a_reader_sees_what_the_page_says(page, tmp_path):
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    assert "text" in dict(blocks)
    cells = []
    for (language, code), (following, text) in zip(blocks, [*blocks[1:], ("", "")], strict=True):
        expected = text if following == "text" else ""
        if language == "sh":
            assert_shows(run(code, tmp_path), expected)
        elif name := re.match(r"# (\w+\.py)\n", code):
            (tmp_path / name[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            cells.append((code, expected))
    if cells:
        run_cells(cells, tmp_path)
