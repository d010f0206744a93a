"""The transmission, haze-removal and refinement subnetworks (sections III-B to III-E3)."""

from collections.abc import Mapping

import keras
from keras import KerasTensor, layers, ops

from drnet.config import Config

REFINER_PREFIX = "refine_"  # Of the names of the generator's layers.
TANH_SCALE = 0.58  # Above 0.5, so that the generator reaches 0 and 1 with finite logits.
REFINER_RESIDUAL_SCALE = 0.1  # Keeps an untrained generator close to the identity.
DISCRIMINATOR_LEVEL_COUNT = 4
DISCRIMINATOR_KERNEL_SIZE = 4  # In pixels.
DISCRIMINATOR_NEGATIVE_SLOPE = 0.2
DCGAN_POSITION_COUNT = 16  # DCGAN's last layer sums over a 4×4 feature map.


def build_dehazer(config: Config) -> keras.Model:
    """Build the transmission and haze-removal subnetworks (sections III-B and III-C).

    Returns:
        A model that maps N×H×W×3 hazy images in [0, 1] to float32 outputs. "clear" is N×H×W×3 and
        unclipped: F_d(X) + X of equation 8. With `config.transmission`, there are also "coarse"
        and "transmission", N×H×W×1 in [0, 1]: F_cs(X) of equation 3 and F_fs(X) of equation 4.
    """
    hazy = keras.Input((None, None, 3), name="hazy")
    centred = _centre_values(hazy)
    outputs = {}
    removal_input = centred
    if config.transmission:
        coarse = _predict_coarse_transmission(centred, config.transmission_filters)
        fine = _predict_fine_transmission(centred, coarse, config.transmission_filters)
        outputs = {"coarse": coarse, "transmission": fine}
        removal_input = layers.Concatenate()([centred, _centre_values(fine)])
    outputs["clear"] = layers.Add(dtype="float32")([hazy, _predict_residual(removal_input, config)])
    return keras.Model(hazy, outputs, name="drnet")


def build_drnet(config: Config) -> keras.Model:
    """Build the frozen dehazer, followed by the refinement's generator (section III-D).

    Returns:
        A model with the outputs of `build_dehazer`, except that "clear" is the refined image,
        G(F_c(x)) of equations 10 and 11. "dehazed" is F_c(x), N×H×W×3 and clipped to [0, 1].
    """
    dehazer = build_dehazer(config)
    dehazer.trainable = False
    outputs = dict(dehazer.output)
    outputs["dehazed"] = ops.clip(outputs["clear"], 0.0, 1.0)
    outputs["clear"] = _refine_images(outputs["dehazed"], config)
    return keras.Model(dehazer.input, outputs, name="drnet")


def build_discriminator(config: Config) -> keras.Model:
    """Build D of equation 10: DCGAN's discriminator, with global pooling so that any size works.

    Returns:
        A model that maps N×H×W×3 images in [0, 1] to N×1 float32 logits.
    """
    images = keras.Input((None, None, 3))
    x = _centre_values(images)
    for level in range(DISCRIMINATOR_LEVEL_COUNT):
        is_normalized = level > 0
        x = layers.Conv2D(
            config.discriminator_filters * 2**level,
            DISCRIMINATOR_KERNEL_SIZE,
            strides=2,
            padding="same",
            use_bias=not is_normalized,
            name=f"judge_{level}",
        )(x)
        if is_normalized:
            x = layers.BatchNormalization(name=f"judge_{level}_norm")(x)
        x = layers.LeakyReLU(DISCRIMINATOR_NEGATIVE_SLOPE)(x)
    pooled = DCGAN_POSITION_COUNT * layers.GlobalAveragePooling2D()(x)
    logits = layers.Dense(1, dtype="float32", name="judge_score")(pooled)
    return keras.Model(images, logits, name="discriminator")


def describe_interface(network: keras.Model, config: Config) -> dict[str, object]:
    """Return the model file's `interface` for a network from `build_dehazer` or `build_drnet`."""
    kernels = [weight for weight in network.weights if weight.ndim == 4]
    receptive_field_radius = sum(kernel.shape[0] // 2 for kernel in kernels)
    # Above the training size, the receptive field covers too little of the scene, and the result
    # becomes uneven.
    working_pixels = config.width * config.height
    return {"kind": "image", "reach": receptive_field_radius, "working_pixels": working_pixels}


def split_weights[Weight](
    weights: Mapping[str, Weight],
) -> tuple[dict[str, Weight], dict[str, Weight]]:
    """Split `weights`, which are keyed by path, into the dehazer's and the refiner's."""
    dehazer_weights = {}
    refiner_weights = {}
    for path, weight in weights.items():
        if path.startswith(REFINER_PREFIX):
            refiner_weights[path] = weight
        else:
            dehazer_weights[path] = weight
    return dehazer_weights, refiner_weights


def _predict_coarse_transmission(hazy: KerasTensor, filters: int) -> KerasTensor:
    """Apply F_cs of equation 3, with the kernel sizes of section III-E3."""
    x = _convolve(hazy, filters, 11, "coarse_1")
    x = _convolve(x, filters, 9, "coarse_2")
    x = _convolve(x, filters, 7, "coarse_3")
    return _apply_transmission_head(x, 5, "coarse_4")


def _predict_fine_transmission(hazy: KerasTensor, coarse: KerasTensor, filters: int) -> KerasTensor:
    """Apply F_fs of equation 4, with the kernel sizes of section III-E3."""
    x = _convolve(hazy, filters, 7, "fine_1")
    x = layers.Concatenate()([x, _centre_values(coarse)])
    x = _convolve(x, filters, 5, "fine_2")
    x = _convolve(x, filters, 3, "fine_3")
    return _apply_transmission_head(x, 1, "fine_4")


def _predict_residual(x: KerasTensor, config: Config) -> KerasTensor:
    """Apply F_d of equation 8. Each block concatenates its first and last feature maps."""
    for block in range(1, config.removal_blocks + 1):
        first_features = _convolve(x, config.removal_filters, 3, f"removal_{block}_1")
        x = first_features
        for layer in range(2, config.block_layers + 1):
            x = _convolve(x, config.removal_filters, 3, f"removal_{block}_{layer}")
        x = layers.Concatenate()([first_features, x])
    return _convolve(x, 3, 3, "residual", activation=None)


def _refine_images(dehazed: KerasTensor, config: Config) -> KerasTensor:
    """Apply G of equations 10 and 11, whose skip connections join symmetric layers."""
    x = _centre_values(dehazed)
    skips_by_layer: dict[int, KerasTensor] = {}
    for layer in range(1, config.refiner_layers):
        name = f"{REFINER_PREFIX}{layer}"
        x = layers.Conv2D(config.refiner_filters, 3, padding="same", use_bias=False, name=name)(x)
        x = ops.relu(layers.BatchNormalization(name=f"{name}_norm")(x))
        if layer in skips_by_layer:
            x = x + skips_by_layer[layer]
        skips_by_layer[config.refiner_layers - layer] = x
    # Batch normalization removes the image's brightness, and only this outermost skip connection
    # restores it. It is the inverse of the scaled tanh, so a residual of 0 returns `dehazed`.
    input_logits = 0.5 * ops.log((TANH_SCALE - 0.5 + dehazed) / (TANH_SCALE + 0.5 - dehazed))
    residual = _convolve(x, 3, 3, f"{REFINER_PREFIX}output", activation=None)
    logits = layers.Add(dtype="float32")([input_logits, REFINER_RESIDUAL_SCALE * residual])
    return 0.5 + TANH_SCALE * ops.tanh(logits)


def _apply_transmission_head(x: KerasTensor, kernel_size: int, name: str) -> KerasTensor:
    logits = _convolve(x, 1, kernel_size, name, activation=None)
    return layers.Activation("sigmoid", dtype="float32")(logits)


def _convolve(
    x: KerasTensor, filters: int, kernel_size: int, name: str, activation: str | None = "relu"
) -> KerasTensor:
    return layers.Conv2D(filters, kernel_size, padding="same", activation=activation, name=name)(x)


def _centre_values(x: KerasTensor) -> KerasTensor:
    """Map [0, 1] to [-1, 1]."""
    return layers.Rescaling(2.0, offset=-1.0)(x)
