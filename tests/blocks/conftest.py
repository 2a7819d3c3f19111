import pytest

from volseg.blocks.options import BlockOptions, block_options
from volseg.parallel import use_threads

SMALL = BlockOptions(large=20_000, side=16, one_cut=20_000, whole=40_000, reduced=20_000)


@pytest.fixture(autouse=True)
def small_blocks():
    """Volumes of a few blocks of 16 voxels count as large."""
    token = block_options.set(SMALL)
    with use_threads(1):
        yield SMALL
    block_options.reset(token)
