"""`pick_vivid.py SOURCE TARGET`: copy the most vivid quarter of a directory's photos to a new one.

They substitute for CUHK-PQ's high-quality photos, the target domain of DR-Net's refinement stage.
"""

import shutil
import sys
from pathlib import Path

from dehazing.evaluation.metrics import compute_no_reference_scores
from dehazing.imaging.pixels import downscale_image
from dehazing.io.paths import list_files
from dehazing.photos import read_rgb

SELECTED_FRACTION = 0.25
THUMBNAIL_PIXELS = 160 * 120
CONTRAST_EXPONENT = 3  # Contrast varies much less between photos than colourfulness does.


def compute_vividness(path: Path) -> float:
    """Return a score of the photo's contrast and colourfulness, which is used only for ranking."""
    scores = compute_no_reference_scores(downscale_image(read_rgb(path), THUMBNAIL_PIXELS))
    return scores.contrast**CONTRAST_EXPONENT * scores.colourfulness


def copy_vivid_photos(source_directory: Path, target_directory: Path) -> None:
    """Create `target_directory`, and copy the most vivid `SELECTED_FRACTION` of the photos."""
    paths = sorted(list_files(source_directory), key=compute_vividness, reverse=True)
    selected_count = int(SELECTED_FRACTION * len(paths))
    target_directory.mkdir()
    for path in paths[:selected_count]:
        shutil.copy(path, target_directory)


if __name__ == "__main__":
    copy_vivid_photos(*map(Path, sys.argv[1:]))
