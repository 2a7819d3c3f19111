"""Writes one small set in each camera format, from the formats' descriptions and not with volseg's code."""

import json

import cv2
import numpy as np
import pytest
import scipy.io
from PIL import Image
from scipy.spatial.transform import Rotation

WIDTH, HEIGHT, COUNT = 32, 24, 12
K = np.array([[40.0, 0, 15.5], [0, 40, 11.5], [0, 0, 1]])
ANGLES = np.arange(COUNT) * 30.0
FIXED = np.eye(4)
FIXED[:3] = np.column_stack([Rotation.from_euler("x", 110, degrees=True).as_matrix(), (0.1, -0.2, 6)])
POSES = np.array([np.eye(4)] * COUNT)
POSES[:, :3, :3] = Rotation.from_euler("z", ANGLES[:, None], degrees=True).as_matrix()
POSES = FIXED @ POSES
PROJECTIONS = K @ POSES[:, :3]


def line(*parts):
    return " ".join(map(repr, np.concatenate(parts, axis=None).astype(float).tolist()))


def write_pictures(folder, pattern="image_{}.png", first=0):
    """Picture i is grey level 10 i all over, which shows what it was paired with."""
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(COUNT):
        Image.new("RGB", (WIDTH, HEIGHT), (10 * index,) * 3).save(folder / pattern.format(index + first))


def middlebury(folder):
    write_pictures(folder)
    rows = [f"image_{index}.png {line(K, pose[:3, :3], pose[:3, 3])}" for index, pose in enumerate(POSES)]
    (folder / "set_par.txt").write_text("\n".join([str(COUNT), *rows, ""]))
    return folder / "set_par.txt"


def pmvs(folder):
    write_pictures(folder / "visualize", "{:08}.png")
    (folder / "txt").mkdir()
    (folder / "about.txt").write_text("Each file in txt starts with the word\nCONTOUR\n")
    for index, matrix in enumerate(PROJECTIONS):
        rows = [line(row) for row in matrix * (-3) ** (index % 2)]
        (folder / "txt" / f"{index:08}.txt").write_text("\n".join(["CONTOUR", *rows, ""]))
    return folder / "txt" / "00000000.txt"


def opencv_xml(folder):
    write_pictures(folder)
    storage = cv2.FileStorage(str(folder / "viff.xml"), cv2.FILE_STORAGE_WRITE)
    for index, matrix in enumerate(PROJECTIONS):
        storage.write(f"viff{index:03}_matrix", matrix)
    storage.release()
    return folder / "viff.xml"


def opencv_yaml(folder):
    write_pictures(folder, first=1)
    storage = cv2.FileStorage(str(folder / "calibration.yml"), cv2.FILE_STORAGE_WRITE)
    storage.write("image_width", WIDTH)
    storage.write("image_height", HEIGHT)
    storage.write("camera_matrix", K)
    storage.write("distortion_coefficients", np.zeros((5, 1)))
    storage.write(
        "extrinsic_parameters",
        np.hstack([Rotation.from_matrix(POSES[:, :3, :3]).as_rotvec(), POSES[:, :3, 3]]),
    )
    storage.release()
    return folder / "calibration.yml"


def colmap_text(folder, lens="PINHOLE 32 24 40 40 16 12"):
    write_pictures(folder / "images")
    model = folder / "sparse" / "0"
    model.mkdir(parents=True)
    (model / "cameras.txt").write_text(f"# A camera\n7 {lens}\n")
    quaternions = Rotation.from_matrix(POSES[:, :3, :3]).as_quat(scalar_first=True)
    rows = [
        f"{90 - 2 * at} {line(quaternions[at], POSES[at, :3, 3])} 7 image_{at}.png\n\n" for at in range(COUNT)
    ]
    (model / "images.txt").write_text("".join(rows))
    (model / "points3D.txt").write_text("")
    return model / "images.txt"


def colmap_binary(folder):
    model = colmap_text(folder).parent
    pytest.importorskip("pycolmap").Reconstruction(model).write_binary(model)
    for text in model.glob("*.txt"):
        text.unlink()
    return model / "images.bin"


def nerf(folder, world=np.eye(4), **fields):
    write_pictures(folder / "train", "r_{}.png")
    frames = [
        {
            "file_path": f"./train/r_{index}",
            "transform_matrix": (world @ np.linalg.inv(pose) * (1, -1, -1, 1)).tolist(),
        }
        for index, pose in enumerate(POSES)
    ]
    document = {"camera_angle_x": 2 * np.arctan(16 / 40), **fields, "frames": frames}
    (folder / "transforms_train.json").write_text(json.dumps(document))
    return folder / "transforms_train.json"


def nerfstudio(folder):
    world = np.array([[0.0, 1, 0, 0], [1, 0, 0, 0], [0, 0, -1, 0], [0, 0, 0, 1]])
    return nerf(
        folder, world, fl_x=40, fl_y=40, cx=16, cy=12, w=32.0, h=24.0, applied_transform=world[:3].tolist()
    )


def idr(folder):
    write_pictures(folder / "image", "{:06}.png")
    matrices = {f"world_mat_{at}": np.vstack([matrix, (0, 0, 0, 1)]) for at, matrix in enumerate(PROJECTIONS)}
    np.savez(folder / "cameras.npz", scale_mat_0=np.eye(4) * 3, **matrices)
    return folder / "cameras.npz"


def mvsnet(folder, intrinsics=K):
    write_pictures(folder / "images", "{:08}.png")
    (folder / "cams").mkdir()
    for index, pose in enumerate(POSES):
        rows = ["extrinsic", *map(line, pose), "", "intrinsic", *map(line, intrinsics), "", "425 2.5", ""]
        (folder / "cams" / f"{index:08}_cam.txt").write_text("\n".join(rows))
    return folder / "cams" / "00000000_cam.txt"


def llff(folder):
    write_pictures(folder / "images_2", "IMG_{}.PNG", first=4031)
    right, down, forward, centre = np.linalg.inv(POSES)[:, :3].transpose(2, 0, 1)
    poses = np.stack([down, right, -forward, centre, np.tile((48, 64, 80), (COUNT, 1))], axis=2)
    np.save(folder / "poses_bounds.npy", np.hstack([poses.reshape(COUNT, 15), np.ones((COUNT, 2))]))
    return folder / "poses_bounds.npy"


def matlab_cells(folder):
    write_pictures(folder, "viff.{:03}.ppm")
    cells = np.empty((1, COUNT), object)
    cells[0] = list(PROJECTIONS)
    scipy.io.savemat(folder / "dino_Ps.mat", {"P": cells})
    return folder / "dino_Ps.mat"


def matlab_array(folder):
    write_pictures(folder, "rect_{:03}_3_r5000.png", first=1)
    scipy.io.savemat(folder / "cameras.mat", {"P": PROJECTIONS.transpose(1, 2, 0)}, do_compression=True)
    return folder / "cameras.mat"


def tum(folder):
    write_pictures(folder, "color_{:05}.png")
    inverses = np.linalg.inv(POSES)
    quaternions = Rotation.from_matrix(inverses[:, :3, :3]).as_quat()
    rows = [f"{at:05} {line(inverses[at, :3, 3], quaternions[at])}" for at in range(COUNT)]
    (folder / "poses.txt").write_text("\n".join(["# id tx ty tz qx qy qz qw", *rows, ""]))
    return folder / "poses.txt"


def turntable(folder):
    write_pictures(folder)
    document = {
        "version": 1,
        "intrinsics": K.tolist(),
        "camera_from_world": FIXED.tolist(),
        "axis": [0, 0, 2],
        "angles": ANGLES.tolist(),
    }
    (folder / "turntable.json").write_text(json.dumps(document))
    return folder / "turntable.json"


WRITERS = [
    middlebury, pmvs, opencv_xml, opencv_yaml, colmap_text, colmap_binary, nerf, nerfstudio,
    idr, mvsnet, llff, matlab_cells, matlab_array, tum, turntable,
]  # fmt: skip
