"""The estimators that run a trained network."""

import numpy as np

from dehazing.imaging.field import DEFAULT_TOE, Field
from dehazing.imaging.pixels import downscale_image, to_float
from dehazing.models import format_1
from dehazing.models.estimator import (
    Estimator,
    EstimatorInput,
    HazeEstimate,
    ImageEstimator,
    Restorer,
)
from dehazing.models.model_files import ModelFile
from dehazing.models.tiles import Tiling

DEFAULT_WORKING_PIXELS = 1024 * 768  # For a file whose interface has no "working_pixels".
LOCAL_TILE_SIDE = 512  # Pixels, for a network with a bounded receptive field.
WHOLE_IMAGE_TILING = Tiling(side=640, margin=96, is_blended=True)


class FieldNetwork(Estimator):
    """A network that predicts the field from a square thumbnail."""

    accepts_near_srgb = True

    def __init__(self, file: ModelFile) -> None:
        self._file = file
        self._thumbnail_side: int = file.metadata["interface"]["size"]
        self._is_format_1 = format_1.is_format_1_field(file.outputs)
        self.working_pixels = self._thumbnail_side**2

    def estimate(self, image: EstimatorInput) -> HazeEstimate:
        """Return the predicted field and transmission and, from format 3, the haze score."""
        outputs = self._run_network(image)
        if self._is_format_1:
            return format_1.read_estimate(outputs)
        field = Field(outputs["gain"], outputs["offset"], outputs["curvature"].item(), DEFAULT_TOE)
        haze_score = outputs["haze_score"].item() if "haze_score" in outputs else None
        return HazeEstimate(field, outputs["transmission"][..., 0], haze_score=haze_score)

    def estimate_transmission(self, image: EstimatorInput) -> np.ndarray:
        """Return the h×w float32 transmission on the field's grid."""
        outputs = self._run_network(image)
        if self._is_format_1:
            return format_1.read_transmission(outputs)
        return outputs["transmission"][..., 0]

    def _run_network(self, image: EstimatorInput) -> dict[str, np.ndarray]:
        return self._file.run(image.make_srgb_thumbnail(self._thumbnail_side))


class ImageNetwork(ImageEstimator):
    """A fully convolutional network from a hazy image to a clear one."""

    def __init__(self, file: ModelFile, native: bool) -> None:
        interface = file.metadata["interface"]
        self._file = file
        self.native = native
        self.working_pixels = interface.get("working_pixels", DEFAULT_WORKING_PIXELS)
        self.has_transmission = "transmission" in file.outputs
        if interface["kind"] == "whole_image":
            self.tiling = WHOLE_IMAGE_TILING
        else:
            self.tiling = Tiling(LOCAL_TILE_SIDE, margin=interface["reach"])

    def estimate(self, image: EstimatorInput) -> HazeEstimate:
        """Return the network as a restorer. It has no parameters that depend on `image`."""
        return HazeEstimate(restorer=Restorer(self._predict_clear, self.tiling))

    def estimate_transmission(self, image: EstimatorInput) -> np.ndarray:
        """Return the h×w float32 transmission, at no more than `working_pixels`."""
        downscaled = to_float(downscale_image(image.content, self.working_pixels))
        return self.tiling.map_tiles(self._predict_transmission, downscaled)[..., 0]

    def _predict_clear(self, hazy: np.ndarray) -> np.ndarray:
        return self._file.run(hazy)["clear"]

    def _predict_transmission(self, hazy: np.ndarray) -> np.ndarray:
        return self._file.run(hazy)["transmission"]
