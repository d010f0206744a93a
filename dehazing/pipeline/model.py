"""The public `Model`: prepare, estimate and render, for arrays, batches and PIL images."""

import os
from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np

from dehazing.errors import DehazingError
from dehazing.imaging.colour import ColourSpace
from dehazing.imaging.geometry import get_size
from dehazing.imaging.pixels import resize_image
from dehazing.models.estimator import Estimator
from dehazing.models.loading import DEFAULT_MODEL, load_estimator
from dehazing.models.model_files import Provider
from dehazing.pipeline.channels import ArrayOrImage, RgbAdapter, create_adapter, is_batch
from dehazing.pipeline.controls import Controls, create_controls
from dehazing.pipeline.estimation import estimate_photo_haze, estimate_transmission_map
from dehazing.pipeline.haze_score import compute_haze_score
from dehazing.pipeline.masks import normalize_mask
from dehazing.pipeline.preparation import PreparedImage, prepare_image, resolve_colour_space
from dehazing.pipeline.rendering import render_image


class Model:
    """Dehazes images with one estimator. It is picklable and thread-safe; `load` creates it."""

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator

    @property
    def has_transmission(self) -> bool:
        """Whether `transmission` may be called."""
        return self.estimator.has_transmission

    def __call__[ImageType: ArrayOrImage](
        self,
        image: ImageType,
        strength: float = 1.0,
        *,
        distance: float = 0.0,
        brighten: float = 0.0,
        neutral: float | None = None,
        denoise: float = 0.0,
        keep_hue: float = 0.0,
        exposure: float = 0.0,
        haze_colour: str = "",
        mask: ArrayOrImage | None = None,
        in_place: bool = False,
        bgr: bool = False,
        transfer: str | ColourSpace = "srgb",
    ) -> ImageType:
        """Remove the haze from an image.

        Args:
            image: H×W×3 RGB, H×W×4 RGBA, or H×W or H×W×1 grey; uint8, uint16, or float in [0, 1].
                Or an N×H×W×C batch of them, or a PIL image.
            strength: How much haze to remove, from 0 to 2. At 0 the input is returned.
            distance: Extra contrast for distant content, from 0 to 1.
            brighten: How much to lift the shadows, from 0 to 1.
            neutral: How much of the haze's colour cast to remove, from 0 to 1. The default is 1
                with a `haze_colour`, and otherwise 0.
            denoise: How much of the amplified noise to remove, from 0 to 2.
            keep_hue: How much of the original colours to keep, from 0 to 1.
            exposure: The change of exposure in stops, from -3 to 3.
            haze_colour: The sRGB colour of the haze in `image` as "RRGGBB", or "" to detect it.
            mask: A grey image of any size that scales the whole effect, which is none at black.
                A batch shares it, unless it is N×h×w×C too.
            in_place: Whether to overwrite `image`, which must be contiguous and writeable.
            bgr: Whether the colour channels are in OpenCV's order.
            transfer: "srgb"; or "linear", "pq" or "hlg" for HDR, where floats may exceed 1.

        Returns:
            A contiguous array with the shape and dtype of `image`, or a PIL image with its mode and
            `info`. Alpha, fully transparent pixels and borders are unchanged.

        Raises:
            DehazingError: If an argument is invalid.
        """
        controls = create_controls(
            strength=strength,
            distance=distance,
            brighten=brighten,
            neutral=neutral,
            denoise=denoise,
            keep_hue=keep_hue,
            exposure=exposure,
            haze_colour=haze_colour,
        )
        if not is_batch(image):
            weights = None if mask is None else normalize_mask(mask, bgr)
            adapter = create_adapter(image, bgr, in_place)
            return cast(ImageType, self._dehaze_image(adapter, controls, weights, transfer))
        masks = _list_masks(mask, len(image), bgr)
        results = image if in_place else image.copy()
        for result, weights in zip(results, masks, strict=True):
            self._dehaze_image(RgbAdapter(result, bgr, in_place=True), controls, weights, transfer)
        return cast(ImageType, results)

    def estimate_haze(
        self, image: ArrayOrImage, *, bgr: bool = False, transfer: str | ColourSpace = "srgb"
    ) -> float | np.ndarray:
        """Return a score from 0, for a clear image, to 1, for a hazy one; for a batch, N scores.

        The arguments are as for calling the model. `compute_haze_score` defines the score.
        """
        if is_batch(image):
            return np.array(
                [self.estimate_haze(item, bgr=bgr, transfer=transfer) for item in image]
            )
        prepared = self._prepare_image(create_adapter(image, bgr), transfer)
        estimate = estimate_photo_haze(self.estimator, prepared, with_noise=False)
        return compute_haze_score(estimate, prepared)

    def transmission(
        self,
        image: ArrayOrImage,
        *,
        bgr: bool = False,
        full_size: bool = False,
        transfer: str | ColourSpace = "srgb",
    ) -> np.ndarray:
        """Estimate the fraction of the scene's light that reaches the camera.

        `image`, `bgr` and `transfer` are as for calling the model.

        Returns:
            A float32 map in [0, 1] that spans the upright image, or N maps for a batch. It is h×w
            at the model's resolution or, with `full_size`, H×W with edges that follow the image's.
        """
        if not is_batch(image):
            prepared = self._prepare_image(create_adapter(image, bgr), transfer)
            return estimate_transmission_map(self.estimator, prepared, full_size)
        maps = [
            self.transmission(item, bgr=bgr, full_size=full_size, transfer=transfer)
            for item in image
        ]
        # An image with borders has a larger map.
        return np.array([resize_image(item, *get_size(maps[0])) for item in maps], np.float32)

    def _dehaze_image(
        self,
        adapter: RgbAdapter,
        controls: Controls,
        mask: np.ndarray | None,
        transfer: str | ColourSpace,
    ) -> ArrayOrImage:
        prepared = self._prepare_image(adapter, transfer)
        estimate = estimate_photo_haze(self.estimator, prepared, with_noise=bool(controls.denoise))
        clear = render_image(
            prepared, estimate, controls, out=adapter.out, mask=mask, overwrite_content=True
        )
        return adapter.create_output(clear)

    def _prepare_image(self, adapter: RgbAdapter, transfer: str | ColourSpace) -> PreparedImage:
        return prepare_image(
            adapter.rgb,
            adapter.alpha,
            adapter.get_colour_space() if transfer == "srgb" else resolve_colour_space(transfer),
            allow_near_srgb=self.estimator.accepts_near_srgb,
        )


def _list_masks(
    mask: ArrayOrImage | None, image_count: int, bgr: bool
) -> Sequence[np.ndarray | None]:
    """Return the normalized mask of each image of a batch."""
    if not is_batch(mask):
        return [None if mask is None else normalize_mask(mask, bgr)] * image_count
    if len(mask) != image_count:
        raise DehazingError(f"the batch has {image_count} images, but mask has {len(mask)}")
    return [normalize_mask(item, bgr) for item in mask]


def load(
    model: str | os.PathLike[str] = DEFAULT_MODEL,
    *,
    native: bool = False,
    threads: int | None = None,
    providers: Sequence[Provider] | None = None,
) -> Model:
    """Load a model.

    Args:
        model: The name of a shipped model, or the path of a model file or of a workdir.
        native: Whether the papers' models and "dcp" run at full size on large images and frames.
        threads: A limit on threads. It is OpenCV's limit too, and so holds for the whole process.
        providers: ONNX Runtime's execution providers in order of preference, each a name or a pair
            of a name and its options. The default is a GPU if there is one. "dcp" uses none.

    Raises:
        DehazingError: If the model is missing or invalid, `threads` is less than 1, or a provider
            is not available.
    """
    if threads is not None:
        if threads < 1:
            raise DehazingError(f"threads must be at least 1, not {threads}")
        cv2.setNumThreads(threads)
    return Model(load_estimator(model, native, threads, providers))
