"""volseg's values as napari's layers, and back.

napari slices only along the axes of its world. So that world is turned to the scan, whose voxels stay as
they are, and each layer remembers the turn.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from napari.layers import Image, Layer
from napari.utils.colormaps import DirectLabelColormap

from volseg.blocks.options import block_options, is_large
from volseg.grid import Grid, Source, transform_points
from volseg.mesh import Mesh, Texture, split_at_seams
from volseg.seeds import Seeds
from volseg.viewer.planes import Planes
from volseg.viewer.windowing import channel_count, is_colour, presets_for
from volseg.volume import LabelMap, Volume

LayerData = tuple[Any, dict[str, Any], str]

_KEY = "volseg"
_ARRAY_ORDER = np.eye(4)[[2, 1, 0, 3]]
_FEET_BACK_LEFT = np.diag([-1, 1, 1, 1]) @ _ARRAY_ORDER


@dataclass(frozen=True, eq=False)
class Place:
    """How a layer lies in volseg's world. `scan` is the grid of its file; `unit` is napari's.

    `whole` is the scan itself, if it is too large to hold.
    """

    napari_from_world: np.ndarray
    unit: Any = None
    scan: Grid | None = None
    whole: Volume | None = None

    @classmethod
    def facing(cls, value: Volume | LabelMap) -> "Place":
        grid = _shown_grid(scan := value.grid)
        matrix = np.diag([1 if grid.is_picture else grid.spacing[0], *grid.spacing[1:], 1])
        matrix = matrix @ grid.index_from_world
        matrix[:3, 3] *= grid.is_picture  # A picture's plane must be at 0, as its layer has no third axis.
        whole = value if isinstance(value, Volume) and value.is_lazy else None
        return cls(matrix, "mm" if scan.source.measured else None, scan, whole)

    @classmethod
    def for_mesh(cls, mesh: Mesh) -> "Place":
        return cls(_FEET_BACK_LEFT, "mm" if mesh.space or mesh.in_mm else None)

    def shown(self, value: Any) -> Any:
        """A volume or labels in memory, with the axes in the order in which they are shown."""
        turned = replace(value, array=_turned(value.array, value.grid), grid=_shown_grid(value.grid))
        return turned.with_corrections_of(value) if isinstance(value, Seeds) else turned

    def stored(self, labels: Any) -> LabelMap:
        """The reverse of `shown`. Labels that have been moved keep a grid of their own."""
        if self.scan is None or not labels.grid.matches(_shown_grid(self.scan)):
            return labels
        back = replace(labels, array=np.zeros(self.scan.shape, labels.array.dtype), grid=self.scan)
        self.shown(back).array[...] = labels.array
        return back.with_corrections_of(labels) if isinstance(back, Seeds) else back

    def keywords(self, name: str, grid: Grid | None = None) -> dict[str, Any]:
        keywords = {"name": name, "metadata": {_KEY: self}, "units": self.unit}
        if grid is None:
            return keywords
        matrix = (self.napari_from_world @ grid.world_from_index)[int(grid.is_picture) : 3]
        steps = matrix[:, int(grid.is_picture) : 3]
        scale = np.linalg.norm(steps, axis=0)
        return keywords | {"scale": scale, "rotate": (steps / scale).round(12), "translate": matrix[:, 3]}


def _shown_grid(scan: Grid) -> Grid:
    return Planes(scan).grid if scan.is_oriented else scan


def _turned(array: Any, scan: Grid) -> Any:
    return Planes(scan).turn(array) if scan.is_oriented else array


def _pyramid(value: Volume | LabelMap) -> list[Any]:
    """The file's levels, as shown. Where it has too few, further ones skip voxels."""
    import dask.array

    lazies = [value.voxels, *(level for level, _ in value.voxels.levels)]
    levels = [
        dask.array.from_array(each, _chunks(each), name=False, meta=np.empty((0,) * each.ndim, each.dtype))
        for each in lazies
    ]
    while levels[-1].size > block_options.get().reduced:
        levels.append(levels[-1][::2, ::2, ::2])
    return [_turned(level, value.grid) for level in levels]


def _chunks(voxels: Any) -> tuple[int, ...]:
    return (*(voxels.chunks or (1, -1, -1))[:3], *voxels.shape[3:])


def level_that_fits(layer: Layer) -> int:
    sizes = np.prod(np.array(layer.level_shapes)[:, : layer.ndim][:, -3:], axis=1, dtype=float)
    return int((sizes[:-1] > block_options.get().reduced).sum()) if is_large(sizes[0]) else 0


def own_place(layer: Layer) -> Place | None:
    return layer.metadata.get(_KEY)


def place_of(layer: Layer, others: Any) -> Place:
    """Labels or a surface of no known place lie in that of the uppermost image among `others`."""
    images = [] if isinstance(layer, Image) else [each for each in others if isinstance(each, Image)]
    leader = layer if own_place(layer) or not images else images[-1]
    units = leader.units[-3:]
    per_mm = [1 / (1 * unit).m_as("mm") if unit.is_compatible_with("mm") else 1 for unit in units]
    return own_place(leader) or Place(np.diag([1, *per_mm, 1][-4:]) @ _ARRAY_ORDER, units)


def face(place: Place, layers: Any) -> None:
    """Turn the layers that are in a patient's frame so that the scan of `place` is sliced along its axes."""
    for layer in layers if place.scan and place.scan.is_oriented and not place.scan.is_picture else ():
        old = own_place(layer)
        if old and layer.ndim == 3 and (old.scan is None or old.scan.is_oriented):
            turn = place.napari_from_world @ np.linalg.inv(old.napari_from_world)
            layer.metadata[_KEY] = replace(old, napari_from_world=place.napari_from_world)
            layer.affine = (turn @ layer.affine.affine_matrix).round(12)


def _world_from_data(layer: Layer, place: Place) -> np.ndarray:
    count, matrix = min(layer.ndim, 3), np.eye(4)
    points = [np.zeros(layer.ndim), *np.eye(layer.ndim)[-count:]]
    origin, *ends = (np.array(layer.data_to_world(point))[-count:] for point in points)
    matrix[3 - count : 3, 3 - count :] = np.column_stack([*(ends - origin), origin])
    return np.linalg.inv(place.napari_from_world) @ matrix


def grid_of(layer: Layer, place: Place, level: int = 0) -> Grid:
    """The grid of a layer's last two or three axes."""
    whole, shape = (np.array([1, *layer.level_shapes[each][: layer.ndim]][-3:]) for each in (0, level))
    whole_from_level = np.diag([*(whole / shape), 1.0])
    whole_from_level[:3, 3] = (whole / shape - 1) / 2
    matrix = _world_from_data(layer, place)
    is_scaled = not np.allclose(np.linalg.norm(matrix[:3, :3], axis=0), 1)
    source = place.scan.source if place.scan else Source(measured=is_scaled, anatomical=False)
    return Grid(tuple(shape), matrix @ whole_from_level, source)


def voxels_of(layer: Layer, point: Any, level: int = 0) -> np.ndarray:
    """(z, y, x), and any colours. Of further axes, such as time, it takes those at napari's `point`."""
    frame = np.rint(layer.world_to_data(point)[:-3]).clip(0, layer.level_shapes[0][: layer.ndim][:-3] - 1)
    array = np.asarray((layer.data[level] if layer.multiscale else layer.data)[tuple(frame.astype(int))])
    array = array[..., :3] if getattr(layer, "rgb", False) else array
    return array[None] if layer.ndim == 2 else array


def names_of(layer: Layer) -> dict[int, str]:
    table = layer.features
    return dict(zip(table["index"], table["name"], strict=True)) if {"index", "name"} <= {*table} else {}


def name_table(names: dict[int, str]) -> dict[str, list[Any]]:
    """As a layer's features, which napari shows for the label under the pointer."""
    return {"index": list(names), "name": list(names.values())}


def labels_of_layer(layer: Layer, place: Place, array: np.ndarray, level: int = 0) -> LabelMap:
    """They are `Seeds` if one label is named as the background."""
    labels = LabelMap(array, grid_of(layer, place, level))
    values, names = list(labels.counts), names_of(layer)
    shades = np.rint(255 * layer.colormap.map(np.array(values, labels.array.dtype))[:, :3]).astype(int)
    colours = dict(zip(values, map(tuple, shades.tolist()), strict=True))
    labels = replace(
        labels, names={value: names[value] for value in values if value in names}, colours=colours
    )
    if "background" not in (name for value, name in names.items() if value):
        return labels
    return replace(Seeds.of(labels), names=names).with_corrections(layer.metadata.get("corrections", ()))


def mesh_of_layer(layer: Layer, place: Place) -> Mesh:
    colours = None if layer.vertex_colors is None else np.rint(255 * layer.vertex_colors[:, :3]).astype("u1")
    mesh = Mesh(
        layer.vertices, layer.faces, colours, space="LPS" if place.scan or place.unit == "mm" else None
    )
    if layer.texture is not None and layer.texcoords is not None:
        mesh = replace(
            mesh, texture=Texture(layer.texture[..., :3], (layer.texcoords * (1, -1) + (0, 1))[layer.faces])
        )
    return mesh.select(slice(None)).transformed(_world_from_data(layer, place))


def _layer_voxels(value: Volume | LabelMap) -> list[Any]:
    levels = _pyramid(value) if value.is_lazy else [_turned(value.array, value.grid)]
    return [level[0] if value.grid.is_picture else level for level in levels]


def image_layers(volume: Volume, place: Place, name: str) -> list[LayerData]:
    """One for each channel, unless they are colours."""
    middle = volume.grid.shape[0] // 2
    sample = volume.crop(np.s_[middle : middle + 1, :, :]) if volume.is_lazy else volume
    layers, count, levels = [], channel_count(sample), _layer_voxels(volume)
    for channel in range(count):
        level, width = next(iter(presets_for(sample, channel).values()))
        keywords = place.keywords(name if count == 1 else f"{name} {channel}", _shown_grid(volume.grid))
        keywords |= {"rgb": is_colour(sample), "contrast_limits": (level - width / 2, level + width / 2)}
        part = (
            np.s_[..., :3] if is_colour(sample) else np.s_[..., channel] if volume.voxels.ndim == 4 else ...
        )
        data = [each[part] for each in levels]
        layers.append((data if volume.is_lazy else data[0], keywords, "image"))
    return layers


def labels_layer(labels: LabelMap, place: Place, name: str) -> LayerData:
    """Of labels that are in memory, the axes must be as `Place.shown` gives them."""
    keywords, names = (
        place.keywords(name, _shown_grid(labels.grid) if labels.is_lazy else labels.grid),
        dict(labels.names),
    )
    if isinstance(labels, Seeds):
        keywords["metadata"]["corrections"] = labels.corrections
        names |= {labels.stated_background: "background"} if labels.stated_background else {}
    values = {*range(1, 256), *(() if labels.is_lazy else labels.counts), *names} - {0}
    colours = {value: np.divide((*labels.colour_of(value), 255), 255) for value in values}
    keywords["colormap"] = DirectLabelColormap(color_dict={None: "white", 0: "transparent", **colours})
    keywords["features"] = name_table(names)
    if labels.is_lazy:
        return _layer_voxels(labels), keywords, "labels"
    return (
        np.require(labels.array[0] if labels.grid.is_picture else labels.array, requirements="W"),
        keywords,
        "labels",
    )


def surface_layer(mesh: Mesh, place: Place, name: str, grid: Grid | None) -> LayerData:
    """napari's sliders take their step and start from all layers, and must stay on the slices of `grid`.

    So the layer has a scale no finer than that, and two loose vertices on voxels beyond its ends.
    """
    scale, keywords, loose = 1, place.keywords(name), np.zeros((0, 3))
    if grid is not None and len(mesh.faces):
        indices, scale = grid.to_index(mesh.vertices), grid.spacing.max()
        loose = grid.to_world([np.floor(indices.min(axis=0)), np.ceil(indices.max(axis=0))])
    matrix = np.diag([1 / scale] * 3 + [1]) @ place.napari_from_world
    mesh, spare = mesh.transformed(matrix), ((0, len(loose)), (0, 0))
    vertices, faces = mesh.vertices, mesh.faces
    if mesh.texture is not None:
        kept, places, faces = split_at_seams(faces, mesh.texture)
        keywords |= {"texture": mesh.texture.image, "texcoords": np.pad(places * (1, -1) + (0, 1), spare)}
        vertices = vertices[kept]
    else:
        colours = np.full(vertices.shape, 200) if mesh.colours is None else mesh.colours
        keywords["vertex_colors"] = np.pad(colours / 255, spare)
    data = np.vstack([vertices, transform_points(matrix, loose)]), faces
    return data, keywords | {"shading": "smooth", "scale": [scale] * 3}, "surface"
