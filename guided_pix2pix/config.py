"""The guided pix2pix's configuration. The defaults are the paper's (section 4.1, Algorithm 1)."""

import dataclasses

from dehazing.training.config import define_setting, override_default
from dehazing.training.data.config import MixtureConfig

GUIDANCE_MODES = ("none", "input", "pipeline")
ADVERSARIAL_LOSSES = ("least_squares", "log")


@dataclasses.dataclass(frozen=True)
class Config(MixtureConfig):
    """The settings of both networks and their losses. Each is a flag of `guided_pix2pix.train`."""

    batch_size: int = override_default(MixtureConfig, "batch_size", 1)
    beta_1: float = override_default(MixtureConfig, "beta_1", 0.5)
    attenuation_max: float = override_default(MixtureConfig, "attenuation_max", 1.8)

    size: int = define_setting(256, "Side of the training images, in pixels.", low=32)
    working_size: int = define_setting(
        256, "Photos with more pixels than this squared are dehazed on a reduced copy.", low=32
    )
    smallest_view: float = define_setting(
        1.0, "Minimum fraction of each side that a training crop covers.", low=0.1, high=1
    )
    guidance: str = define_setting(
        "pipeline",
        "Where the high-frequency components enter the generator (Table 3).",
        choices=GUIDANCE_MODES,
    )
    filters: int = define_setting(16, "Filters in the generator's first layer.", low=2)
    discriminator_filters: int = define_setting(
        16, "Filters in the discriminator's first layer.", low=1
    )
    discriminator_learning_rate: float = define_setting(
        2e-4, "Learning rate of the discriminator, which always uses Adam.", low=0
    )
    adversarial_loss: str = define_setting(
        "least_squares",
        "The GAN loss: Algorithm 1 uses least squares, and equation 5 the log loss.",
        choices=ADVERSARIAL_LOSSES,
    )
    pixel_weight: float = define_setting(100.0, "λ, the weight of the L1 loss.", low=0)
    perceptual_weight: float = define_setting(0.001, "μ, the weight of the VGG16 loss.", low=0)
    perceptual_every: int = define_setting(
        1, "Compute the VGG16 loss every N steps, with a weight of N times μ.", low=1
    )
    vgg_weights: str = define_setting(
        "", "Path of timm's VGG16 .safetensors file; if empty, it is downloaded.", paths=True
    )
