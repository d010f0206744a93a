"""Opens the model files and checkpoints of earlier formats.

Format 1 is the first pass alone, and its field acts on pixel values. Format 2 adds the second pass
and the tone curve, and format 3 the gate. setup.cfg registers each builder as an entry point.
"""

import re

import keras
import numpy as np

from dehazing.training.checkpoints import Values, Variables
from hazefield import networks
from hazefield.config import Config
from hazefield.field import FieldHead

# Matches the paths of the variables that each format lacks, and of their optimizer slots.
MISSING_VARIABLE_PATTERNS = {
    1: re.compile("second_|curve_head|gate_head"),
    2: re.compile("gate_head"),
}
MIGRATED_GATE_OUTPUT = 4.5  # Passes 99.8% of the field, without saturating the gate's sigmoid.
MIGRATED_CURVE_LOGIT = -5.0  # Gives a curvature of 0.002, with a gradient that has not vanished.


def build_format_1_network(config: Config) -> keras.Model:
    """Build the network of format 1, whose outputs are "gain", "offset" and "density"."""
    inputs = networks.build_input_features(config.size)
    first_pass = networks.FIRST_UNET(inputs.haze_features, inputs.backbone_features)
    local_logits, overall_logits = networks.predict_haze_logits(networks.FIRST_UNET, first_pass)
    local_logits = networks.upsample_to_cells(local_logits)
    field = FieldHead(dtype="float32")(inputs.detail, local_logits, overall_logits)
    return keras.Model(inputs.hazy, field, name="hazefield")


def build_format_2_network(config: Config) -> keras.Model:
    """Build the network of format 2, which has all of the current outputs but "haze_score"."""
    inputs = networks.build_input_features(config.size)
    passes = networks.apply_both_passes(inputs)
    field = networks.apply_field_heads(inputs.detail, passes.logits, name=networks.FINAL_HEAD_NAME)
    outputs = {"transmission": passes.transmission, **field}
    return keras.Model(inputs.hazy, outputs, name="hazefield")


def add_missing_values(stored_values: Values, version: int, variables: Variables) -> Values:
    """Add the values that format `version` lacks, chosen so that the results barely change.

    Args:
        stored_values: The arrays of a checkpoint or a model file, by path.
        version: The format in which they were stored.
        variables: The current format's variables, newly initialized, by path. The second pass's
            heads start at zero, so their initial values leave the first pass's field unchanged.

    Returns:
        `stored_values`, and a value for each of `variables` that was added after `version`.
    """
    pattern = MISSING_VARIABLE_PATTERNS.get(version)
    if pattern is None:
        return stored_values
    initial_values = {path: variable.numpy() for path, variable in variables.items()}
    initial_values["curve_head/bias"] = np.array([MIGRATED_CURVE_LOGIT], np.float32)
    initial_values["gate_head/bias"] = np.array([MIGRATED_GATE_OUTPUT], np.float32)
    missing_values = {path: value for path, value in initial_values.items() if pattern.search(path)}
    return {**missing_values, **stored_values}
