"""Writers of the input files of `bench_files.py`. Each returns the path that it wrote."""

import shutil
from pathlib import Path

import av
import numpy as np
import tifffile
from timing import make_hazy_photo, make_noisy_photo

from dehazing.imaging.colour import ColourSpace
from dehazing.imaging.pixels import from_float, to_float
from dehazing.photos import Photo, write_photo

LARGE_SIZE = (6000, 4000)  # Width and height of a 24-megapixel photo.
PHOTO_QUALITY = 92
NOISY_PHOTO_QUALITY = 90
FRAMES_PER_SECOND = 30
PAN_RANGE_PIXELS = 600
PAN_PIXELS_PER_FRAME = 2
# For tifffile: each tag's code, type, count and value, and whether it is for the first page only.
DNG_TAGS = [
    (33421, "H", 2, (2, 2), True),  # CFARepeatPatternDim
    (33422, "B", 4, (0, 1, 1, 2), True),  # CFAPattern: RGGB
    (50706, "B", 4, (1, 4, 0, 0), True),  # DNGVersion
]


def write_hazy_photo(path: Path, width: int, height: int) -> Path:
    """Write the demo scene at the given size."""
    write_photo(Photo(make_hazy_photo(width, height)), path, quality=PHOTO_QUALITY)
    return path


def write_noisy_photo(path: Path) -> Path:
    """Write a 24-megapixel photo with sensor noise."""
    write_photo(Photo(make_noisy_photo(*LARGE_SIZE)), path, quality=NOISY_PHOTO_QUALITY)
    return path


def write_profiled_photo(path: Path, space: ColourSpace, dtype: type[np.unsignedinteger]) -> Path:
    """Write a 24-megapixel photo that is tagged with `space`.

    The pixels are not converted to `space`, since the time does not depend on their colours.
    """
    image = to_float(make_hazy_photo(*LARGE_SIZE))
    if dtype is np.uint16:  # Without noise in the low byte, the file would compress too well.
        image += np.random.default_rng(0).random(image.shape, np.float32) / 255
    photo = Photo(from_float(image, dtype)).with_colour_space(space, "Benchmark")
    write_photo(photo, path, quality=PHOTO_QUALITY)
    return path


def write_raw_photo(path: Path) -> Path:
    """Write a 24-megapixel Bayer mosaic as a DNG."""
    green = make_hazy_photo(*LARGE_SIZE)[..., 1]
    mosaic = green.astype(np.uint16) ** 2  # Squaring approximates linear 16-bit values.
    tifffile.imwrite(path, mosaic, photometric="cfa", extratags=DNG_TAGS)
    return path


def write_copies(directory: Path, jpeg_path: Path, copy_count: int) -> Path:
    """Create `directory`, with `copy_count` copies of one JPEG."""
    directory.mkdir()
    for index in range(copy_count):
        shutil.copyfile(jpeg_path, directory / f"{index}.jpg")
    return directory


def write_panning_video(
    path: Path, width: int, height: int, duration_seconds: int, pixel_format: str = "yuv420p"
) -> Path:
    """Write an H.264 video that pans back and forth over the demo scene."""
    scene = make_hazy_photo(width + PAN_RANGE_PIXELS, height)
    with av.open(path, "w") as container:
        options = {"crf": "18", "preset": "superfast"}
        stream = container.add_stream("libx264", FRAMES_PER_SECOND, options)
        encoder = stream.codec_context
        encoder.width = width
        encoder.height = height
        encoder.pix_fmt = pixel_format
        for frame_index in range(FRAMES_PER_SECOND * duration_seconds):
            pan_phase = (frame_index * PAN_PIXELS_PER_FRAME) % (2 * PAN_RANGE_PIXELS)
            left = abs(pan_phase - PAN_RANGE_PIXELS)
            frame = av.VideoFrame.from_ndarray(scene[:, left : left + width].copy(), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
