"""Meshing, simplifying, mesh files, scores and previews, beside VTK, scikit-image, SciPy and Open3D."""

import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
import open3d
import pyvista
import trimesh
from scipy import ndimage
from skimage.measure import marching_cubes
from vtkmodules.vtkFiltersCore import vtkWindowedSincPolyDataFilter
from vtkmodules.vtkFiltersGeneral import vtkDiscreteFlyingEdges3D

import volseg as vs
from benchmarks.measure import DATA, print_table, print_target, run_process, run_volseg, timed
from volseg.grid import bounding_box
from volseg.io.meshes import MESH_SUFFIXES
from volseg.metrics import compare_labels, distance_to_mesh, sample_surface
from volseg.preview import draw_preview
from volseg.surface.decimation import decimate

CASES = DATA / "medical/labelled"
LIVER = CASES / "ct_abdomen_ircad17/truth.nii.gz"

# What meshing adds to a process that has segmented a scan: its imports and loading its kernels count.
FIRST_CALL = """
import sys, time, numpy as np, volseg as vs
labels = vs.read_labels(sys.argv[1])
vs.min_cut(np.ones((2, 2, 2), np.int32), np.ones((1, 2, 2, 2), np.int32), np.array([[0, 0, 1]]))
started = time.perf_counter()
vs.write_mesh(sys.argv[2], vs.extract_surface(labels))
print(time.perf_counter() - started)
"""


def padded_crop(labels):
    box = bounding_box(labels.array)
    return np.pad(labels.array[box], 1), labels.grid.crop(box)


def vtk_image(labels):
    array, grid = padded_crop(labels)
    image = pyvista.ImageData(dimensions=array.shape[::-1], spacing=grid.spacing[::-1])
    image.origin, image["labels"] = grid.origin - grid.spacing[::-1], array.ravel()
    return image


def from_vtk(surface):
    surface = pyvista.wrap(surface)
    return surface.points, surface.regular_faces


def flying_edges(labels):
    """With the smoothing that 3D Slicer applies by default."""
    contour = vtkDiscreteFlyingEdges3D(compute_normals=False, compute_gradients=False)
    contour.SetInputData(vtk_image(labels))
    contour.SetValue(0, 1)
    smoother = vtkWindowedSincPolyDataFilter(number_of_iterations=40, pass_band=0.01)
    smoother.SetInputConnection(contour.GetOutputPort())
    smoother.NormalizeCoordinatesOn()
    smoother.NonManifoldSmoothingOn()
    smoother.Update()
    return from_vtk(smoother.GetOutput())


def surface_nets(labels):
    return from_vtk(vtk_image(labels).contour_labels(pad_background=False))


def plain_marching_cubes(labels):
    array, grid = padded_crop(labels)
    vertices, faces, *_ = marching_cubes(array, 0.499)
    return grid.to_world(vertices - 1), faces


def ours(labels):
    mesh = vs.extract_surface(labels)
    return mesh.vertices, mesh.faces


METHODS = {
    "volseg": ours,
    "VTK flying edges, windowed sinc": flying_edges,
    "VTK surface nets": surface_nets,
    "scikit-image, not smoothed": plain_marching_cubes,
}


def ball(radius, spacing):
    grid = vs.Grid.regular(np.ceil(2 * radius / np.array(spacing) + 4), spacing)
    centre = np.array(grid.shape) / 2 + [0.21, 0.13, 0.37]
    z, y, x = (
        (np.arange(size) - middle) * step
        for size, middle, step in zip(grid.shape, centre, spacing, strict=True)
    )
    return vs.LabelMap(z[:, None, None] ** 2 < radius**2 - y[:, None] ** 2 - x**2, grid), grid.to_world(
        centre
    )


def normal_error(mesh, centre):
    outward = mesh.vertices[mesh.faces].mean(axis=1) - centre
    along = np.abs((outward * mesh.face_vectors).sum(axis=1)) / np.linalg.norm(outward, axis=1)
    across = np.sqrt(np.maximum(0, mesh.face_areas**2 - along**2))
    return float(np.average(np.degrees(np.arctan2(across, along)), weights=mesh.face_areas))


def volume_error(mesh, labels):
    ratio = abs(mesh.volume) / np.count_nonzero(labels.array) / labels.grid.voxel_volume
    return f"{ratio - 1:+z.1%}"


def compare_with_peers(liver):
    veins = vs.read_labels(LIVER.with_name("truth_portalvein.nii.gz"))
    thick, centre = ball(40, (5, 0.8, 0.8))
    rows = []
    for name, method in METHODS.items():
        of_ball, of_veins = (vs.Mesh(*method(labels)) for labels in (thick, veins))
        arrays, seconds = timed(lambda method=method: method(liver), 3)
        rows.append(
            {
                "method": name,
                "liver, s": seconds,
                "liver volume": volume_error(vs.Mesh(*arrays), liver),
                "vein volume": volume_error(of_veins, veins),
                "both closed": all(
                    trimesh.Trimesh(*pair).is_watertight
                    for pair in (arrays, (of_veins.vertices, of_veins.faces))
                ),
                "ball normals, degrees": normal_error(of_ball, centre),
            }
        )
    print_table("Meshing", rows)
    print_target(
        "speed over the fastest peer",
        min(row["liver, s"] for row in rows[1:]) / rows[0]["liver, s"],
        at_least=2,
    )


def distance_transform_scores(first, second):
    box = bounding_box(first.array | second.array)
    borders = [mask & ~ndimage.binary_erosion(mask) for mask in (first.array[box] > 0, second.array[box] > 0)]
    return [
        ndimage.distance_transform_edt(~to, first.grid.spacing)[start]
        for start, to in (borders, borders[::-1])
    ]


def open3d_distances(points, mesh):
    scene = open3d.t.geometry.RaycastingScene()
    scene.add_triangles(mesh.vertices.astype(np.float32), mesh.faces.astype(np.uint32))
    return scene.compute_distance(points.astype(np.float32))


def other_steps(liver, folder):
    mesh, scan = vs.extract_surface(liver), vs.read_volume(LIVER.with_name("image.nii.gz"))
    shifted = vs.LabelMap(np.roll(liver.array, 2, axis=2), liver.grid)
    points, surface = sample_surface(mesh, 200_000) + 0.3, mesh.to_pyvista()
    steps = {
        "simplify to a tenth": (
            lambda: decimate(mesh, len(mesh.faces) // 10),
            "VTK",
            lambda: surface.decimate(0.9),
        ),
        "Dice and distances": (
            lambda: compare_labels(shifted, liver),
            "SciPy",
            lambda: distance_transform_scores(shifted, liver),
        ),
        "200,000 distances to the mesh": (
            lambda: distance_to_mesh(points, mesh),
            "Open3D",
            lambda: open3d_distances(points, mesh),
        ),
    }
    rows = [
        {"step": name, "volseg, s": timed(work, 2)[1], "peer": peer, "peer, s": timed(theirs)[1]}
        for name, (work, peer, theirs) in steps.items()
    ]
    for suffix in MESH_SUFFIXES:
        path, fresh = folder / f"liver{suffix}", vs.Mesh(mesh.vertices, mesh.faces, mesh.colours, mesh.labels)
        rows.append({"step": f"write {suffix}", "volseg, s": timed(lambda: vs.write_mesh(path, fresh))[1]})  # noqa: B023
    rows.append({"step": "preview", "volseg, s": timed(lambda: draw_preview(scan, liver), 2)[1]})
    print_table(f"Other steps on the liver ({len(mesh.faces):,} faces)", rows)


def commands(folder):
    inputs = {
        "hippocampus": CASES / "mr_hippocampus_001/truth.nii.gz",
        "liver": LIVER,
        "61 organs": CASES / "ct_abdomen_3mm_totalseg/truth.nii.gz",
    }
    for radius in (100, 316):
        inputs[f"ball of radius {radius}"] = folder / f"ball{radius}.nii.gz"
        vs.write_labels(inputs[f"ball of radius {radius}"], ball(radius, (1, 1, 1))[0])
    rows = []
    for name, path in inputs.items():
        run, labels = run_volseg("mesh", path, "-o", folder / "out.stl", "--json"), vs.read_labels(path)
        seconds = timed(lambda labels=labels: vs.extract_surface(labels), 2)[1]
        rows.append(
            {
                "input": name,
                "faces": f"{run.report['faces']:,}",
                "`extract_surface`, s": seconds,
                "`volseg mesh`, s": run.seconds,
                "peak GB": run.peak_gb,
            }
        )
    print_table("Growth", rows)
    first_call = float(run_process(sys.executable, "-c", FIRST_CALL, LIVER, folder / "out.stl").stdout)
    print_target("seconds to mesh and write the liver after a cut, imports included", first_call, at_most=0.4)
    rows = []
    for name, pair in (("labels", (LIVER, LIVER)), ("meshes", (folder / "liver.ply", folder / "liver.stl"))):
        run = run_volseg("compare", *pair)
        rows.append({"livers as": name, "`volseg compare`, s": run.seconds, "peak GB": run.peak_gb})
    print_table("Comparing", rows)


def main():
    logging.getLogger("volseg").setLevel(logging.ERROR)
    liver = vs.read_labels(LIVER)
    with tempfile.TemporaryDirectory() as folder:
        compare_with_peers(liver)
        other_steps(liver, Path(folder))
        commands(Path(folder))


if __name__ == "__main__":
    main()
