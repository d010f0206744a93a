"""Names the content that is attached to a photo and is not copied, and detects it in XMP."""

import re

# Values of `Photo.dropped` that several formats use.
MOTION_CLIPS = "motion clips"
DEPTH_MAPS = "depth maps"
ADDITIONAL_IMAGES = "additional images"
CONTENT_CREDENTIALS = "content credentials"

XMP_PATTERNS = {
    MOTION_CLIPS: re.compile(rb"""M(otionPhoto|icroVideo)(=["']|>)1"""),
    DEPTH_MAPS: re.compile(rb"ns.google.com/photos/(1.0/|dd/1.0/)depthmap"),
}
SAMSUNG_CLIP_NAME = b"MotionPhoto_Data"
SAMSUNG_TRAILER = b"SEFT"


def detect_attachments(content: bytes, xmp: bytes) -> dict[str, bool]:
    """Return whether the file `content`, with the uncleaned packet `xmp`, has each attachment."""
    is_present = {name: bool(pattern.search(xmp)) for name, pattern in XMP_PATTERNS.items()}
    if content.endswith(SAMSUNG_TRAILER) and SAMSUNG_CLIP_NAME in content:
        is_present[MOTION_CLIPS] = True
    return is_present
