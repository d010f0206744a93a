"""What a GeoTIFF has beyond a photo: nodata, a mask, extra bands and a storage layout."""

import dataclasses
from typing import NamedTuple

import numpy as np

from dehazing.imaging.geometry import Size


class Bands(NamedTuple):
    """The meaning of a raster's samples.

    Attributes:
        band_count: The number of samples per pixel.
        colour_indices: The indices of the red, green and blue bands, or of the one grey band.
        alpha_index: The index of the alpha band, or None.
        is_premultiplied: Whether the colour bands are multiplied by alpha.
        nodata: The value that marks a missing sample, or None. It may be NaN.
    """

    band_count: int
    colour_indices: tuple[int, ...]
    alpha_index: int | None = None
    is_premultiplied: bool = False
    nodata: float | None = None

    @property
    def other_indices(self) -> list[int]:
        """The indices of the bands that are not dehazed, including alpha."""
        return [index for index in range(self.band_count) if index not in self.colour_indices]

    @property
    def has_extra_bands(self) -> bool:
        """Whether any band is neither a colour nor alpha."""
        return any(index != self.alpha_index for index in self.other_indices)


class Storage(NamedTuple):
    """How a raster's samples are stored.

    Attributes:
        dtype: The dtype of the samples.
        photometric: "minisblack", "rgb" or "ycbcr".
        compression: A name that both tifffile and GDAL accept, such as "deflate".
        is_lossy: Whether the compression changes samples.
        has_predictor: Whether samples are differenced before compression.
        is_planar: Whether each band is stored separately.
        tile_size: The size of the tiles, or None for strips.
        overview_factors: The downscaling factor of each overview, in ascending order.
        is_cog: Whether the file is a Cloud Optimized GeoTIFF.
    """

    dtype: np.dtype
    photometric: str
    compression: str
    is_lossy: bool
    has_predictor: bool
    is_planar: bool
    tile_size: Size | None
    overview_factors: tuple[int, ...]
    is_cog: bool


@dataclasses.dataclass(frozen=True)
class Raster:
    """The data from which a TIFF output restores everything except the valid colour samples.

    Attributes:
        bands: The meaning of the samples.
        storage: The source's storage layout.
        other_samples: The H×W×N samples of `bands.other_indices` as stored, or None.
        is_nodata: An H×W×1 or H×W×3 bool mask of the colour samples that equal `bands.nodata`, or
            None if there are none.
        mask: The internal mask as H×W×1 bool, which is True for valid pixels, or None.
    """

    bands: Bands
    storage: Storage
    other_samples: np.ndarray | None = None
    is_nodata: np.ndarray | None = None
    mask: np.ndarray | None = None
