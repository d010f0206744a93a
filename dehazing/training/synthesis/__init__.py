"""Haze synthesis in stateless TensorFlow ops, so that it runs inside the compiled step.

Tensors are float32, and images are RGB. A constant named `*_RANGE` holds the bounds of a random
draw. A `*_LOG_TINT` is the natural logarithm of an RGB gain. A batch depends on the order of the
draws from its `StatelessRng`, so reordering them changes the result of a seeded run.
"""
