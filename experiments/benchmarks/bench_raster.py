"""Measures `dehaze` on a GeoTIFF that is too large for memory, beside GDAL's plain copy.

The scene has grain, so it is also denoised. The script needs the geo extra,
and about 5 GB of disk space per gigapixel.
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import imagecodecs
import numpy as np
import rasterio
import tifffile
from absl import app, flags
from timing import make_hazy_photo, print_header, print_row

from dehazing.imaging.geometry import Size
from dehazing.io.photos.limits import MAX_PIXELS
from dehazing.io.photos.raster_writing import CACHE_BYTES

MEGAPIXELS = flags.DEFINE_integer("megapixels", 2000, "The raster's size.", lower_bound=30)

TILE_SIDE = 512  # Pixels.
SCENE_SIZE = Size(12 * TILE_SIDE, 8 * TILE_SIDE)  # The mosaic repeats this scene, mirrored.
NODATA = 0
DEFLATE_LEVEL = 6  # GDAL's default.
COLLAR_TILES = 4  # The width of the triangle of nodata in the top left corner.
GEOTIFF_TAGS = [
    (33550, "d", 3, (0.05, 0.05, 0)),  # ModelPixelScale.
    (33922, "d", 6, (0, 0, 0, 500_000, 4_000_000, 0)),  # ModelTiepoint.
    (34735, "H", 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32633)),  # UTM zone 33N.
    (42113, "s", 0, str(NODATA)),
]
COPY_SCRIPT = f"""
import sys, cv2, rasterio.shutil
with rasterio.Env(GDAL_NUM_THREADS=cv2.getNumThreads(), GDAL_CACHEMAX={CACHE_BYTES}):
    rasterio.shutil.copy(
        *sys.argv[1:], driver="GTiff", tiled="YES", blockxsize={TILE_SIDE}, blockysize={TILE_SIDE},
        compress="DEFLATE", predictor=2, bigtiff="IF_SAFER", num_threads=cv2.getNumThreads(),
    )
"""
# The lower limit makes a raster of any --megapixels take the windowed path.
DEHAZE_SCRIPT = f"""
import runpy
from dehazing.io.photos import limits
limits.MAX_PIXELS = {MAX_PIXELS // 100}
runpy.run_module("dehazing.cli.dehaze", run_name="__main__")
"""
SHIFT_WINDOWS_SCRIPT = """
from dehazing.imaging.geometry import Size
from dehazing.pipeline import raster_overview
raster_overview.WINDOW_SIZE = Size(3584, 1536)
"""
# A child inherits its parent's peak RSS, so this small process starts the measured command.
USAGE_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
"""


class Usage(NamedTuple):
    """The resources that a process used."""

    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float


def write_mosaic(path: Path, side: int, scene: np.ndarray) -> None:
    """Write a square tiled GeoTIFF without overviews. Each distinct tile is encoded only once."""
    scene = cv2.copyMakeBorder(scene, 0, len(scene), 0, scene.shape[1], cv2.BORDER_REFLECT)
    scene = np.maximum(scene, NODATA + 1)
    encoded_tiles: dict[tuple[int, int], bytes] = {}

    def encode_tile(tile: np.ndarray) -> bytes:
        differences = imagecodecs.delta_encode(np.ascontiguousarray(tile), axis=1)
        return imagecodecs.deflate_encode(differences, DEFLATE_LEVEL)

    def generate_tiles() -> Iterator[bytes]:
        for top in range(0, side, TILE_SIDE):
            for left in range(0, side, TILE_SIDE):
                origin = (top % scene.shape[0], left % scene.shape[1])
                tile = scene[origin[0] :, origin[1] :][:TILE_SIDE, :TILE_SIDE]
                if top + left < COLLAR_TILES * TILE_SIDE:
                    distances = np.indices(tile.shape[:2]).sum(axis=0)[..., None] + top + left
                    yield encode_tile(np.where(distances < COLLAR_TILES * TILE_SIDE, NODATA, tile))
                    continue
                if origin not in encoded_tiles:
                    encoded_tiles[origin] = encode_tile(tile)
                yield encoded_tiles[origin]

    tifffile.imwrite(
        path,
        generate_tiles(),
        shape=(side, side, 3),
        dtype=np.uint8,
        photometric="rgb",
        tile=(TILE_SIDE, TILE_SIDE),
        compression="zlib",
        predictor=True,
        bigtiff=True,
        extratags=GEOTIFF_TAGS,
        metadata=None,
    )


def measure_script(script: str, *arguments: str | Path) -> Usage:
    """Run the Python source `script` in a new process."""
    command = [sys.executable, "-c", script, *map(os.fspath, arguments)]
    start_time = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", USAGE_SCRIPT, *command], text=True)
    return Usage(time.perf_counter() - start_time, *map(float, output.split()))


def measure_largest_seam(source_path: Path, result_path: Path, shifted_path: Path) -> int:
    """Return the largest difference, in levels, between two results whose windows differ.

    GDAL reads every pixel. The result must have the source's nodata, georeferencing and layout.
    """
    largest_difference = 0
    with (
        rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES),
        rasterio.open(source_path) as source,
        rasterio.open(result_path) as result,
        rasterio.open(shifted_path) as shifted,
    ):
        assert result.profile == source.profile
        for _, window in result.block_windows():
            hazy, clear, expected = (file.read(window=window) for file in (source, result, shifted))
            assert np.array_equal(hazy == NODATA, clear == NODATA)
            difference = np.abs(clear.astype(np.int16) - expected).max()
            largest_difference = max(largest_difference, int(difference))
    return largest_difference


def main(_: list[str]) -> None:
    """Print the times, the peak memory and the largest seam."""
    side = math.ceil(math.sqrt(MEGAPIXELS.value * 1e6))
    with tempfile.TemporaryDirectory() as directory:
        source, copy, result = (Path(directory, f"{name}.tif") for name in ("in", "copy", "out"))
        write_mosaic(source, side, make_hazy_photo(*SCENE_SIZE))
        usages = {"GDAL's copy": measure_script(COPY_SCRIPT, source, copy)}
        copy.unlink()
        usages["dehaze"] = measure_script(DEHAZE_SCRIPT, source, "-o", result)
        title = f"{side}×{side} GeoTIFF with Deflate tiles, nodata and no overviews"
        print_header(title, "Command", "Seconds", "CPU seconds", "Peak MB")
        for name, usage in usages.items():
            print_row([name, *(f"{value:.1f}" for value in usage)])
        ratios = np.divide(usages["dehaze"], usages["GDAL's copy"])
        print_row(["Ratio", *(f"{ratio:.2f}" for ratio in ratios)])
        shifted = Path(directory, "shifted.tif")
        measure_script(SHIFT_WINDOWS_SCRIPT + DEHAZE_SCRIPT, source, "-o", shifted)
        print(f"\nLargest seam, in levels: {measure_largest_seam(source, result, shifted)}")


if __name__ == "__main__":
    app.run(main)
