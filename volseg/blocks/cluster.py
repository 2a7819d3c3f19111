"""The Dask cluster, and which task starts on which of its workers when."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

from volseg.errors import InputError, VolsegError, import_extra
from volseg.progress import checkpoint, note

_LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.25
_MAX_ATTEMPTS = 3
# Ctrl-C reaches every process of the terminal. The command stops the workers, which spares their tracebacks.
_IGNORE_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"
_LOCAL_SETTINGS = {
    # Dask always opens an HTTP port for each process. These leave nothing to be asked there.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    # Dask's own setting makes malloc return every array's pages to the system, and fault them in again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    "distributed.scheduler.worker-ttl": None,  # A long cut in PyMaxflow holds the GIL, and so the heartbeat.
}


@dataclass(frozen=True)
class Worker:
    """`memory` is in bytes. Workers of one `pool` share that memory."""

    threads: int
    memory: float
    pool: str


def admit(
    needs: Iterable[float], workers: Mapping[str, Worker], busy: Mapping[str, float]
) -> tuple[int, str] | None:
    """The first of the waiting tasks' `needs` that an idle worker has room for, and that worker.

    `busy` has the memory in use by each worker. A task that fits nowhere runs alone in the largest pool.
    """
    used: Counter[str] = Counter()
    for address in busy.keys() & workers.keys():
        used[workers[address].pool] += int(busy[address])
    room = {
        address: worker.memory - used[worker.pool]
        for address, worker in workers.items()
        if address not in busy
    }
    if not room:
        return None
    roomiest, largest = max(room, key=room.__getitem__), max(worker.memory for worker in workers.values())
    return next(
        ((position, roomiest) for position, need in enumerate(needs) if min(need, largest) <= room[roomiest]),
        None,
    )


class Cluster:
    """Runs one task at a time on each worker. `local` describes the workers, if they are this machine's."""

    def __init__(self, client: Any, local: Worker | None = None) -> None:
        self._client, self._local = client, local

    def _workers(self) -> dict[str, Worker]:
        found = self._client.scheduler_info(n_workers=-1).get("workers", {})
        if self._client.status != "running":
            raise VolsegError("The Dask scheduler was lost. Run the command again: finished work is kept.")
        if not found and not self._local:
            note("The scheduler has no workers. Waiting for one to join.")
        return {
            address: self._local or Worker(info["nthreads"], info["memory_limit"] or float("inf"), address)
            for address, info in found.items()
        }

    def map(
        self, function: Callable[[Any, int], Any], items: Sequence[Any], needs: Sequence[float]
    ) -> Iterator[tuple[int, Any]]:
        """Each item's position with `function(item, threads)`, or the exception, as they finish.

        Tasks are pinned to their workers, so that Dask moves none to a worker without room for it. When a
        worker is lost, its task is tried again.
        """
        waiting = sorted(range(len(items)), key=lambda index: -needs[index])
        running: dict[str, tuple[int, Any]] = {}
        attempts: Counter[int] = Counter()
        finished: SimpleQueue[Any] = SimpleQueue()
        while waiting or running:
            checkpoint()
            workers = self._workers()
            for address, (index, future) in list(running.items()):
                if future.status in ("finished", "error") or address not in workers:
                    del running[address]
                    outcome = _outcome(future)
                    if isinstance(outcome, _WorkerLost) and attempts[index] < _MAX_ATTEMPTS:
                        waiting.insert(0, index)
                    else:
                        yield index, outcome
            while chosen := admit(
                (needs[index] for index in waiting),
                workers,
                {address: needs[index] for address, (index, _) in running.items()},
            ):
                index, address = waiting.pop(chosen[0]), chosen[1]
                future = self._client.submit(
                    function, items[index], workers[address].threads, workers=[address], pure=False
                )
                future.add_done_callback(lambda _: finished.put(None))
                running[address] = index, future
                attempts[index] += 1
            if waiting or running:
                with suppress(Empty):
                    finished.get(timeout=_POLL_SECONDS)


class _WorkerLost(VolsegError):
    """The worker went away while it held the task or its result."""


def _outcome(future: Any) -> Any:
    try:
        return future.result(timeout=_POLL_SECONDS if future.status != "finished" else _CONNECT_SECONDS)
    except (TimeoutError, OSError):
        return _WorkerLost(
            "Its worker died each time that it ran, most likely for want of memory. Try it alone."
        )
    except Exception as error:
        return error
    finally:
        future.cancel()


@contextmanager
def local_cluster(workers: int, threads: int, memory: float) -> Iterator[Cluster]:
    """Worker processes on loopback, which share `threads` and `memory`.

    They talk over TLS with keys made for this run, so other users of the machine cannot give them work.
    """
    distributed = import_extra("distributed", "batch")
    import_extra("cryptography", "batch")
    with ExitStack() as stack:
        stack.enter_context(import_extra("dask.config", "batch").set(_LOCAL_SETTINGS))
        cluster = distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host=_LOOPBACK,
            security=True,
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,  # One large case may use the memory that the other workers leave.
            silence_logs=logging.CRITICAL,
            preload=[_IGNORE_CTRL_C],
        )
        client = distributed.Client(stack.enter_context(cluster), set_as_default=False)
        yield Cluster(stack.enter_context(client), Worker(max(1, threads // workers), memory, "local"))


@contextmanager
def existing_cluster(address: str) -> Iterator[Cluster]:
    distributed = import_extra("distributed", "batch")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address} ({error}). "
            "Give the address that `dask scheduler` printed, or leave out --scheduler."
        ) from error
    with client:
        yield Cluster(client)
