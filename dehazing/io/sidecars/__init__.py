"""The files that accompany a photo or a video: XMP, subtitles and georeferencing."""
