"""Image quality metrics, the scoring loop and its reports."""
