"""Small scans whose right reading is known from their construction."""

from contextlib import contextmanager

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from scipy import ndimage
from scipy.spatial.transform import Rotation

from volseg.grid import Grid
from volseg.progress import Observer, observed_by

PATIENT = {"PatientName": "Zoë^Private", "PatientID": "MRN-SECRET", "PatientBirthDate": "19510203"}
AXIAL = (1, 0, 0, 0, 1, 0)
PIXEL_SPACING = (0.8, 0.5)  # Between rows, between columns.


@contextmanager
def notes():
    with observed_by(Observer()) as observer:
        yield observer.notes


def oblique_grid(shape=(6, 9, 12), mirrored=False):
    axes = Rotation.from_euler("xyz", (20, -35, 50), degrees=True).as_matrix() * (1, 1, -1 if mirrored else 1)
    return Grid.regular(shape, (2.5, 0.9, 0.7), (-31.5, 12.25, 70), axes)


def one_handed(shape=(6, 9, 12)):
    """Labels that no flip or transposition maps onto themselves."""
    array = np.zeros(shape, np.uint8)
    array[1, 2, 2:9], array[1, 2:6, 2], array[1:4, 2, 2], array[4, 7, 9:11] = 1, 1, 1, 7
    return array


def ramp(points):
    """Linear in position, so that interpolation is exact and any misplacement shows."""
    return 2000 + np.asarray(points) @ (7.0, 11.0, 13.0)


def pixel_positions(position, orientation, shape, spacing=PIXEL_SPACING):
    rows, columns = np.indices(shape)[..., None]
    along, down = np.reshape(orientation, (2, 3))
    return np.asarray(position, float) + columns * spacing[1] * along + rows * spacing[0] * down


def sample(volume, points):
    indices = np.moveaxis(volume.grid.to_index(points), -1, 0)
    return ndimage.map_coordinates(volume.array, indices, float, order=1, mode="nearest")


def dicom_slice(position, orientation=AXIAL, shape=(12, 16), field=ramp, pixels=None, **attributes):
    if pixels is None:
        pixels = np.rint(field(pixel_positions(position, orientation, shape))).astype(np.int16)
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.set_pixel_data(pixels, "MONOCHROME2", 8 * pixels.itemsize)
    dataset.update(
        {
            **PATIENT,
            "SpecificCharacterSet": "ISO_IR 100",
            "SOPClassUID": uid.CTImageStorage,
            "StudyInstanceUID": "1.2.3",
            "SeriesInstanceUID": f"1.2.3.{attributes.get('SeriesNumber', 2)}",
            "FrameOfReferenceUID": "1.2.4",
            "SeriesNumber": 2,
            "Modality": "CT",
            "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
            "ImagePositionPatient": [round(float(value), 5) for value in position],
            "ImageOrientationPatient": [round(float(value), 6) for value in orientation],
            "PixelSpacing": list(PIXEL_SPACING),
        }
    )
    dataset.update(attributes)
    return dataset


def dicom_stack(heights, **options):
    return [dicom_slice((-4, -5, height), **options) for height in heights]


def save_dicom(folder, datasets, prefix="IM"):
    """Named out of order, and with no extension."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{prefix}{number}" for number in np.random.default_rng(0).permutation(len(datasets))]
    for dataset, path in zip(datasets, paths, strict=True):
        dataset.save_as(path, enforce_file_format=True)
    return paths


def item(**attributes):
    """A sequence of one item."""
    dataset = Dataset()
    dataset.update(attributes)
    return [dataset]


def enhanced(slices):
    """One multi-frame file of `slices`, in their order."""
    pixels = np.array([each.pixel_array for each in slices])
    dataset = dicom_slice((0, 0, 0), pixels=pixels, SOPClassUID=uid.EnhancedCTImageStorage)
    del dataset.ImagePositionPatient, dataset.ImageOrientationPatient, dataset.PixelSpacing
    dataset.SharedFunctionalGroupsSequence = item(
        PixelMeasuresSequence=item(PixelSpacing=list(PIXEL_SPACING), SliceThickness=2)
    )
    dataset.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=each.ImagePositionPatient),
            PlaneOrientationSequence=item(ImageOrientationPatient=each.ImageOrientationPatient),
            PixelValueTransformationSequence=item(
                RescaleSlope=each.get("RescaleSlope", 1), RescaleIntercept=0
            ),
            MREchoSequence=item(EffectiveEchoTime=float(each.get("EchoTime", 1))),
        )[0]
        for each in slices
    ]
    return dataset


def assert_in_place(volume, slices, tolerance=0.0, margin=0):
    """Sampling the volume at each header's positions gives that slice's values back."""
    for each in slices:
        points = pixel_positions(
            each.ImagePositionPatient,
            each.ImageOrientationPatient,
            (each.Rows, each.Columns),
            each.PixelSpacing,
        )
        expected = each.pixel_array * float(each.get("RescaleSlope", 1)) + float(
            each.get("RescaleIntercept", 0)
        )
        inner = (slice(margin, -margin or None),) * 2
        np.testing.assert_allclose(
            sample(volume, points)[inner], expected[inner], rtol=0, atol=tolerance + 0.01
        )


def spect(pixels, step, **attributes):
    """One reconstructed nuclear medicine file, whose first slice is at (10, 20, 30)."""
    dataset = dicom_slice(
        (0, 0, 0), pixels=pixels, SOPClassUID=uid.NuclearMedicineImageStorage, Modality="NM"
    )
    del dataset.ImagePositionPatient, dataset.ImageOrientationPatient
    dataset.ImageType = ["ORIGINAL", "PRIMARY", "RECON TOMO", "EMISSION"]
    dataset.DetectorInformationSequence = item(
        ImagePositionPatient=[10, 20, 30], ImageOrientationPatient=list(AXIAL)
    )
    dataset.update({"SpacingBetweenSlices": step, **attributes})
    return dataset
