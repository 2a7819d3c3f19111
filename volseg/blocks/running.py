"""Calls a function for each block, on this machine's threads or on a Dask cluster."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

from volseg.blocks.options import BlockOptions, block_options
from volseg.errors import InputError
from volseg.grid import Box
from volseg.memory import available_bytes
from volseg.parallel import map_threads, thread_count, use_threads
from volseg.progress import Observer, observed_by, stage

_BLOCKS_PER_TASK = 32  # On a cluster, where each task carries a copy of the function.
_BYTES_PER_THREAD = 400e6


def _quietly(options: BlockOptions, function: Callable[[Box], Any], box: Box) -> Any:
    """One block, on one thread. Its own stages and notes would mislead."""
    token = block_options.set(options)
    try:
        with use_threads(1), observed_by(Observer()):
            return function(box)
    finally:
        block_options.reset(token)


def _threads() -> int:
    return max(1, min(thread_count(), int(available_bytes() / _BYTES_PER_THREAD)))


def on_threads(name: str, function: Callable[[Box], Any], boxes: list[Box], dask: bool = False) -> list[Any]:
    """`function` of each box, on this machine, as a stage of that name. Nothing is kept."""
    run = partial(_quietly, block_options.get(), function)
    with stage(name, len(boxes)) as advance, use_threads(_threads()):
        if not (dask and find_spec("dask")):
            return map_threads(lambda box: (run(box), advance())[0], boxes)
        from concurrent.futures import ThreadPoolExecutor

        from dask.callbacks import Callback
        from dask.threaded import get

        graph = {f"{name}-{turn:09}": (partial(run, box),) for turn, box in enumerate(boxes)}
        # Leaving the pool waits for its blocks, so that none is written after the job has stopped.
        with ThreadPoolExecutor(thread_count()) as pool:
            counter = Callback(posttask=lambda *_: advance())._callback
            return list(get(graph, list(graph), pool=pool, callbacks=[counter]))


def _make_on_worker(run: Callable[[Box], None], boxes: list[Box], threads: int) -> None:
    with use_threads(threads):
        map_threads(run, boxes)


def on_cluster(name: str, function: Callable[[Box], None], boxes: list[Box], scheduler: str) -> None:
    from volseg.blocks.cluster import existing_cluster

    batches = [boxes[first : first + _BLOCKS_PER_TASK] for first in range(0, len(boxes), _BLOCKS_PER_TASK)]
    run = partial(_make_on_worker, partial(_quietly, block_options.get(), function))
    with existing_cluster(scheduler) as cluster, stage(name, len(batches)) as advance:
        for _, outcome in cluster.map(run, batches, [0] * len(batches)):
            if isinstance(outcome, FileNotFoundError):
                raise InputError(
                    f"A worker cannot see {outcome.filename}. "
                    "Put the inputs and the output where every worker finds them under the same paths."
                )
            if isinstance(outcome, Exception):
                raise outcome
            advance()
