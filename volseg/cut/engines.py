"""The engines by name. Each is a module with `working_bytes`, `source_side` and `cut`."""

from contextlib import AbstractContextManager
from types import ModuleType

from volseg.cut import grid_engine, pymaxflow_engine
from volseg.cut.network import MAX_OFFSETS, network_bytes
from volseg.errors import InputError
from volseg.memory import require_memory
from volseg.parallel import thread_count, use_threads

_ENGINES = {"grid": grid_engine, "pymaxflow": pymaxflow_engine}
_MIN_THREADED_ARCS = 2**17


def engine_named(solver: str) -> ModuleType:
    if solver not in _ENGINES:
        raise InputError(f"There is no solver called {solver!r}. Choose {' or '.join(_ENGINES)}.")
    return _ENGINES[solver]


def threads_for(nodes: int, offsets: int) -> AbstractContextManager[None]:
    """Keeps a small cut on one thread, as handing out its work would take longer than doing it."""
    return use_threads(thread_count() if 2 * offsets * nodes >= _MIN_THREADED_ARCS else 1)


def require_room(engine: ModuleType, nodes: int, offsets: int, edge_capacity: int, other_bytes: int) -> None:
    """Refuse a cut that is past the solver's limits or that, with `other_bytes`, would not fit in memory."""
    if offsets > MAX_OFFSETS:
        raise InputError(
            f"A cut takes at most {MAX_OFFSETS} offsets and their opposites, not {offsets}. Use fewer."
        )
    needed = network_bytes(nodes, offsets, edge_capacity) + engine.working_bytes(nodes, offsets) + other_bytes
    cheaper = "use fewer neighbours" if engine is grid_engine else "use the grid solver"
    require_memory(
        needed, f"A cut of {nodes:,} voxels at {2 * offsets} neighbours", f"Crop, downsample or {cheaper}."
    )
