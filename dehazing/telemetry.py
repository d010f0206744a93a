"""Disables the usage reports that dependencies send by default."""

import os

# These libraries read their variable once, at import time, so they must be imported lazily.
OPT_OUT_VARIABLES = {
    "ORT_DISABLE_TELEMETRY": "1",  # ONNX Runtime: a device identifier, and events for Microsoft.
    "HF_HUB_DISABLE_TELEMETRY": "1",  # huggingface-hub and hf-xet: a report per download.
    "ENABLE_RUNTIME_UPTIME_TELEMETRY": "0",  # TensorFlow: uptime reports from Cloud TPUs.
}


def disable_telemetry() -> None:
    """Set OPT_OUT_VARIABLES in the environment of this process and its future children."""
    os.environ.update(OPT_OUT_VARIABLES)
