"""Settings for realistic haze. This module does not import TensorFlow."""

import dataclasses

from dehazing.training.config import define_setting


def define_probability(default: float, subject: str) -> float:
    """Define a config field in [0, 1], whose help text is "Fraction of `subject`."."""
    return define_setting(default, f"Fraction of {subject}.", low=0, high=1)


@dataclasses.dataclass(frozen=True)
class SynthesisConfig:
    """The probability of each effect on a synthetic sample; 0 disables the effect."""

    deep_share: float = define_probability(0.3, "photos in deep fog, which hides the sky")
    night_share: float = define_probability(0.45, "photos in deep fog with dim, tinted airlight")
    blue_share: float = define_probability(0.26, "photos outside deep fog with blue distance haze")
    loose_share: float = define_probability(0.0, "thin hazes that follow a blurred, noisy depth")
    plain_share: float = define_probability(0.45, "photos that are desaturated and brightened")
    skyline_share: float = define_probability(0.12, "photos without sky that get a synthetic one")
    foreground_share: float = define_probability(0.2, "photos with a near object pasted in")
    patchy_share: float = define_probability(0.08, "samples with non-homogeneous haze")
    dusk_share: float = define_probability(
        0.07, "samples outside deep fog with dim, tinted airlight"
    )
    ridge_probability: float = define_probability(
        0.0, "photos in blue distance haze that get far ridges behind the skyline"
    )
    dust_probability: float = define_probability(
        0.0, "photos under the yellow or orange airlight of dust"
    )
    backlight_probability: float = define_probability(
        0.0, "photos whose airlight is brightest near the sun"
    )
    glow_probability: float = define_probability(
        0.0, "dark photos under night haze that glows around lamps"
    )
    exposure_share: float = define_probability(0.5, "samples with changed exposure and colour")
    noise_share: float = define_probability(0.25, "samples with sensor noise")
    compression_share: float = define_probability(0.25, "samples with compression artefacts")
    clear_share: float = define_probability(0.04, "samples without haze, whose target is the input")
