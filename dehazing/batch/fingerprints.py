"""The record behind each output's fingerprint: exactly the values that affect that output.

The records' keys are a stored format, and so are spelled out instead of derived from field names.
"""

from typing import NamedTuple

from dehazing.batch.jobs import Job
from dehazing.batch.settings import Settings
from dehazing.io.fingerprints import compute_fingerprint
from dehazing.io.photos.reading import detect_format
from dehazing.io.photos.writing import DEFAULT_QUALITY, get_photo_format

# Increment it when a record changes, or when the same record would give a visibly different
# output. Existing outputs are then out of date, and only --overwrite replaces them.
RECORD_VERSION = 2
LOSSLESS_PHOTO_FORMATS = frozenset({"png", "tiff"})
LOSSLESS_VIDEO_CODECS = ("ffv1",)
CODECS_WITHOUT_PRESETS = ("ffv1", "prores")
UNCOMPRESSED_VIDEO_SUFFIX = ".y4m"

type Record = dict[str, object]


class Provenance(NamedTuple):
    """What a job's outputs are computed from, besides its settings."""

    source_digest: str
    model_digest: str
    is_native: bool = False  # --native is set, and the model is one that it affects.
    preceding_frames_digest: str | None = None  # For --sequence.


def compute_output_fingerprint(
    job: Job, role: str, settings: Settings, provenance: Provenance
) -> bytes:
    """Return the fingerprint of `job.outputs[role]`."""
    record: Record = {
        "version": RECORD_VERSION,
        "role": role,
        "source": provenance.source_digest,
        "model": provenance.model_digest,
        "max_size": settings.max_size,
    }
    if job.is_video:
        record |= _describe_rendering(settings, provenance)
        record |= _describe_video_encoding(job, settings)
    elif role != "transmission":
        record |= _describe_photo_rendering(settings, provenance)
        record |= _describe_photo_encoding(job, settings)
        if role == "result":  # A comparison never has metadata.
            record["strip_metadata"] = settings.strip_metadata
    return compute_fingerprint(record)


def compute_copy_marker(fingerprint: bytes) -> bytes:
    """Return what a result with its input's compressed pixels stores instead of `fingerprint`.

    Such a result is up to date only without --quality, even if that has the default's value.
    """
    return compute_fingerprint({"copied": fingerprint.decode()})


def _describe_rendering(settings: Settings, provenance: Provenance) -> Record:
    """Return what affects both photos and frames, with floats, because JSON writes 1 as an int."""
    controls = settings.controls
    return {
        "strength": float(controls.strength),
        "distance": float(controls.distance),
        "brighten": float(controls.brighten),
        "neutral": float(controls.neutral),
        "keep_hue": float(controls.keep_hue),
        "exposure": float(controls.exposure),
        "haze_colour": controls.haze_colour,
        "mask": settings.mask.digest if settings.mask else None,
        "native": provenance.is_native,
    }


def _describe_photo_rendering(settings: Settings, provenance: Provenance) -> Record:
    record = _describe_rendering(settings, provenance)
    if settings.sequence:  # Frames are not denoised.
        return record | {"preceding_frames": provenance.preceding_frames_digest}
    return record | {
        "denoise": float(settings.controls.denoise),
        "photo_set": settings.photo_set.digest if settings.photo_set else None,
    }


def _describe_photo_encoding(job: Job, settings: Settings) -> Record:
    suffix_format = get_photo_format(job.target)
    file_format = detect_format(job.source) if job.keeps_format else suffix_format
    record: Record = {"format": file_format, "bit_depth": settings.bit_depth}
    if "tiff" in (file_format, suffix_format):
        record["cog"] = settings.cog
    # A RAW file with a wrong suffix has TIFF's signature, but is written in the suffix's format.
    if not {file_format, suffix_format} <= LOSSLESS_PHOTO_FORMATS:
        record["quality"] = settings.quality or DEFAULT_QUALITY.get(file_format)
    return record


def _describe_video_encoding(job: Job, settings: Settings) -> Record:
    if job.target.suffix.lower() == UNCOMPRESSED_VIDEO_SUFFIX:
        return {}
    options = settings.get_video_options()
    record: Record = {"codec": options.codec, "strip_metadata": settings.strip_metadata}
    if options.codec not in LOSSLESS_VIDEO_CODECS:
        record["quality"] = options.quality
    if options.codec not in CODECS_WITHOUT_PRESETS:
        record["preset"] = options.preset
    return record
