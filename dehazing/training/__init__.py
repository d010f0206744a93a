"""The code that all trainers share. No other part of `dehazing` may import TensorFlow."""
