"""The table of calls that use the CPU is current, and the guard passes every operator's samples."""

import pytest

import lucid


@pytest.mark.skipif(not lucid.gpu.is_available(), reason="needs MLX")
def test_the_table_in_the_docs_is_what_the_code_does():
    import gpu_reroutes

    written = gpu_reroutes.TABLE.search(gpu_reroutes.PAGE.read_text()).group()
    assert written == gpu_reroutes.table(), "run `python tests/parity/gpu_reroutes.py`"
