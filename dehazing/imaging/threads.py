"""Runs image operations in parallel, on as many threads as OpenCV is configured to use."""

import functools
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np

VALUES_PER_STRIP = 1 << 17  # Array elements.


def count_available_cpus() -> int:
    """Return the number of CPUs that the process's affinity and its cgroup's quota allow."""
    # OpenCV reads the quota, but caches the result, and so misses a later change of affinity.
    return min(cv2.getNumberOfCPUs(), os.process_cpu_count() or 1)


def run_in_parallel[Item](function: Callable[[Item], object], items: Iterable[Item]) -> None:
    """Call `function` on all `items` in a shared thread pool, and wait for the calls to finish.

    `function` must not use the pool itself: a nested call can deadlock.
    """
    thread_count = cv2.getNumThreads()
    if thread_count > 1:
        pool = _get_thread_pool(thread_count, os.getpid())
        list(pool.map(function, items))  # Consuming the results re-raises any exception.
    else:
        for item in items:
            function(item)


def process_strips(function: Callable[[slice], object], image: np.ndarray) -> None:
    """Call `function` in parallel on row slices that partition the H×W or H×W×C `image`.

    A strip has about VALUES_PER_STRIP elements. The last slice may extend past the last row.
    """
    strip_height = max(1, VALUES_PER_STRIP // image[0].size)
    strips = (slice(top, top + strip_height) for top in range(0, len(image), strip_height))
    run_in_parallel(function, strips)


@functools.cache
def _get_thread_pool(thread_count: int, process_id: int) -> ThreadPoolExecutor:
    """Return a cached pool, because threads are slow to start.

    `process_id` is part of the cache key, because a forked process inherits no threads.
    """
    return ThreadPoolExecutor(thread_count)
