"""Triangle meshes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from volseg.errors import InputError

_SAME_PLACE = 2.0**-30  # Of the largest coordinate. It absorbs the likes of sin(2 pi), which is not quite 0.
_UPRIGHT = 1e-6  # Radians. A mesh that was turned upright keeps no rounding error in its `up`.


def _ranks(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Numbers from 0, equal where all the 32-bit `columns` are. Keys sort far faster than rows."""
    ranks = columns[0].astype(np.int64)
    for column in columns[1:]:
        ranks = np.unique((ranks << 32) + column, return_inverse=True)[1]
    return ranks


def _edges_pair_up(faces: np.ndarray) -> bool:
    tails, heads = faces.ravel().astype(np.int64), faces[:, [1, 2, 0]].ravel().astype(np.int64)
    rising = np.sort((tails << 32 | heads)[tails < heads])
    falling = np.sort((heads << 32 | tails)[tails >= heads])
    return len(tails) > 0 and np.array_equal(rising, falling) and bool(np.diff(rising).all())


@dataclass(frozen=True, eq=False)
class Texture:
    """A picture, and where each face of a mesh lies in it.

    Parameters
    ----------
    image : ndarray of uint8, shape (height, width, 3)
        sRGB, indexed y, x.
    corners : ndarray, shape (m, 3, 2)
        For each corner of each face, x and y as shares of the width and height, from the top left.
        Outside 0 to 1, the picture repeats.
    """

    image: np.ndarray
    corners: np.ndarray

    def __post_init__(self) -> None:
        image, corners = np.ascontiguousarray(self.image), np.ascontiguousarray(self.corners, np.float32)
        if image.shape[2:] != (3,) or image.dtype != np.uint8 or not image.size:
            raise InputError(f"A texture needs uint8 (height, width, 3), not {image.dtype} {image.shape}.")
        if corners.shape[1:] != (3, 2) or not np.isfinite(corners).all():
            raise InputError("A texture needs a finite x and y for each corner of each face.")
        object.__setattr__(self, "image", image)
        object.__setattr__(self, "corners", corners)

    def colours_at(self, places: np.ndarray) -> np.ndarray:
        """Look up colours, between pixels too.

        Parameters
        ----------
        places : ndarray, shape (n, 2)
            x and y, like `corners`.

        Returns
        -------
        ndarray of uint8, shape (n, 3)
            sRGB.
        """
        from scipy.ndimage import map_coordinates

        pixels = (np.where(places == 1, 1, places % 1)[:, ::-1] * self.image.shape[:2] - 0.5).T
        planes = np.moveaxis(self.image, 2, 0)
        return np.column_stack([map_coordinates(plane, pixels, order=1, mode="nearest") for plane in planes])


def split_at_seams(faces: np.ndarray, texture: Texture) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """New vertices that each have one place in the texture: their old indices, those places, and faces."""
    places = texture.corners.reshape(-1, 2)
    ranks = _ranks([faces.ravel(), *places.view(np.uint32).T])
    delegates = np.empty(ranks.max(initial=-1) + 1, np.int64)
    delegates[ranks] = np.arange(len(ranks))
    return faces.ravel()[delegates], places[delegates], ranks.reshape(-1, 3)


@dataclass(frozen=True, eq=False)
class Mesh:
    """A surface of triangles.

    Parameters
    ----------
    vertices : ndarray, shape (n, 3)
        World x, y and z.
    faces : ndarray of int, shape (m, 3)
        Indices of vertices, anticlockwise seen from outside.
    colours : ndarray of uint8, shape (n, 3), optional
        Each vertex's sRGB colour.
    labels : ndarray of int, shape (m,), optional
        Each face's label value.
    names : mapping of int to str, optional
        The names of those values.
    space : {"LPS", None}
        "LPS" for anatomy, which is in millimetres; `None` for a mesh in a frame and unit of its own.
    texture : Texture, optional
        It is shown in place of `colours`, and written to the formats that hold one.
    up : tuple of float, optional
        The upward direction x, y, z of a mesh that is not anatomy. With (0, 0, 1) it stands upright, with
        its front towards -y.
    in_mm : bool
        Whether a mesh that is not anatomy is known to be in millimetres.
    """

    vertices: np.ndarray
    faces: np.ndarray
    colours: np.ndarray | None = None
    labels: np.ndarray | None = None
    names: Mapping[int, str] = field(default_factory=dict)
    space: Literal["LPS"] | None = None
    texture: Texture | None = None
    up: tuple[float, float, float] | None = None
    in_mm: bool = False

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
        if self.texture is not None and len(self.texture.corners) != len(faces):
            raise InputError("A mesh's texture must have three corners for each face.")
        if self.up is not None:
            if np.shape(self.up) != (3,) or not 0 < (length := np.linalg.norm(self.up)) < np.inf:
                raise InputError(f"A mesh's up must be a direction x, y, z, not {self.up}.")
            up = np.divide(self.up, length)
            object.__setattr__(self, "up", tuple(np.where(np.abs(up) < _UPRIGHT, 0, up.round(9)).tolist()))
        object.__setattr__(self, "vertices", vertices)
        object.__setattr__(self, "faces", np.ascontiguousarray(faces, np.int32))

    @classmethod
    def joined(cls, parts: Sequence["Mesh"]) -> "Mesh":
        """Put several meshes together.

        Parameters
        ----------
        parts : sequence of Mesh
            One or more, in the same frame.

        Returns
        -------
        Mesh
            With colours and labels if all the parts have some, and a texture if all share one picture.
        """

        def stacked(name: str) -> Any:
            arrays = [getattr(part, name) for part in parts]
            return None if any(array is None for array in arrays) else np.concatenate(arrays)

        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *(len(part.vertices) for part in parts[:-1])]).tolist()
        faces = np.concatenate([part.faces + start for part, start in zip(parts, starts, strict=True)])
        names = {value: name for part in parts for value, name in part.names.items()}
        textures, texture = [part.texture for part in parts if part.texture], None
        if len(textures) == len(parts) and all(each.image is textures[0].image for each in textures):
            texture = Texture(textures[0].image, np.concatenate([each.corners for each in textures]))
        arrays = {name: stacked(name) for name in ("vertices", "colours", "labels")}
        return replace(parts[0], faces=faces, names=names, texture=texture, **arrays)

    def transformed(self, matrix: ArrayLike) -> "Mesh":
        """Move, turn, scale or mirror the mesh.

        Parameters
        ----------
        matrix : array_like, shape (4, 4)
            From its coordinates to the new ones.

        Returns
        -------
        Mesh
            Still facing outwards, with its `up` turned too.
        """
        linear, shift = np.asarray(matrix, float)[:3, :3], np.asarray(matrix, float)[:3, 3]
        order = np.s_[:, :: -1 if np.linalg.det(linear) < 0 else 1]
        return replace(
            self,
            vertices=self.vertices @ linear.T + shift,
            faces=self.faces[order],
            texture=self.texture and Texture(self.texture.image, self.texture.corners[order]),
            up=self.up and tuple(linear @ self.up),
        )

    def without_texture(self) -> "Mesh":
        """Drop any texture.

        Returns
        -------
        Mesh
            If it had no vertex colours, with those of the texture.
        """
        if self.texture is None or self.colours is not None:
            return replace(self, texture=None) if self.texture else self
        places = np.zeros((len(self.vertices), 2))
        places[self.faces] = self.texture.corners
        return replace(self, colours=self.texture.colours_at(places), texture=None)

    def select(self, chosen: np.ndarray | slice) -> "Mesh":
        """Keep some of the faces.

        Parameters
        ----------
        chosen : ndarray or slice
            A boolean for each face, or the faces' indices.

        Returns
        -------
        Mesh
            Of `faces[chosen]`, without the vertices that they do not use.
        """
        faces = self.faces[chosen]
        first = faces.min(initial=len(self.vertices))  # A part's vertices usually lie together.
        is_used = np.zeros(faces.max(initial=first) + 1 - first, bool)
        is_used[faces - first] = True
        used = first + np.flatnonzero(is_used)
        return replace(
            self,
            vertices=self.vertices[used],
            faces=(np.cumsum(is_used, dtype=np.int32) - 1)[faces - first],
            colours=None if self.colours is None else self.colours[used],
            labels=None if self.labels is None else self.labels[chosen],
            texture=self.texture and Texture(self.texture.image, self.texture.corners[chosen]),
        )

    def welded(self) -> "Mesh":
        """Merge the vertices that have the same place and colour.

        Returns
        -------
        Mesh
            Without unused vertices, or faces that had two corners in one place.
        """
        step = np.abs(self.vertices).max(initial=0) * _SAME_PLACE or 1
        columns = list(np.rint(self.vertices.T / step).astype(np.int32))
        ranks = _ranks(columns if self.colours is None else [*columns, self.colours @ [65536, 256, 1]])
        delegates = np.empty(len(ranks), np.int32)
        delegates[ranks] = np.arange(len(ranks))
        a, b, c = (faces := delegates[ranks][self.faces]).T
        return replace(self, faces=faces).select((a != b) & (b != c) & (c != a))

    @cached_property
    def face_vectors(self) -> np.ndarray:
        """Each face's outward normal times its area, (m, 3)."""
        # Taken a coordinate at a time, which is several times as fast as np.cross on rows.
        corners = self.faces.T.astype(np.intp, order="C")
        (ux, vx), (uy, vy), (uz, vz) = (
            along.take(corners[1:]) - along.take(corners[0]) for along in self.vertices.T.copy()
        )
        return 0.5 * np.array([uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx]).T

    @cached_property
    def face_areas(self) -> np.ndarray:
        """Each face's area, (m,)."""
        return np.sqrt(np.einsum("ij,ij->i", self.face_vectors, self.face_vectors))

    @property
    def area(self) -> float:
        """The sum of the faces' areas."""
        return float(self.face_areas.sum())

    @cached_property
    def volume(self) -> float:
        """The volume that a closed mesh encloses; negative if it is inside out."""
        return float(
            np.einsum("ij,ij->", self.vertices.take(self.faces[:, 0], axis=0), self.face_vectors) / 3
        )

    def stitched(self) -> "Mesh":
        """Close the seams at which a file repeats vertices, for their normals or texture coordinates.

        Returns
        -------
        Mesh
            This one if it has no open edge, as closed bodies may touch; otherwise the `welded` one.
        """
        return self if self.is_sewn else self.welded()

    @cached_property
    def is_sewn(self) -> bool:
        """Whether it is closed with no seams, at which faces would have copies of each other's vertices."""
        return _edges_pair_up(self.faces)

    @cached_property
    def is_closed(self) -> bool:
        """Whether every edge joins two faces that run along it in opposite directions, across any seams."""
        return self.is_sewn or Mesh(self.vertices, self.faces).welded().is_sewn

    @cached_property
    def vertex_normals(self) -> np.ndarray:
        """Outward unit normals (n, 3), from the faces around each vertex weighted by area."""
        corners, count = self.faces.ravel().astype(np.intp), len(self.vertices)
        sums = np.column_stack(
            [np.bincount(corners, along.repeat(3), count) for along in self.face_vectors.T]
        )
        return sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), np.finfo(float).tiny)

    def to_pyvista(self) -> Any:
        """Copy the mesh for pyvista.

        Returns
        -------
        pyvista.PolyData
            With any point array "colours" and cell array "labels". With a texture, it has texture
            coordinates for `pyvista.Texture(mesh.texture.image)`, and vertices are repeated at their seams.
        """
        import pyvista

        kept: Any = slice(None)
        faces = self.faces
        if self.texture is not None:
            kept, places, faces = split_at_seams(faces, self.texture)
        surface = pyvista.PolyData.from_regular_faces(self.vertices[kept], faces, deep=True)
        if self.texture is not None:
            surface.active_texture_coordinates = (places * (1, -1) + (0, 1)).astype(np.float32)
        if self.labels is not None:
            surface.cell_data["labels"] = self.labels
        if self.colours is not None:
            surface.point_data["colours"] = self.colours[kept]
        return surface


def label_parts(mesh: Mesh) -> Iterator[tuple[int, Mesh]]:
    """Each label of a mesh that has some, in order, with its faces."""
    assert mesh.labels is not None
    order, counts = np.argsort(mesh.labels, kind="stable"), np.bincount(mesh.labels)
    values = np.flatnonzero(counts)
    for value, faces in zip(values.tolist(), np.split(order, counts[values].cumsum()), strict=False):
        yield value, mesh if len(values) == 1 else mesh.select(faces)
