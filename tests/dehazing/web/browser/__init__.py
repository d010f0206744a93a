"""The web UI in Chromium. It is a package, so that its tests can share one browser."""
