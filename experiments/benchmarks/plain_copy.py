"""`plain_copy.py SOURCE TARGET [CRF PRESET]`: decode and re-encode, without dehazing.

It is the baseline of `bench_files.py`. Each library is imported only where it is needed, because
the import time is part of the measurement.
"""

import os
import sys
from pathlib import Path

JPEG_QUALITY = 95
ZLIB_LEVEL = 1
WORKER_COUNT = 2


def copy_photo(source: Path, target: Path) -> None:
    """Transcode a JPEG, or decode a TIFF or a DNG and encode it as TIFF."""
    import pyvips

    if target.suffix == ".jpg":  # libvips streams it, and so overlaps decoding and encoding.
        pyvips.Image.new_from_file(source, access="sequential").jpegsave(target, Q=JPEG_QUALITY)
        return

    import tifffile

    if source.suffix == ".dng":
        import rawpy

        pixels = rawpy.imread(str(source)).postprocess(use_camera_wb=True, output_bps=16)
    else:
        pixels = pyvips.Image.new_from_file(source, access="sequential").numpy()
    tifffile.imwrite(
        target,
        pixels,
        compression="zlib",
        compressionargs={"level": ZLIB_LEVEL},
        predictor=True,
        maxworkers=os.cpu_count(),
    )


def copy_directory(source: Path, target: Path) -> None:
    """Re-encode every photo in `source`, on `WORKER_COUNT` threads."""
    from concurrent.futures import ThreadPoolExecutor

    import pyvips

    pyvips.cache_set_max(0)
    target.mkdir(exist_ok=True)
    with ThreadPoolExecutor(WORKER_COUNT) as pool:
        list(pool.map(lambda path: copy_photo(path, target / path.name), source.iterdir()))


def copy_video(source: Path, target: Path, crf: str, preset: str) -> None:
    """Re-encode the first video stream of `source` with x264."""
    import av

    with av.open(source) as reader, av.open(target, "w") as writer:
        input_stream = reader.streams.video[0]
        options = {"crf": crf, "preset": preset}
        output_stream = writer.add_stream("libx264", input_stream.guessed_rate, options)
        decoder = input_stream.codec_context
        decoder.thread_type = "AUTO"
        encoder = output_stream.codec_context
        encoder.thread_type = "AUTO"
        encoder.width = decoder.width
        encoder.height = decoder.height
        encoder.pix_fmt = decoder.pix_fmt
        for frame in reader.decode(input_stream):
            frame.pict_type = av.video.frame.PictureType.NONE  # The encoder chooses the type.
            writer.mux(output_stream.encode(frame))
        writer.mux(output_stream.encode())


def main(source: str, target: str, *video_settings: str) -> None:
    """Re-encode a video, a directory or a photo."""
    source_path = Path(source)
    target_path = Path(target)
    if source_path.suffix == ".mp4":
        copy_video(source_path, target_path, *video_settings)
    elif source_path.is_dir():
        copy_directory(source_path, target_path)
    else:
        copy_photo(source_path, target_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
