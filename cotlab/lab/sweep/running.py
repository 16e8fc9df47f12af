"""Runs what is missing of a grid, then the notebook that compares its runs."""

import sys
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from os import PathLike
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout

from cotlab.errors import RunFolderError, check_integer
from cotlab.lab.experiments import run
from cotlab.lab.notebook import run_arguments
from cotlab.lab.sweep.grid import Grid, load_grid, notebook_defaults
from cotlab.lab.sweep.jobs import Job
from cotlab.lab.sweep.pools import PROBLEMS_A_SHARD, LocalPool, Pool, RayPool, ray_cluster
from cotlab.lab.sweep.stopping import GRACE, Stop, exit_on_signals

DONE, ALREADY_DONE, FAILED = "done", "already done", "failed"


def sweep(
    grid: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    jobs: int | None = None,
    ray: str | None = None,
    shard_size: int = PROBLEMS_A_SHARD,
    dry_run: bool = False,
) -> pd.DataFrame:
    """A row for each job, and one for the comparison: its status, seconds, folder and error.

    `ray` is "local" or a cluster's address. A dry run gives the requests and tokens that each job still needs.
    """
    # On a cluster of the user's, the keys are the workers' business.
    checked = load_grid(Path(grid), Path(out) if out else None, need_keys=not dry_run and ray in (None, "local"))
    parallel = checked.parallel if jobs is None else check_integer("jobs", jobs, minimum=1)
    check_integer("shard_size", shard_size, minimum=1)
    if dry_run:
        return pd.concat([_needs(job) for job in checked.jobs], ignore_index=True)
    with _locked(checked.out):
        rows = {job.folder: _row(job, ALREADY_DONE) for job in checked.jobs}
        if missing := [job for job in checked.jobs if not job.is_done]:
            (checked.out / "comparison/job.json").unlink(missing_ok=True)
            with ExitStack() as stack:
                cluster = stack.enter_context(ray_cluster(ray)) if ray else None
                pool = RayPool(cluster, missing, parallel, shard_size) if cluster else LocalPool(missing, parallel)
                rows |= _run_all(missing, pool, Stop(checked.out))
        if last := _comparison(checked):
            is_done = last.is_done
            rows |= (
                {last.folder: _row(last, ALREADY_DONE)}
                if is_done
                else _run_all([last], LocalPool([], 1), Stop(checked.out))
            )
    return pd.DataFrame(rows.values())


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    """Of two sweeps into one folder, the second waits, and then finds the jobs done."""
    lock = FileLock(out / ".sweep.lock")
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        _tell(f"Another sweep is writing to {out}. Waiting for it to end.")
        lock.acquire()
    except OSError as error:
        raise RunFolderError(f"Cannot write to {out} ({error.strerror}). Choose another folder.") from error
    try:
        yield
    finally:
        lock.release()


def _tell(news: str) -> None:
    with suppress(OSError):  # the terminal may be gone
        print(news, file=sys.stderr, flush=True)


def _row(job: Job, status: str, seconds: float = 0, error: str | None = None) -> dict[str, object]:
    return {"job": job.label, "status": status, "seconds": round(seconds), "folder": job.folder, "error": error or ""}


def _run_all(jobs: list[Job], pool: Pool, stop: Stop) -> dict[Path, dict[str, object]]:
    lanes: dict[object, list[Job]] = {}
    for job in jobs:
        lanes.setdefault(job.lane, []).append(job)
    rows: dict[Path, dict[str, object]] = {}

    def run_lane(lane: list[Job]) -> None:
        for job in takewhile(lambda _: not stop.is_asked, lane):
            _tell(f"started: {job.label} (progress: {job.folder / 'log.txt'})")
            began = time.monotonic()
            error = pool.run(job, stop)
            rows[job.folder] = row = _row(job, FAILED if error else DONE, time.monotonic() - began, error)
            _tell(f"[{len(rows)}/{len(jobs)}] {'stopped' if error and stop.is_asked else row['status']}: {job.label}")

    threads, started = ThreadPoolExecutor(pool.workers), []
    with exit_on_signals():
        try:
            for lane in lanes.values():
                started.append(threads.submit(run_lane, lane))
            for future in started:
                future.result()
        except BaseException as cause:
            _stop_jobs(started, stop, is_attended=isinstance(cause, KeyboardInterrupt))
            raise
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
    return rows


def _stop_jobs(started: list[Future[None]], stop: Stop, is_attended: bool) -> None:
    stop.ask()
    try:
        _tell(
            "Stopping. Waiting for the replies that are under way" + "; Ctrl-C again stops at once" * is_attended + "."
        )
        wait(started, timeout=None if is_attended else GRACE)
    finally:
        stop.ask(at_once=True)
        if not wait(started, timeout=GRACE).not_done:
            stop.clear()


def _comparison(grid: Grid) -> Job | None:
    runs = [str(job.folder) for job in grid.jobs if job.is_done]
    if grid.compare is None or not runs:
        return None
    return Job("the comparison", grid.compare, grid.out / "comparison", {"runs": runs}, notebook_defaults(grid.compare))


def _needs(job: Job) -> pd.DataFrame:
    if job.is_done or "max_total_tokens" not in job.defaults:  # only a notebook like 03 can be counted unrun
        return pd.DataFrame([{"job": job.label, "status": ALREADY_DONE if job.is_done else "to do"}])
    parameters = job.defaults | job.all_parameters() | ({} if job.folder.parent.is_dir() else {"reuse": None})
    needs = run(**run_arguments(parameters | {"progress": False, "dry_run": True})).drop(columns="model").sum()
    return pd.DataFrame([{"job": job.label, "status": "to do", **needs}])
