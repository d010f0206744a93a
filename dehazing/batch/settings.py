"""The settings that `dehaze` applies to every job of a run."""

import dataclasses
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dehazing.batch.jobs import Job
from dehazing.imaging.colour import ColourSpace
from dehazing.io.video.options import VideoOptions
from dehazing.models.estimator import HazeEstimate
from dehazing.pipeline.controls import PHOTO_DEFAULTS, Controls
from dehazing.pipeline.masks import normalize_mask, read_mask
from dehazing.pipeline.model import Model
from dehazing.pipeline.stream import Stream


class PhotoSet(NamedTuple):
    """The result of --together's matching.

    Attributes:
        digest: Identifies the photos' contents and order.
        estimates: The matched estimate of each job whose photo could be read.
    """

    digest: str
    estimates: Mapping[Job, HazeEstimate]


@dataclasses.dataclass(frozen=True)
class Mask:
    """The image of --mask. Two masks are equal if their digests are.

    Attributes:
        pixels: h×w uint8, or float32 in [0, 1].
        digest: Identifies `pixels`, whichever file they were read from.
    """

    pixels: np.ndarray = dataclasses.field(compare=False, repr=False)
    digest: str

    @classmethod
    def from_file(cls, path: Path) -> Mask:
        """Read a mask, or raise DehazingError."""
        return cls.from_pixels(read_mask(path))

    @classmethod
    def from_pixels(cls, pixels: np.ndarray) -> Mask:
        """Create a mask from h×w or h×w×C `pixels` that `normalize_mask` accepts."""
        pixels = np.ascontiguousarray(normalize_mask(pixels))
        digest = hashlib.sha256(f"{pixels.dtype} {pixels.shape}".encode())
        digest.update(pixels.data)
        return cls(pixels, digest.hexdigest())


@dataclasses.dataclass(frozen=True)
class Settings:
    """The flags of the same names. `fingerprints` lists which of them affect which output."""

    native: bool = False
    controls: Controls = PHOTO_DEFAULTS
    mask: Mask | None = None
    max_size: int | None = None
    quality: int | None = None
    bit_depth: int | None = None
    strip_metadata: bool = False
    cog: bool = False
    codec: str | None = None
    preset: str = VideoOptions().preset
    sequence: bool = False
    photo_set: PhotoSet | None = None  # For --together.

    @property
    def mask_pixels(self) -> np.ndarray | None:
        """The pipeline's `mask` argument: h×w uint8, or float32 in [0, 1]."""
        return self.mask.pixels if self.mask else None

    def create_stream(self, model: Model, colour_space: ColourSpace) -> Stream:
        """Return a stream with these controls, for frames in `colour_space`."""
        return Stream.from_controls(model, self.controls, colour_space, self.mask_pixels)

    def get_video_options(self) -> VideoOptions:
        """Return the encoder's options, with the default quality if none is set."""
        quality = self.quality or VideoOptions().quality
        return VideoOptions(
            self.codec,
            self.preset,
            quality,
            keep_tags=not self.strip_metadata,
            max_size=self.max_size,
        )
