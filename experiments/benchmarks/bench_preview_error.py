"""Measures how far the web UI's preview of a 24-megapixel photo is from the saved pixels."""

import cv2
import numpy as np
from timing import make_noisy_photo, print_header, print_row

import dehazing
from dehazing.imaging.geometry import Rect, Size
from dehazing.imaging.pixels import resize_image
from dehazing.photos import Photo
from dehazing.pipeline.controls import PHOTO_DEFAULTS, Controls
from dehazing.pipeline.photo_rendering import render_photo
from dehazing.web.mask_operations import BrushStroke
from dehazing.web.preview import Preview
from dehazing.web.views import View

TOLERANCE_LEVELS = 2
FITTED_SIZE = Size(1080, 720)
ZOOMED_RECT = Rect(2431, 1217, 1140, 750)
EVERY_CONTROL = Controls(
    strength=1.2, distance=0.5, brighten=0.3, neutral=0.5, denoise=1, keep_hue=0.3, exposure=0.2
)
STROKE = BrushStroke(erases=True, points=((0.1, 0.2), (0.5, 0.3)), radius=0.05, softness=0.5)


def main() -> None:
    """Print the absolute error of each view, in 8-bit levels."""
    model = dehazing.load()
    photo = Photo(make_noisy_photo(6000, 4000))
    preview = Preview(photo, model)
    views = [
        ("100%", View(ZOOMED_RECT, ZOOMED_RECT.size), False),
        ("Fitted, at first", View(preview.bounds, FITTED_SIZE), False),
        ("Fitted, at rest", View(preview.bounds, FITTED_SIZE), True),
    ]
    headings = ("Settings", "View", "Mean", f"Within {TOLERANCE_LEVELS} levels", "Maximum")
    print_header("The preview's error on 24 megapixels, in 8-bit levels", *headings)
    for label, controls, mask in [
        ("Defaults", PHOTO_DEFAULTS, None),
        ("Every control and a mask", EVERY_CONTROL, preview.rasterize_mask((STROKE,))),
    ]:
        saved = render_photo(model, photo, controls, mask=mask).photo.pixels
        for view_name, view, is_exact in views:
            rendering = preview.create_rendering(controls, mask)
            shown = preview.render_result(view, rendering)
            if is_exact:
                shown = preview.render_exact_result(view, rendering, is_cancelled=lambda: False)
            error = cv2.absdiff(shown, resize_image(view.rect.crop(saved), *view.size))
            fraction = np.mean(error <= TOLERANCE_LEVELS)
            print_row([label, view_name, f"{error.mean():.2f}", f"{fraction:.3%}", error.max()])


if __name__ == "__main__":
    main()
