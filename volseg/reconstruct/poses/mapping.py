"""COLMAP's incremental mapper (Schoenberger and Frahm 2016), on a database in memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from volseg.errors import import_extra
from volseg.progress import stage
from volseg.reconstruct.poses.features import Pair
from volseg.reconstruct.poses.graph import MatchGraph, Overlaps
from volseg.reconstruct.poses.options import PoseOptions
from volseg.reconstruct.poses.photographs import Photograph


@contextmanager
def silenced() -> Iterator[None]:
    """COLMAP logs to the terminal and to files in the temporary folder."""
    logging = import_extra("pycolmap", "colmap").logging
    before, logging.minloglevel = logging.minloglevel, int(logging.FATAL)
    try:
        yield
    finally:
        logging.minloglevel = before


def first_lenses(photographs: Sequence[Photograph], options: PoseOptions) -> list[Any]:
    """A pycolmap camera for each picture, with the same `camera_id` where they share a lens."""
    pycolmap, lenses = import_extra("pycolmap", "colmap"), dict[Any, Any]()

    def lens(photograph: Photograph) -> Any:
        (height, width), stated = photograph.grey.shape, photograph.focal_length
        focal = (
            stated * np.hypot(width, height) if stated else options.usual_focal_length * max(width, height)
        )
        camera = pycolmap.Camera.create_from_model_name(
            len(lenses) + 1, "SIMPLE_RADIAL", focal, width, height
        )
        camera.has_prior_focal_length = bool(stated)
        return lenses.setdefault((photograph.lens, photograph.size), camera)

    return [lens(photograph) for photograph in photographs]


def _database(graph: MatchGraph, overlaps: Overlaps) -> Any:
    """Picture i is image i + 1."""
    pycolmap = import_extra("pycolmap", "colmap")
    database = pycolmap.Database.open(":memory:")
    for lens in {lens.camera_id: lens for lens in graph.lenses}.values():
        database.write_camera(lens, use_camera_id=True)
        rig = pycolmap.Rig(rig_id=lens.camera_id)
        rig.add_ref_sensor(lens.sensor_id)
        database.write_rig(rig, use_rig_id=True)
    for number, (lens, features) in enumerate(zip(graph.lenses, graph.features, strict=True), 1):
        image = pycolmap.Image(name=str(number), camera_id=lens.camera_id, image_id=number)
        database.write_image(image, use_image_id=True)
        frame = pycolmap.Frame(frame_id=number, rig_id=lens.camera_id)
        frame.add_data_id(image.data_id)
        database.write_frame(frame, use_frame_id=True)
        database.write_keypoints(number, features.pixels.astype(np.float32))
    kind = pycolmap.TwoViewGeometryConfiguration.UNCALIBRATED
    for (first, second), matches in sorted(overlaps.items()):
        geometry = pycolmap.TwoViewGeometry(config=kind, inlier_matches=matches)
        database.write_two_view_geometry(first + 1, second + 1, geometry)
    return database


def map_pictures(graph: MatchGraph, overlaps: Overlaps) -> Any:
    """The pycolmap reconstruction that holds the most pictures, or None."""
    pycolmap, count = import_extra("pycolmap", "colmap"), len(graph.features)
    # One thread, as more would make the result vary. The mapper need only come near: `adjust` finishes.
    settings = pycolmap.IncrementalPipelineOptions(
        num_threads=1,
        random_seed=0,
        extract_colors=False,
        min_num_matches=graph.options.least_matches,
        min_model_size=graph.options.least_pictures // 2,
        max_num_models=4,
        init_num_trials=30,
        structure_less_registration_fallback=False,
        ba_local_max_num_iterations=4,
        ba_local_max_refinements=1,
        ba_local_function_tolerance=1e-3,
        ba_global_frames_ratio=1.4,
        ba_global_points_ratio=1.4,
        ba_global_max_num_iterations=15,
        ba_global_max_refinements=2,
        ba_global_function_tolerance=1e-4,
        mapper={"ba_local_num_images": 4, "abs_pose_min_num_inliers": 20},
    )
    models = pycolmap.ReconstructionManager()
    with stage("cameras", count) as advance, _database(graph, overlaps) as database:
        pipeline = pycolmap.IncrementalPipeline(settings, database, models)
        pipeline.add_callback(pycolmap.IncrementalPipelineCallback.NEXT_IMAGE_REG_CALLBACK, advance)
        pipeline.run()
    found = [models.get(index) for index in range(models.size())]
    return max(found, key=lambda model: model.num_reg_images(), default=None)


def adjust(model: Any) -> None:
    """Move the cameras and points to fit the features, with little heed to the worst of those."""
    pycolmap = import_extra("pycolmap", "colmap")
    settings = pycolmap.BundleAdjustmentOptions(print_summary=False)
    settings.ceres.loss_function_type = pycolmap.LossFunctionType.CAUCHY
    settings.ceres.loss_function_scale = 0.5
    solver = settings.ceres.solver_options
    solver.num_threads, solver.max_num_iterations, solver.function_tolerance = 1, 30, 1e-5
    problem = pycolmap.BundleAdjustmentConfig()
    for image in model.reg_image_ids():
        problem.add_image(image)
    problem.fix_gauge(pycolmap.BundleAdjustmentGauge.TWO_CAMS_FROM_WORLD)
    with stage("cameras"):
        pycolmap.create_default_bundle_adjuster(settings, problem, model).solve()


def sight_lines(model: Any) -> tuple[np.ndarray, np.ndarray]:
    """The (n, 3) centres and directions of the placed cameras."""
    images = [model.image(number) for number in model.reg_image_ids()]
    centres = np.array([image.projection_center() for image in images])
    return centres, np.array([image.viewing_direction() for image in images])


def triangulate(model: Any, pair: Pair, here: np.ndarray, there: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each match of two placed pictures, the pixels from its epipolar line, and its first depth."""
    first, second = (model.image(picture + 1) for picture in pair)

    def rays(image: Any, pixels: np.ndarray) -> np.ndarray:
        local = np.column_stack([image.camera.cam_from_img(pixels), np.ones(len(pixels))])
        return local @ image.cam_from_world().rotation.matrix()

    own, other = rays(first, here), rays(second, there)
    baseline = second.projection_center() - first.projection_center()
    planes, crossing = np.cross(own, baseline), np.cross(own, other)
    off = np.abs((planes * other).sum(axis=1)) / (np.linalg.norm(planes, axis=1) + 1e-12)
    depths = (np.cross(baseline, other) * crossing).sum(axis=1) / ((crossing**2).sum(axis=1) + 1e-24)
    return off * second.camera.mean_focal_length(), depths
