"""The engines by name. Each is a module with `working_bytes`, `source_side` and `cut`."""

from types import ModuleType

from volseg.cut import grid_engine, pymaxflow_engine
from volseg.cut.network import MAX_OFFSETS, network_bytes
from volseg.errors import InputError
from volseg.memory import require_memory

_ENGINES = {"grid": grid_engine, "pymaxflow": pymaxflow_engine}


def engine_named(solver: str) -> ModuleType:
    if solver not in _ENGINES:
        raise InputError(f"There is no solver called {solver!r}. Choose {' or '.join(_ENGINES)}.")
    return _ENGINES[solver]


def require_room(engine: ModuleType, nodes: int, offsets: int, edge_capacity: int, other_bytes: int) -> None:
    """Refuse a cut that is past the solver's limits or that, with `other_bytes`, would not fit in memory."""
    if offsets > MAX_OFFSETS:
        raise InputError(
            f"A cut takes at most {MAX_OFFSETS} offsets, not {offsets}. "
            "Give one for each pair of opposite neighbours: an edge joins its voxels both ways."
        )
    needed = network_bytes(nodes, offsets, edge_capacity) + engine.working_bytes(nodes, offsets) + other_bytes
    cheaper = "use fewer neighbours" if engine is grid_engine else "use the grid solver"
    require_memory(
        needed, f"A cut of {nodes:,} voxels at {2 * offsets} neighbours", f"Crop, downsample or {cheaper}."
    )
