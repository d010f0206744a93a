"""A synthetic field network that predicts open sky, and so activates the sky correction."""

from tests import synthetic_models

# The fourth power takes the sky's transmission to nearly 0, and the lower airlight makes the
# ground's field brighten the sky, as a trained network's does.
REPLACEMENTS = {
    "transmission = Transpose<perm = [0, 2, 3, 1]>(cell_transmission)": """
    transmission = Transpose<perm = [0, 2, 3, 1]>(fourth_power)""",
    "cell_gain = Div(tint, cell_transmission)": """
    second_power = Mul(cell_transmission, cell_transmission)
    fourth_power = Mul(second_power, second_power)
    ground_weight = Mul(second_power, tint)
    cell_gain = Sum(one, ground_weight, ground_weight, ground_weight)""",
    "airlight_weight = Sub(one, cell_gain)": """
    full_weight = Sub(one, cell_gain)
    airlight_weight = Mul(full_weight, omega)""",
}


def write_sky_model(path):
    """Write the model file, and return `path`."""
    graph = synthetic_models.FIELD_GRAPH
    for old, new in REPLACEMENTS.items():
        assert old in graph
        graph = graph.replace(old, new)
    return synthetic_models.write_synthetic_model(path, graph, synthetic_models.FIELD_INTERFACE)
