"""The example notebook runs, plots, and reaches the exact solution."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parent.parent / "examples" / "oscillator_pinn.ipynb"


def test_the_oscillator_notebook(tmp_path):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell("error"))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    plot, error = (cell.outputs[-1].data for cell in notebook.cells[-2:])
    assert "image/png" in plot
    assert float(error["text/plain"]) < 0.01
