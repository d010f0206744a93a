"""Writes and inspects the clips of the transcoding tests."""

import json
import shutil
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest

from dehazing.io.video import transcoding
from dehazing.io.video.options import VideoOptions

IRREGULAR_MILLISECONDS = [0, 40, 80, 200, 240, 250, 400, 440, 1000, 1040]
SAMPLE_RATE = 48_000
UNSPECIFIED_MATRIX = 2


def write_clip(
    path,
    image,
    *,
    codec="libx264",
    pixel_format="yuv420p",
    rotation=0,
    audio_codec="aac",
    milliseconds=IRREGULAR_MILLISECONDS,
    **colour_tags,
):
    """Write a pan over `image`, with a title and one second of audio, and return `path`."""
    has_constant_rate = path.suffix == ".avi"
    time_base = Fraction(1, 25 if has_constant_rate else 1000)
    container_options = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    with av.open(path, "w", options=container_options) as writer:
        writer.metadata["title"] = "Ridge"
        video = writer.add_stream(codec, 25, {"crf": "8"} if codec == "libx264" else {})
        video.codec_context.height, video.codec_context.width = image.shape[:2]
        video.codec_context.pix_fmt = pixel_format
        video.codec_context.time_base = time_base
        video.time_base = time_base
        for name, value in colour_tags.items():
            setattr(video.codec_context, name, value)
        if rotation:
            video.set_display_rotation(rotation)
        audio = writer.add_stream(audio_codec, SAMPLE_RATE, layout="mono")
        for index, timestamp in enumerate(milliseconds):
            frame = av.VideoFrame.from_ndarray(np.roll(image, index, axis=1), "rgb24")
            frame.colorspace = colour_tags.get("colorspace", UNSPECIFIED_MATRIX)
            colour_range = colour_tags.get("color_range")
            frame = frame.reformat(format=pixel_format, dst_color_range=colour_range)
            frame.pts = index if has_constant_rate else timestamp
            frame.time_base = video.codec_context.time_base
            writer.mux(video.encode(frame))
        tone = np.sin(np.arange(SAMPLE_RATE, dtype=np.float32) / 20)[None]
        samples = av.AudioFrame.from_ndarray(tone, "fltp", "mono")
        samples.sample_rate = SAMPLE_RATE
        samples.pts = 0
        writer.mux([*video.encode(), *audio.encode(samples), *audio.encode()])
    return path


def transcode_unchanged(source, target):
    """Transcode with the identity, and return the RGB frames that the transform received."""
    images = []

    def record_image(image):
        images.append(image)
        return image

    transcoding.transform_video(source, target, lambda _: record_image, VideoOptions())
    return images


def read_frames(path):
    with av.open(path) as reader:
        return list(reader.decode(video=0))


def to_rgb(frame):
    return frame.to_ndarray(format="rgb24")


def probe_file(path):
    """Return ffprobe's description of the format and the streams."""
    if not shutil.which("ffprobe"):
        pytest.skip("ffprobe is not installed")
    command = ["ffprobe", "-v", "quiet", "-count_frames", "-show_streams", "-show_format"]
    return json.loads(subprocess.check_output([*command, "-of", "json", path]))
