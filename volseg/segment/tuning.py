"""The constants of the segmentation energy. One set serves every scan; docs/segmentation.md defines them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    # The sketch.
    sketch_cells: int = 300_000
    contrast_scale: float = 0.7
    rank_weight: float = 3.0
    path_length: float = 0.35
    likelihood_path: float = 1.0
    likelihood: float = 0.25
    remoteness: float = 0.4
    bias: float = 0.12
    spread: float = 0.12
    sketch_smoothness: float = 0.075
    # The band.
    local_appearance: float = 0.7
    rivalry: float = 1.0
    smoothness: float = 0.5
    # lab
    noise_floor: float = 1.0
    hs: float = 0.3
    hs2: float = 0.2
    wp: float = 0.27
    near: float = 1.0
    floor: float = 0.09
    sig: float = 2.0
    ssig: float = 1.4
    LD: float = 0.45
    local_sigma: float = 2.0
    local_noise: float = 1.0
    local_shift: float = 0.0
    fsig: float = 2.0
    ffloor: float = 0.1
    margin: float = 1.5
    sconn: int = 6
    rounds: int = 2
    soft: float = 0.5
    bias1: float = 0.05
    rem_scale: float = 3.0
    pblur: float = 0.5
    gp1: int = 1
    spread1: int = 1
    geonear: float = 0.0
