from contextlib import closing

import numpy as np

from volseg.viewer.editor.canvas import Canvas, Painting


def test_the_result_is_that_of_the_paintings_that_are_left(oblique):
    """A stroke under later painting on the result is undone, and another is erased."""
    scan, ball, _ = oblique
    z, y, x = np.rint(np.argwhere(ball.array).mean(axis=0)).astype(int)

    def painting(where, value, before=0, on_result=False):
        voxels = np.arange(scan.grid.size).reshape(scan.grid.shape)[where].ravel()
        return Painting(on_result, voxels, np.full(len(voxels), before), np.full(len(voxels), value))

    def result(*paintings):
        with closing(Canvas(scan, None)) as canvas:
            for each in paintings:
                canvas.follow(each)
                labels = canvas.with_labels(lambda labels: labels.array).result()
            return labels

    first = painting(np.s_[z, y - 4 : y + 4, x], 1), painting(np.s_[z, 2, :], 255)
    pen, stray = painting(np.s_[z, y, x + 3 : x + 6], 0, 1, on_result=True), np.s_[2, 5:9, 5]
    expected = result(*first)
    assert expected[z, y, x + 3 : x + 6].all()
    expected[z, y, x + 3 : x + 6] = 0
    assert result(*first, painting(stray, 2), pen)[stray].all()
    assert np.array_equal(result(*first, painting(stray, 2), pen, painting(stray, 0, 2)), expected)
    halves = painting(np.s_[2, 5:7, 5], 0, 2), painting(np.s_[2, 7:9, 5], 0, 2)
    assert np.array_equal(result(*first, painting(stray, 2), pen, *halves), expected)
    assert np.array_equal(result(*first, pen, painting(np.s_[z, y, x + 2 : x + 7], 1)), expected)
