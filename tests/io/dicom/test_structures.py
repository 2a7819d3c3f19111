"""RT structure sets, against analytic shapes, scikit-image, highdicom, slicerio and published masks."""

import cv2
import highdicom
import numpy as np
import pydicom
import pytest
import slicerio
from scipy.spatial.transform import Rotation
from skimage.measure import points_in_poly

from tests.io.made_files import PATIENT, dicom_slice, enhanced, item, notes, pixel_positions, save_dicom
from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.labels import check_labels_path, read_labels, read_layers, write_labels
from volseg.io.volumes import read_volume
from volseg.volume import LabelMap

TURNS = np.linspace(0, 2 * np.pi, 90, endpoint=False)
TILT = Rotation.from_euler("xyz", (20, -35, 50), degrees=True).as_matrix()
CUBE = Grid.regular((21, 41, 41), (2, 1, 1), (-20, -20, -20))


def save_structures(path, structures, kind="CLOSED_PLANAR", frame="1.2.4", bare=False):
    """`structures` has the contours (n, 3) of each name."""
    dataset = item(
        **PATIENT,
        SOPClassUID=pydicom.uid.RTStructureSetStorage,
        SOPInstanceUID="1.9",
        Modality="RTSTRUCT",
        StructureSetROISequence=[],
        ROIContourSequence=[],
    )[0]
    for number, (name, contours) in enumerate(structures.items()):
        dataset.StructureSetROISequence += item(
            ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame
        )
        drawn = [
            item(
                ContourGeometricType=kind if len(each) > 1 else "POINT",
                ContourData=np.round(each, 4).ravel().tolist(),
            )[0]
            for each in contours
        ]
        dataset.ROIContourSequence += item(
            ReferencedROINumber=number, ROIDisplayColor=[9, 8, number], ContourSequence=drawn
        )
    dataset.save_as(path, implicit_vr=True, little_endian=True, enforce_file_format=not bare)
    return path


def circle(radius, z, x=0.0):
    return np.column_stack([x + radius * np.cos(TURNS), radius * np.sin(TURNS), np.full(len(TURNS), z)])


def disc(radius, x=0):
    return np.hypot(*(np.indices((41, 41)) - np.array([20, 20 + x])[:, None, None])) < radius


def ball(radius, heights):
    return [circle(np.sqrt(radius**2 - z**2), z) for z in heights if abs(z) < radius]


def scan_of(folder, heights=range(0, 12, 2), axes=None, slope=0):
    axes = np.eye(3) if axes is None else axes
    slices = [dicom_slice(axes @ (0, slope * z, z), axes.T[:2].ravel(), (24, 30)) for z in heights]
    save_dicom(folder, slices)
    return slices, read_volume(folder).grid


KEYHOLE = np.concatenate([circle(12.5, 0), circle(12.5, 0)[:1], circle(5.5, 0)[:1], circle(5.5, 0)[::-1]])
SLICES = {
    "hole": ([circle(5.5, 0), circle(12.5, 0)], disc(12.5) & ~disc(5.5)),
    "keyhole": ([KEYHOLE], disc(12.5) & ~disc(5.5)),
    "island": ([circle(r, 0) for r in (12.5, 2.5, 5.5)], disc(12.5) & ~disc(5.5) | disc(2.5)),
    "pieces": ([circle(5.5, 0, -9), circle(5.5, 0, 9)], disc(5.5, -9) | disc(5.5, 9)),
    "crossing": ([circle(5.5, 0, -3), circle(5.5, 0, 3)], disc(5.5, -3) | disc(5.5, 3)),
    "copy": ([circle(5.5, 0)] * 2, disc(5.5)),
    "past the edge": ([circle(5.5, 0, -19)], disc(5.5, -19)),
}


@pytest.mark.parametrize("shape", SLICES)
def test_the_contours_of_a_slice(tmp_path, shape):
    contours, expected = SLICES[shape]
    found = read_labels(save_structures(tmp_path / "RS", {"a": contours}, bare=shape == "hole"), CUBE).array
    np.testing.assert_array_equal(found[10], expected)
    assert found.sum() == expected.sum()


def test_exclusive_contours_cancel_where_they_cross(tmp_path):
    path = save_structures(tmp_path / "RS.dcm", {"a": SLICES["crossing"][0]}, "CLOSEDPLANAR_XOR")
    np.testing.assert_array_equal(read_labels(path, CUBE).array[10], disc(5.5, -3) ^ disc(5.5, 3))


def test_contours_traced_through_pixel_centres_give_their_mask_back(tmp_path):
    mask = disc(12.5) & ~disc(5.5) | disc(2.5)
    traced = cv2.findContours(mask.astype(np.uint8), cv2.RETR_TREE, cv2.CHAIN_APPROX_SIMPLE)[0]
    contours = [np.insert(each[:, 0] - 20.0, 2, 0, axis=1) for each in traced]
    found = read_labels(save_structures(tmp_path / "RS.dcm", {"a": contours}), CUBE)
    np.testing.assert_array_equal(found.array[10], mask)


@pytest.mark.parametrize(
    ("first", "step", "axes"),
    [
        (-15, 2, np.eye(3)),
        (-15.4, 2, np.eye(3)),
        (-16, 0.5, np.eye(3)),
        (-16, 4, np.eye(3)),
        (-15, 1.5, TILT),
        (-15, 1, np.eye(3)[[2, 0, 1]]),
    ],
    ids=["halfway", "between", "finer", "coarser", "oblique", "sagittal"],
)
@pytest.mark.parametrize("grid", [CUBE, None], ids=["scan", "no scan"])
def test_contours_off_the_slices_keep_their_volume_and_place(tmp_path, first, step, axes, grid):
    contours = [each @ axes.T for each in ball(15.2, np.arange(first, 16, step))]
    found = read_labels(save_structures(tmp_path / "RS.dcm", {"a": contours}), grid)
    points = found.grid.to_world(np.argwhere(found.array))
    assert len(points) * found.grid.voxel_volume == pytest.approx(4.18879 * 15.2**3, rel=0.02)
    assert np.abs(points.mean(axis=0)).max() < 1.01
    assert np.linalg.norm(points, axis=1).max() < 15.2 + max(step, 2) / 2 + 0.1


@pytest.mark.parametrize("axes", [None, TILT], ids=["axial", "oblique"])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.85])
def test_labels_come_back_identical_and_another_reader_agrees(tmp_path, axes, share):
    slices, grid = scan_of(tmp_path / "ct", axes=axes)
    array = (np.random.default_rng(1).random(grid.shape) < share) * np.uint16(300)
    array[1::2], array[0, :3, :3] = 0, 7
    labels = LabelMap(array, grid, {7: "Größe 肝", 300: "noise"}, {7: (1, 2, 3), 300: (250, 0, 9)})
    write_labels(path := tmp_path / "a.rtstruct.dcm", labels)
    for scan in (grid, Grid(grid.shape, grid.world_from_index)):
        back = read_labels(path, scan)
        np.testing.assert_array_equal(back.array, array)
        assert (back.names, back.colours) == (labels.names, labels.colours)

    written, found = pydicom.dcmread(path), np.zeros_like(array)
    assert (written.Modality, written.PatientName) == ("RTSTRUCT", PATIENT["PatientName"])
    for structure in written.ROIContourSequence:
        for contour in structure.ContourSequence:
            z = [each.SOPInstanceUID for each in slices].index(
                contour.ContourImageSequence[0].ReferencedSOPInstanceUID
            )
            across = np.reshape(slices[z].ImageOrientationPatient, (2, 3)).T
            centres = pixel_positions(slices[z].ImagePositionPatient, across.T, (24, 30)).reshape(-1, 3)
            inside = points_in_poly(centres @ across, np.reshape(contour.ContourData, (-1, 3)) @ across)
            found[z][inside.reshape(24, 30)] = structure.ReferencedROINumber
    np.testing.assert_array_equal(found, array)


def test_an_uneven_scan_and_a_multiframe_one(tmp_path):
    slices, grid = scan_of(tmp_path / "ct", (0, 1, 2, 3, 6, 9, 12))
    save_dicom(tmp_path / "multi", [enhanced(slices)])
    array = np.zeros(grid.shape, np.uint8)
    array[2:11, 4:9, 5:20] = 1
    for source in ("ct", "multi"):
        grid = read_volume(tmp_path / source).grid
        write_labels(tmp_path / "rtstruct.dcm", LabelMap(array, grid))
        np.testing.assert_array_equal(read_labels(tmp_path / "rtstruct.dcm", grid).array, array)


@pytest.fixture
def nested(tmp_path):
    """A structure set in which the outer structure comes between two that it holds, and their masks."""
    _, grid = scan_of(tmp_path / "ct")
    radii = {"CTV": 3.1, "Body": 6.1, "GTV": 1.6}
    offset = np.array([7, 9, 0])
    contours = {name: [circle(radius, z) + offset for z in (2, 4, 6)] for name, radius in radii.items()}
    path = save_structures(tmp_path / "RS.dcm", contours | {"Iso": [[[1, 2, 3]]]})
    points = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)) - offset
    masks = {
        name: (np.hypot(points[..., 0], points[..., 1]) < radius) & (abs(points[..., 2] - 4) < 3)
        for name, radius in radii.items()
    }
    return path, grid, masks


def by_name(layers):
    return {layer.name_of(value): layer.array == value for layer in layers for value in layer.counts}


@pytest.mark.parametrize("name", ["a.seg.nrrd", "a.dcm", "a.rtstruct.dcm"])
def test_overlaps_are_kept(nested, tmp_path, name):
    path, grid, masks = nested
    write_labels(tmp_path / name, read_layers(path, grid))
    np.testing.assert_equal(by_name(read_layers(tmp_path / name, grid)), masks)
    np.testing.assert_equal(
        by_name([read_labels(tmp_path / name, grid, only=[" body"])]), {"Body": masks["Body"]}
    )
    if name == "a.dcm":
        other = highdicom.seg.segread(tmp_path / name)
        body = other.get_volume(segment_numbers=other.get_segment_numbers(segment_label="Body"))
        assert (body.array.sum(), other.SegmentsOverlap) == (masks["Body"].sum(), "YES")
    if name == "a.seg.nrrd":
        other = slicerio.read_segmentation(str(tmp_path / name))
        body = slicerio.segment_from_name(other, "Body")
        np.testing.assert_array_equal(body["labelValue"] == other["voxels"][body["layer"]].T, masks["Body"])


def test_one_label_a_voxel_shows_every_structure_and_says_what_is_lost(nested):
    path, grid, masks = nested
    with notes() as said:
        found = by_name([read_labels(path, grid)])
    np.testing.assert_equal(
        found, {"GTV": masks["GTV"], "CTV": masks["CTV"] ^ masks["GTV"], "Body": masks["Body"] ^ masks["CTV"]}
    )
    assert f"Body {masks['CTV'].sum()}" in said[-1]


def test_info_lists_whole_structures_and_no_patient(nested, volseg_cli):
    path, _, masks = nested
    outcome = volseg_cli("info", path, "--image", path.with_name("ct"), "--json")
    counts = {name: mask.sum() for name, mask in masks.items()}
    assert {row["name"]: row["voxels"] for row in outcome.report["labels"]} == counts | {"Iso": 0}
    alone = volseg_cli("info", path, "--json")
    assert alone.report["labels"][0]["volume_ml"] == pytest.approx(np.pi * 6.1**2 * 6 / 1000, rel=0.01)
    assert not any(detail in outcome.stdout + alone.stdout for detail in ("Private", "SECRET", "1951"))


def test_what_cannot_be_right_is_refused(nested, tmp_path):
    path, grid, _ = nested
    with pytest.raises(InputError, match=r"no label liver.*\(Body\)"):
        read_labels(path, grid, only=["liver"])
    with pytest.raises(InputError, match="points, lines or empty"):
        read_labels(path, grid, only=["iso"])
    with pytest.raises(InputError, match="frame of reference"):
        read_labels(save_structures(tmp_path / "b.dcm", {"a": [circle(5, 2)]}, frame="1.7"), grid)
    with pytest.raises(InputError, match="lie outside"):
        read_labels(save_structures(tmp_path / "b.dcm", {"a": [circle(5, 200)]}), grid)
    with pytest.raises(InputError, match="needs the DICOM series"):
        check_labels_path(tmp_path / "a.rtstruct.dcm", source="ct.nii.gz")
    with pytest.raises(InputError, match="give it as labels"):
        read_volume(path)
    for length in range(400, len(whole := path.read_bytes()), 997):
        (tmp_path / "cut.dcm").write_bytes(whole[:length])
        with pytest.raises(InputError, match="truncated"):
            read_labels(tmp_path / "cut.dcm", grid)


@pytest.mark.parametrize(
    ("name", "scan", "mask"),
    [
        ("lung", "formats/rtstruct/lung", "labelled/ct_lung_tumour_ibsi/truth.nii.gz"),
        ("sarcoma", "formats/dicom_plain_ct", "formats/rtstruct/sarcoma_mask.nii.gz"),
    ],
)
def test_real_structure_sets_match_their_published_masks(shared, name, scan, mask):
    medical = shared / "data/medical"
    grid = read_volume(medical / scan).grid
    found = read_labels(medical / f"formats/rtstruct/{name}_structures.dcm", grid).array != 0
    assert found.any()
    np.testing.assert_array_equal(found, read_labels(medical / mask, grid).array != 0)
