"""The constants of the segmentation energy. One set serves every scan; docs/segmentation.md defines them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    # The sketch.
    path_length: float = 0.35
    likelihood_path_length: float = 0.54
    likelihood: float = 0.3
    remoteness: float = 0.4
    bias: float = 0.12
    spread: float = 0.12
    sketch_smoothness: float = 0.075
    # The band.
    local_appearance: float = 0.7
    smoothness: float = 0.5
    # lab
    sketch_cells: int = 300_000
    rivalry: float = 1.0
    LD: float = 0.45
    local_sigma: float = 2.0
    local_noise: float = 1.0
    local_shift: float = 0.0
    fsig: float = 2.0
    ffloor: float = 0.1
    margin: float = 1.5
    soft: float = 0.5
    sconn: int = 6
    gpw: float = 1.0
    refit: float = 0.0
    zg: float = 1.0
    nearb: float = 0.0
    rank: float = 3.0
    cscale: float = 0.6
    pconn: int = 3
    overlap: float = 0.4
    ok: float = 3.0
    omax: int = 0
    kappa: float = 0.9
    barrier: float = 0.0
    bscale: float = 0.3
