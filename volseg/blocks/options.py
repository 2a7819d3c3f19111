"""When a volume counts as large, and how it is divided."""

from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class BlockOptions:
    """The constants of work in blocks. Each one's unit stands first in its comment.

    None depends on the machine, so that a result is the same on every one.
    """

    large: int = 200_000_000  # Voxels. A volume with more stays in its file.
    side: int = 128  # Voxels along each side of a block.
    margin: int = 6  # Voxels around a block that its cut or its surface sees too.
    one_cut: int = 2**24  # Voxels. A threshold of more is cut in blocks, even in memory.
    whole: int = 2**27  # Voxels of an object's box, up to which it is segmented at full resolution at once.
    reduced: int = 2**25  # Voxels of the copy that stands in for more. Editors' journals are drawn on it.
    most_marks: int = 30_000_000  # Voxels that seeds may mark.
    most_faces: int = 5_000_000  # Triangles of a mesh.


block_options: ContextVar[BlockOptions] = ContextVar("block_options", default=BlockOptions())  # noqa: B039


def is_large(voxels: int) -> bool:
    return voxels > block_options.get().large
