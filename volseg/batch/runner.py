"""A whole cohort: survey the cases, run those that changed, and sum up."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from volseg.batch.cases import MEASUREMENTS_FILE, PAGE_FILE, Case, read_cases
from volseg.batch.outcome import Outcome
from volseg.batch.summary import write_summary
from volseg.batch.work import Plan, describe_failure, run_case, survey_case
from volseg.blocks.cluster import Cluster, existing_cluster, local_cluster
from volseg.errors import InputError
from volseg.io.atomic import PathLike, output_group
from volseg.memory import available_bytes
from volseg.parallel import thread_count
from volseg.progress import note, stage

_LEAST_WORKER_BYTES = 0.6e9


def _cluster(
    cases: int, scheduler: str | None, workers: int | None, memory: float | None
) -> AbstractContextManager[Cluster]:
    if scheduler is not None:
        return existing_cluster(scheduler)
    threads, memory = thread_count(), memory or 0.9 * available_bytes()
    return local_cluster(
        min(cases, workers or max(1, min(threads, int(memory / _LEAST_WORKER_BYTES)))), threads, memory
    )


def _settled(case: Case, result: Outcome | Exception) -> Outcome:
    outcome = (
        Outcome(case, "failed", error=describe_failure(result)) if isinstance(result, Exception) else result
    )
    if outcome.error:
        note(f'Case "{case.name}" failed: {outcome.error}')
    return outcome


def _run_on(cluster: Cluster, cases: list[Case]) -> dict[str, Outcome]:
    outcomes: dict[str, Outcome] = {}
    plans: list[Plan] = []
    with stage("check cases", len(cases)) as advance:
        for index, result in cluster.map(survey_case, cases, [0] * len(cases)):
            if isinstance(result, Plan):
                plans.append(result)
            else:
                outcomes[cases[index].name] = _settled(cases[index], result)
            advance()
    with stage("run cases", len(plans)) as advance:
        for index, result in cluster.map(run_case, plans, [plan.memory for plan in plans]):
            outcomes[plans[index].case.name] = _settled(plans[index].case, result)
            advance()
    return outcomes


def run_batch(
    table: PathLike,
    folder: PathLike,
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    memory: float | None = None,
) -> dict[str, Any]:
    """Do what `volseg batch` does. A failed case raises nothing, and no corrected result is replaced.

    Parameters
    ----------
    table, folder : str or path
        The CSV table of cases, and the folder for their results.
    scheduler : str, optional
        The address of a Dask cluster to use in place of local processes.
    workers : int, optional
        The number of local processes; by default one for each thread.
    memory : float, optional
        The bytes that they share; by default 90% of what is free.

    Returns
    -------
    dict
        The counts "done", "skipped" and "failed"; "failures", with each case's error; the names of the
        "flagged" cases, the most urgent first, and of the "corrected" ones; and
        the paths of the "measurements" and the "page".
    """
    table, folder = Path(table), Path(folder)
    if scheduler is not None and (workers or memory):
        raise InputError("--workers and --memory set up a local cluster. Leave them out with --scheduler.")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the results.")
    cases = read_cases(table, folder)
    inputs = [table, *(path for case in cases for path in case.inputs.values())]
    with output_group([folder / MEASUREMENTS_FILE, folder / PAGE_FILE], inputs):
        folder.mkdir(parents=True, exist_ok=True)
        refused = [_settled(case, InputError(case.problem)) for case in cases if case.problem]
        results = {}
        if runnable := [case for case in cases if not case.problem]:
            with _cluster(len(runnable), scheduler, workers, memory) as cluster:
                results = _run_on(cluster, runnable)
        outcomes = [refused.pop(0) if case.problem else results[case.name] for case in cases]
        with stage("sum up"):
            by_urgency = write_summary(folder, outcomes)
    return {
        "failures": [
            {"case": outcome.case.name, "error": outcome.error} for outcome in outcomes if outcome.error
        ],
        **{
            status: sum(outcome.status == status for outcome in outcomes)
            for status in ("done", "skipped", "failed")
        },
        "flagged": [each.case.name for each in by_urgency if each.is_waiting and not each.error],
        "corrected": [outcome.case.name for outcome in outcomes if outcome.corrected],
        "measurements": str(folder / MEASUREMENTS_FILE),
        "page": str(folder / PAGE_FILE),
    }
