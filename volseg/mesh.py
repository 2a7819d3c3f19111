"""Triangle meshes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from volseg.errors import InputError


@dataclass(frozen=True, eq=False)
class Mesh:
    """`vertices` (n, 3) in world x, y, z, and `faces` (m, 3), anticlockwise seen from outside.

    `colours` is RGB uint8 for each vertex. `labels` gives each face's label value, and `names` those
    values' names. `space` is "LPS" for anatomy, and `None` for a mesh in its cameras' frame.
    """

    vertices: np.ndarray
    faces: np.ndarray
    colours: np.ndarray | None = None
    labels: np.ndarray | None = None
    names: Mapping[int, str] = field(default_factory=dict)
    space: Literal["LPS"] | None = None

    def __post_init__(self) -> None:
        vertices, faces = np.ascontiguousarray(self.vertices, np.float64), np.asarray(self.faces)
        if vertices.shape[1:] != (3,) or faces.shape[1:] != (3,):
            raise InputError(
                f"A mesh needs vertices (n, 3) and faces (m, 3), not {vertices.shape} and {faces.shape}."
            )
        if not np.isfinite(vertices).all():
            raise InputError("Some of the mesh's vertices are not finite numbers.")
        # Kernels index with the faces unchecked.
        if faces.size and (faces.dtype.kind not in "iu" or faces.min() < 0 or faces.max() >= len(vertices)):
            raise InputError(f"The mesh's faces must be indices of its {len(vertices)} vertices.")
        if self.colours is not None and np.shape(self.colours) != vertices.shape:
            raise InputError("A mesh's colours must be one red, green and blue for each vertex.")
        if self.labels is not None and np.shape(self.labels) != (len(faces),):
            raise InputError("A mesh's labels must be one value for each face.")
        object.__setattr__(self, "vertices", vertices)
        object.__setattr__(self, "faces", np.ascontiguousarray(faces, np.int32))

    @classmethod
    def joined(cls, parts: Sequence["Mesh"]) -> "Mesh":
        """One mesh of `parts`, with colours and labels if all of them have some."""

        def stacked(name: str) -> Any:
            arrays = [getattr(part, name) for part in parts]
            return None if any(array is None for array in arrays) else np.concatenate(arrays)

        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *(len(part.vertices) for part in parts[:-1])]).tolist()
        faces = np.concatenate([part.faces + start for part, start in zip(parts, starts, strict=True)])
        names = {value: name for part in parts for value, name in part.names.items()}
        return cls(stacked("vertices"), faces, stacked("colours"), stacked("labels"), names, parts[0].space)

    def select(self, chosen: np.ndarray) -> "Mesh":
        """The mesh of `faces[chosen]`, without the vertices that they do not use."""
        faces = self.faces[chosen]
        used = np.zeros(len(self.vertices), bool)
        used[faces] = True
        return replace(
            self,
            vertices=self.vertices[used],
            faces=(np.cumsum(used, dtype=np.int32) - 1)[faces],
            colours=None if self.colours is None else self.colours[used],
            labels=None if self.labels is None else self.labels[chosen],
        )

    @cached_property
    def face_vectors(self) -> np.ndarray:
        """Each face's outward normal times its area."""
        # Taken a coordinate at a time, which is several times as fast as np.cross on rows.
        corners = self.faces.T.astype(np.intp, order="C")
        (ux, vx), (uy, vy), (uz, vz) = (
            along.take(corners[1:]) - along.take(corners[0]) for along in self.vertices.T.copy()
        )
        return 0.5 * np.array([uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx]).T

    @cached_property
    def face_areas(self) -> np.ndarray:
        return np.sqrt(np.einsum("ij,ij->i", self.face_vectors, self.face_vectors))

    @property
    def area(self) -> float:
        return float(self.face_areas.sum())

    @cached_property
    def volume(self) -> float:
        """The volume that a closed mesh encloses; negative if it is inside out."""
        return float(
            np.einsum("ij,ij->", self.vertices.take(self.faces[:, 0], axis=0), self.face_vectors) / 3
        )

    @cached_property
    def is_closed(self) -> bool:
        """Whether every edge joins exactly two faces, which run along it in opposite directions."""
        tails, heads = self.faces.ravel().astype(np.int64), self.faces[:, [1, 2, 0]].ravel().astype(np.int64)
        rising, falling = (
            np.sort((tails << 32 | heads)[tails < heads]),
            np.sort((heads << 32 | tails)[tails >= heads]),
        )
        return len(tails) > 0 and np.array_equal(rising, falling) and bool(np.diff(rising).all())

    @cached_property
    def vertex_normals(self) -> np.ndarray:
        """Outward unit normals, from the faces around each vertex weighted by area."""
        corners, count = self.faces.ravel().astype(np.intp), len(self.vertices)
        sums = np.column_stack(
            [np.bincount(corners, along.repeat(3), count) for along in self.face_vectors.T]
        )
        return sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), np.finfo(float).tiny)

    def to_pyvista(self) -> Any:
        """A `pyvista.PolyData`, with any point array "colours" and cell array "labels"."""
        import pyvista

        surface = pyvista.PolyData.from_regular_faces(self.vertices, self.faces, deep=True)
        if self.labels is not None:
            surface.cell_data["labels"] = self.labels
        if self.colours is not None:
            surface.point_data["colours"] = self.colours
        return surface
