import os
from unittest import mock

import pytest

from lucid import distributed as dist


@pytest.fixture
def world_of_one():
    with mock.patch.dict(os.environ):
        dist.init_process_group()
        yield
        if dist.is_initialized():
            dist.destroy_process_group()
