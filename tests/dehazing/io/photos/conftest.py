"""Fixtures for the photo codecs' tests."""

import pytest


@pytest.fixture
def sample_paths(public_data):
    """Return the paths of the public sample images, which cameras and other encoders wrote."""
    return [
        path
        for path in sorted((public_data / "formats").glob("*/*.*"))
        if path.suffix not in (".txt", ".rst") and not path.name.startswith(("LICENSE", "README"))
    ]
