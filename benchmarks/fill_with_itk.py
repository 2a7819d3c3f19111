"""ITK's morphological contour interpolation, which is 3D Slicer's Fill between slices.

`python -m benchmarks.fill_with_itk FILE.npy...` writes FILE.npz for each. It runs in a process of its own,
as the filter can corrupt the heap.
"""

import sys
from pathlib import Path

import itk
import numpy as np

if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        filled = itk.morphological_contour_interpolator(itk.image_from_array(np.load(path)), axis=2)
        np.savez_compressed(path.with_suffix(".npz"), filled=itk.array_from_image(filled))
