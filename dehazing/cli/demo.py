"""`make demo`: adds synthetic haze to a real RGB-D scene, removes it, and saves both images."""

from pathlib import Path

import numpy as np

import dehazing
from dehazing.datasets.benchmarks import load_motorcycle_example
from dehazing.evaluation.metrics import compute_scores
from dehazing.io.photos.photo import Photo
from dehazing.io.photos.writing import write_photo

OUTPUT_PATH = Path("demo/before_after.jpg")
JPEG_QUALITY = 85


def main() -> None:
    """Write the hazy and the dehazed image side by side, and print the PSNR of each."""
    example = load_motorcycle_example()
    model = dehazing.load()
    dehazed = model(example.hazy)
    write_photo(Photo(np.hstack([example.hazy, dehazed])), OUTPUT_PATH, quality=JPEG_QUALITY)
    hazy_psnr = compute_scores(example.hazy, example.clear).psnr
    dehazed_psnr = compute_scores(dehazed, example.clear).psnr
    print(f"{OUTPUT_PATH}: {hazy_psnr:.1f} dB before, {dehazed_psnr:.1f} dB after")


if __name__ == "__main__":
    main()
