"""Scenes from tensorflow-datasets."""

from pathlib import Path

import numpy as np

from dehazing.datasets.scenes import Scenes
from dehazing.errors import DehazingError

TFDS_PREFIX = "tfds:"
REQUIRED_FEATURES = {"image", "depth"}
NYU_NOTICE = (
    "tfds:nyu_depth_v2 is a 34 GB download of video frames, not the 1,449 scenes that the papers "
    "train on. For those, stop now and leave --data empty."
)


class TfdsScenes(Scenes):
    """The data set that `tfds:NAME` names, which has the features "image" and "depth".

    Attributes:
        training_numbers: The scene numbers of its "train" split, from 1.
        validation_numbers: Those of its "validation" split, which follow. It may be empty.
    """

    def __init__(self, data: str) -> None:
        import tensorflow_datasets as tfds  # Slow to import, and only this class needs it.

        name = data.removeprefix(TFDS_PREFIX)
        if name.startswith("nyu_depth_v2"):
            print(NYU_NOTICE, flush=True)
        try:
            splits = tfds.data_source(name)  # It has random access, which exact resuming needs.
        except Exception as error:  # Lookup, network and format errors share no narrower base.
            raise DehazingError(f"{data}: {str(error).strip().splitlines()[0]}") from error
        features = set(splits["train"].dataset_info.features) if "train" in splits else set()
        if not REQUIRED_FEATURES.issubset(features):
            raise DehazingError(f'{data}: needs a "train" split with an "image" and a "depth"')

        self._training_records = splits["train"]
        self._validation_records = splits.get("validation", ())
        training_count = len(self._training_records)
        numbers = list(range(1, training_count + len(self._validation_records) + 1))
        self.training_numbers = numbers[:training_count]
        self.validation_numbers = numbers[training_count:]
        super().__init__(Path(data), numbers, is_nyu=False)

    def _read_scene(self, scene_number: int) -> tuple[np.ndarray, np.ndarray, str]:
        index = scene_number - 1
        training_count = len(self.training_numbers)
        if index < training_count:
            record = self._training_records[index]
        else:
            record = self._validation_records[index - training_count]
        return record["image"], record["depth"].squeeze(), f"{self.path}, record {scene_number}"
