"""Video containers, codecs and live sources."""
