"""Single-image dehazing.

model = dehazing.load()
clear = model(image)
"""

from dehazing import telemetry
from dehazing.errors import DehazingError
from dehazing.pipeline.model import Model, load
from dehazing.pipeline.stream import Stream
from dehazing.version import VERSION

__all__ = ["DehazingError", "Model", "Stream", "load"]
__version__ = VERSION

telemetry.disable_telemetry()
