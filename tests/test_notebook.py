"""The example notebooks run, plot, and reach the exact solutions."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

EXAMPLES = Path(__file__).parent.parent / "examples"


def run(name, check, folder):
    """Execute a notebook that ends with a plot, and then one more line."""
    notebook = nbformat.read(EXAMPLES / name, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    NotebookClient(notebook, resources={"metadata": {"path": folder}}).execute()
    assert "image/png" in notebook.cells[-2].outputs[-1].data


def test_the_oscillator_notebook(tmp_path):
    run("oscillator_pinn.ipynb", "assert error < 0.01, error", tmp_path)


def test_the_posterior_notebook(tmp_path):
    check = "assert {*suspects.tolist()} == {*spoiled.tolist()} and error < 0.1, (suspects, error)"
    run("posterior.ipynb", check, tmp_path)
