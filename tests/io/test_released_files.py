"""What users stored with a release opens, whole, in every later one."""

from pathlib import Path

import pytest

from volseg.grid import Grid
from volseg.io.seeds import read_seeds

FOLDER = Path(__file__).with_name("release_0_1_1")


@pytest.mark.parametrize("ending", ["nii.gz", "nrrd", "seg.nrrd", "mha", "tif", "json"])
def test_seeds_written_by_release_0_1_1(ending):
    seeds = read_seeds(FOLDER / f"seeds.{ending}", Grid.regular((3, 5, 6), (2.5, 0.9, 0.7), (5, -6, 7)))
    assert [part.tolist() for part in seeds.marks] == [[[1, 2, 3], [2, 4, 0]], [1, 7]]
    assert seeds.names == {1: 'größe \\n "肝" a=b: c', 7: "rest"}
    assert seeds.colours[1] == (1, 2, 3) and str(seeds.background) in ("7", "rest")
