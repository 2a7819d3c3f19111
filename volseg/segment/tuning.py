"""The weights of the segmentation energy. One set serves every scan; docs/segmentation.md defines them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    # The sketch.
    path_length: float = 0.42
    likelihood: float = 0.2
    remoteness: float = 0.45
    bias: float = 0.13
    spread: float = 0.12
    sketch_smoothness: float = 0.1
    # The band.
    local_appearance: float = 0.75
    smoothness: float = 0.6
