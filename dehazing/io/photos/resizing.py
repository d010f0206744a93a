"""Downscales a photo, with its alpha, its gain map and the metadata that states its size."""

import dataclasses

import numpy as np

from dehazing.imaging.geometry import Size, get_size
from dehazing.imaging.pixels import from_float, resize_image, to_float
from dehazing.io.photos.exif import set_exif_size
from dehazing.io.photos.photo import GainMap, Photo
from dehazing.io.photos.raster_resizing import rescale_georeferencing, resize_raster
from dehazing.io.photos.xmp_geometry import set_xmp_size


def limit_size(size: Size, max_size: int) -> Size:
    """Return `size`, scaled down so that its longer side is at most `max_size` pixels."""
    if max(size) <= max_size:
        return size
    scale = max_size / max(size)
    return Size(max(1, round(size.width * scale)), max(1, round(size.height * scale)))


def limit_photo_size(photo: Photo, max_size: int) -> Photo:
    """Return `photo` with a longer side of at most `max_size` pixels, or itself if it fits."""
    old_size = get_size(photo.pixels)
    new_size = limit_size(old_size, max_size)
    if new_size == old_size:
        return photo
    gain_map = _resize_gain_map(photo.gain_map, old_size, new_size) if photo.gain_map else None
    if photo.raster:
        photo = resize_raster(photo, new_size)
    else:
        exif = rescale_georeferencing(photo.metadata.exif, old_size, new_size)
        photo = _resize_pixels(photo, new_size).with_metadata(exif=exif)
    photo = dataclasses.replace(photo, gain_map=gain_map)
    return photo.with_metadata(
        exif=set_exif_size(photo.metadata.exif, old_size, new_size),
        xmp=set_xmp_size(photo.metadata.xmp, old_size, new_size),
    )


def _resize_pixels(photo: Photo, size: Size) -> Photo:
    """Average over areas, weighted by alpha so that hidden colours do not bleed into the edges."""
    if photo.alpha is None:
        return dataclasses.replace(photo, pixels=resize_image(photo.pixels, *size))
    weights = to_float(photo.alpha)
    weighted_pixels = to_float(photo.pixels)
    weighted_pixels *= weights
    weights = np.atleast_3d(resize_image(weights, *size))
    pixels = resize_image(weighted_pixels, *size)
    np.divide(pixels, weights, out=pixels, where=weights > 0)
    if photo.pixels.dtype.kind != "f":
        pixels = from_float(pixels, photo.pixels.dtype)
    return dataclasses.replace(photo, pixels=pixels, alpha=from_float(weights, photo.alpha.dtype))


def _resize_gain_map(gain_map: GainMap, old_size: Size, new_size: Size) -> GainMap:
    """Scale `gain_map` by the factor that takes its photo from `old_size` to `new_size`."""
    map_size = get_size(gain_map.pixels)
    max_size = max(1, round(max(map_size) * max(new_size) / max(old_size)))
    pixels = resize_image(gain_map.pixels, *limit_size(map_size, max_size))
    return gain_map._replace(pixels=np.atleast_3d(pixels))
