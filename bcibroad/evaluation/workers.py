"""Run tasks in this process, on this machine's cores or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import contextmanager
from functools import cache, partial
from itertools import islice
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, cpu_count, delayed, parallel_config
from threadpoolctl import ThreadpoolController

from bcibroad.evaluation.cache import compute_code_fingerprint
from bcibroad.evaluation.protocols import DecoderError
from bcibroad.utils.errors import InputError, format_error
from bcibroad.utils.extras import import_extra

#: The time to wait for a scheduler and its first worker, and for dead workers to restart.
SCHEDULER_TIMEOUT_SECONDS, RESTART_TIMEOUT_SECONDS = 15, 120
MAX_JOBS = 1024
#: By default, workers start if the remaining tasks would take this long without them.
MIN_PARALLEL_SECONDS = 10
MAX_DEFAULT_JOBS = 8
_KILLED_WORKER_MESSAGE = "Its task killed every worker that ran it, perhaps for lack of memory."
_RESUME_HINT = "With `out`, the same command resumes."

#: An index, and a function of the argument that all tasks share.
type Call = tuple[int, Callable[[Any], Any]]
#: Yields the index and the result, or `Failure`, of each call as it finishes. Its last argument is
#: the number of calls, or 0 if they should not start workers by default.
type Executor = Callable[[Iterable[Call], Any, int], Iterator[tuple[int, Any]]]


class Failure(NamedTuple):
    """A task's error. If ``is_decoder_error``, the subject's data are not at fault."""

    message: str
    is_decoder_error: bool = False


@contextmanager
def open_executor(jobs: int | None, scheduler: str | None) -> Iterator[Executor]:
    """Provide an executor on ``jobs`` processes, or on the workers of ``scheduler``."""
    if jobs is not None and (jobs == 0 or jobs > MAX_JOBS):
        raise InputError(f"`jobs` must be from 1 to {MAX_JOBS}, or -1 for all cores, got {jobs}.")
    if scheduler is None:
        yield _AdaptiveExecutor() if jobs is None else partial(_run_locally, jobs)
        return
    distributed = import_extra("distributed", "cluster")
    try:
        client = distributed.Client(scheduler, timeout=SCHEDULER_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from None
    with client:
        _wait_for_worker(client, SCHEDULER_TIMEOUT_SECONDS)
        fingerprints = client.run(compute_code_fingerprint, on_error="return")
        for worker, fingerprint in fingerprints.items():
            if fingerprint != compute_code_fingerprint():
                raise InputError(
                    f"The worker {worker} lacks bcibroad, or has other versions of it or of its "
                    "libraries. Install the same ones on every worker, and restart the workers."
                )
        yield partial(_run_on_cluster, client)


def run_task(index: int, function: Callable[[Any], Any], shared: Any) -> tuple[int, Any]:
    """Call ``function`` on one thread, so that the result is the same on any number of workers."""
    with _get_thread_controller().limit(limits=1):
        return index, capture_failure(function, shared)


def capture_failure[T](function: Callable[..., T], *arguments: Any) -> T | Failure:
    """Return the result or the error, since one subject's failure must not abort the others."""
    try:
        return function(*arguments)
    except Exception as error:
        return Failure(format_error(error), isinstance(error, DecoderError))


@cache
def _get_thread_controller() -> ThreadpoolController:
    return ThreadpoolController()


class _AdaptiveExecutor:
    """Runs calls in this process until their durations show that workers would save time."""

    def __init__(self) -> None:
        self._has_workers = False

    def __call__(self, calls: Iterable[Call], shared: Any, count: int) -> Iterator[tuple[int, Any]]:
        calls, jobs, seconds = iter(calls), min(cpu_count(), MAX_DEFAULT_JOBS), np.inf
        while jobs == 1 or count < 2 or not self._has_workers:
            if (call := next(calls, None)) is None:
                return
            start = perf_counter()
            result = run_task(*call, shared)
            # The minimum, because the first calls include imports and loading.
            seconds, count = min(seconds, perf_counter() - start), count - 1
            self._has_workers |= count > 1 and seconds * count > MIN_PARALLEL_SECONDS
            yield result
        yield from _run_locally(jobs, calls, shared)


def _run_locally(
    jobs: int, calls: Iterable[Call], shared: Any, _: int = 0
) -> Iterator[tuple[int, Any]]:
    with parallel_config("loky", n_jobs=jobs, inner_max_num_threads=1):
        parallel = Parallel(return_as="generator_unordered", batch_size=1)
    try:
        yield from parallel(delayed(run_task)(*call, shared) for call in calls)
    except BrokenExecutor:
        raise ChildProcessError(
            f"A worker died, perhaps for lack of memory. Try fewer `jobs`. {_RESUME_HINT}"
        ) from None


def _run_on_cluster(
    client: Any, calls: Iterable[Call], shared: Any, _: int
) -> Iterator[tuple[int, Any]]:
    from distributed import KilledWorker, wait

    calls, running, suspects, isolated = iter(calls), dict[Any, Call](), list[Call](), None
    try:
        # A task and not scattered data, so that it is recomputed if its worker dies.
        shared = client.submit(partial(dict, shared), pure=False)
        while True:
            capacity = max(sum(_wait_for_worker(client, RESTART_TIMEOUT_SECONDS).values()), 1)
            # Dask blames every task on a dead worker, so each of those is repeated on its own.
            if suspects and not running:
                isolated = suspects.pop()
                new_calls = [isolated]
            elif suspects or isolated in running.values():
                new_calls = []
            else:
                new_calls = list(islice(calls, max(capacity - len(running), 0)))
            for call in new_calls:
                running[client.submit(partial(run_task, *call), shared, pure=False)] = call
            if not running:
                return
            try:
                finished = wait(list(running), timeout=5, return_when="FIRST_COMPLETED").done
            except TimeoutError:
                continue
            for future in finished:
                call = running.pop(future)
                try:
                    yield future.result()
                except KilledWorker:
                    if call is isolated:
                        yield call[0], Failure(_KILLED_WORKER_MESSAGE)
                    else:
                        suspects.append(call)
    except ChildProcessError:
        raise
    except Exception as error:  # Dask has no one type for this; some are plain Exception.
        if client.status == "running" and not isinstance(error, OSError | CancelledError):
            raise
        raise ConnectionError(
            f"The connection to the Dask scheduler was lost. Restart it. {_RESUME_HINT}"
        ) from None


def _wait_for_worker(client: Any, timeout: float) -> dict[str, int]:
    """Return the thread count of each worker, once there is one."""
    try:
        client.wait_for_workers(1, timeout=timeout)
    except TimeoutError:
        raise ChildProcessError(
            f"The scheduler has no workers. Run: dask worker {client.scheduler.address}. "
            + _RESUME_HINT
        ) from None
    return client.nthreads()
