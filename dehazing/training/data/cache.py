"""A data set that caches samples up to a memory budget, and streams the rest from their files."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
import tqdm

from dehazing.errors import DehazingError, format_error
from dehazing.training.data.pipeline import Sample

READ_CHUNK_SIZE = 64  # In samples. It limits the memory that uncached samples take.
MAX_REPORTED_ERRORS = 20


@dataclasses.dataclass
class MemoryBudget:
    """The remaining cache capacity, which all data sets of a run share."""

    free_bytes: float


class CachedDataset[Key]:
    """The result of `read_sample` for each of `keys`, by index.

    The constructor reads every sample, so that unreadable files are reported before the first step.
    """

    def __init__(
        self,
        read_sample: Callable[[Key], Sample],
        keys: Sequence[Key],
        title: str,
        budget: MemoryBudget,
    ) -> None:
        self._read_sample = read_sample
        self._keys = keys
        self._cached_samples: dict[int, Sample] = {}
        self._fill_cache(title, budget)

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, index: int) -> Sample:
        if index in self._cached_samples:
            return self._cached_samples[index]
        return self._read_sample(self._keys[index])

    def _fill_cache(self, title: str, budget: MemoryBudget) -> None:
        error_messages = []
        progress = tqdm.tqdm(desc=f"Reading {title}", total=len(self), leave=False, disable=None)
        with progress, ThreadPoolExecutor(cv2.getNumThreads()) as pool:
            for indices in itertools.batched(range(len(self)), READ_CHUNK_SIZE, strict=False):
                results = pool.map(self._read_sample_or_error, indices)
                for index, result in zip(indices, results, strict=True):
                    progress.update()
                    if isinstance(result, str):
                        error_messages.append(result)
                        continue
                    byte_count = sum(array.nbytes for array in result.values())
                    if byte_count <= budget.free_bytes:
                        self._cached_samples[index] = result
                        budget.free_bytes -= byte_count
        if error_messages:
            raise DehazingError(_join_error_messages(error_messages))

    def _read_sample_or_error(self, index: int) -> Sample | str:
        try:
            return self._read_sample(self._keys[index])
        except (DehazingError, OSError) as error:
            return format_error(error)


def _join_error_messages(messages: list[str]) -> str:
    text = "; ".join(messages[:MAX_REPORTED_ERRORS])
    if len(messages) > MAX_REPORTED_ERRORS:
        text += f"; and {len(messages) - MAX_REPORTED_ERRORS} more"
    return text
