import base64
import io

import nbformat
import numpy as np
from nbclient import NotebookClient
from PIL import Image

import volseg as vs


def test_values_show_a_picture_in_an_executed_notebook(oblique, tmp_path, monkeypatch):
    vs.write_volume(tmp_path / "ct.nii.gz", oblique[0])
    vs.write_labels(tmp_path / "ball.nii.gz", oblique[1])
    cells = [
        "import volseg as vs; vs.read_volume('ct.nii.gz')",
        "ball = vs.read_labels('ball.nii.gz'); ball",
        "vs.Result(ball, {})",
        "mesh = vs.extract_surface(ball); mesh",
        "mesh.select(slice(0))",
    ]
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, startup_timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    *shown, empty = (cell.outputs[-1].data for cell in notebook.cells)
    scan, *red = (np.asarray(Image.open(io.BytesIO(base64.b64decode(each["image/png"])))) for each in shown)
    assert 0.05 < np.mean(scan.min(axis=2) > 200) < 0.3
    for pixels in red:
        assert 0.15 < np.mean((pixels[..., 0] > 50) & (pixels[..., 1] < 10)) < 0.8
    assert "image/png" not in empty
