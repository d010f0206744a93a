"""hazefield's configuration."""

import dataclasses

from dehazing.errors import DehazingError
from dehazing.training.config import define_setting, override_default
from dehazing.training.data.config import MixtureConfig
from dehazing.training.synthesis.config import define_probability

SIZE_MULTIPLE = 32  # In pixels: the total stride of the backbone and of the U-Nets.


@dataclasses.dataclass(frozen=True)
class Config(MixtureConfig):
    """The settings of the network, its data and its losses. Each is a flag of `hazefield.train`."""

    steps: int = override_default(MixtureConfig, "steps", 12_000)
    batch_size: int = override_default(MixtureConfig, "batch_size", 24)
    optimizer: str = override_default(MixtureConfig, "optimizer", "muon")
    learning_rate: float = override_default(MixtureConfig, "learning_rate", 0.001)
    schedule: str = override_default(MixtureConfig, "schedule", "cosine")
    warmup_steps: int = override_default(MixtureConfig, "warmup_steps", 100)
    beta_2: float = override_default(MixtureConfig, "beta_2", 0.99)
    clip_norm: float = override_default(MixtureConfig, "clip_norm", 1.0)
    weight_decay: float = override_default(MixtureConfig, "weight_decay", 0.05)
    validate_every: int = override_default(MixtureConfig, "validate_every", 1500)
    even_haze: bool = override_default(MixtureConfig, "even_haze", False)
    attenuation_min: float = override_default(MixtureConfig, "attenuation_min", 0.4)
    attenuation_max: float = override_default(MixtureConfig, "attenuation_max", 1.8)
    clear_share: float = override_default(MixtureConfig, "clear_share", 0.05)
    deep_share: float = override_default(MixtureConfig, "deep_share", 0.24)
    night_share: float = override_default(MixtureConfig, "night_share", 0.4)
    foreground_share: float = override_default(MixtureConfig, "foreground_share", 0.1)
    transplant_share: float = override_default(MixtureConfig, "transplant_share", 0.75)
    soft_share: float = override_default(MixtureConfig, "soft_share", 0.08)
    sharp_share: float = override_default(MixtureConfig, "sharp_share", 0.45)
    loose_share: float = override_default(MixtureConfig, "loose_share", 0.5)
    ridge_probability: float = override_default(MixtureConfig, "ridge_probability", 0.5)
    dust_probability: float = override_default(MixtureConfig, "dust_probability", 0.07)
    backlight_probability: float = override_default(MixtureConfig, "backlight_probability", 0.08)
    glow_probability: float = override_default(MixtureConfig, "glow_probability", 0.7)
    photos_weight: float = override_default(MixtureConfig, "photos_weight", 10.0)

    border_share: float = define_probability(0.06, "photos with black bars or a white frame")
    caption_share: float = define_probability(0.08, "photos with a line of text")
    monochrome_probability: float = define_probability(0.03, "samples converted to monochrome")
    haze_free: str = define_setting(
        "", "Directories of photos that the model must not change, comma-separated.", paths=True
    )
    haze_free_weight: float = define_setting(
        2.0, "Batch weight of haze-free photos and graphics.", low=0
    )
    unpaired: str = define_setting(
        "", "Directories of real hazy photos without ground truth, comma-separated.", paths=True
    )
    unpaired_weight: float = define_setting(2.0, "Batch weight of --unpaired photos.", low=0)

    size: int = define_setting(224, "Side of the network's input thumbnail, in pixels.", low=64)
    backbone_weights: str = define_setting(
        "",
        "Path of timm's MobileNetV3-Small .safetensors file; if empty, it is downloaded.",
        paths=True,
    )

    ssim_weight: float = define_setting(0.22, "Weight of the SSIM loss.", low=0)
    density_weight: float = define_setting(
        0.05, "Weight of the density loss on synthetic haze.", low=0
    )
    transmission_weight: float = define_setting(
        0.05, "Weight of the transmission loss on synthetic haze.", low=0
    )
    curve_weight: float = define_setting(
        0.02, "Weight of the tone curve's loss on synthetic haze.", low=0
    )
    first_pass_weight: float = define_setting(0.2, "Weight of the first pass's RMS loss.", low=0)
    prior_weight: float = define_setting(
        0.8, "Weight of the prior losses on --unpaired photos.", low=0
    )
    size_weight: float = define_setting(
        2.0, "Weight of the consistency loss between a photo and its low-resolution copy.", low=0
    )
    framing_weight: float = define_setting(
        0.6, "Weight of the consistency loss between a hazy photo and its crop.", low=0
    )
    gate_weight: float = define_setting(
        0.02, "Weight of the loss on classifying photos as hazy or clear.", low=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size % SIZE_MULTIPLE != 0:
            raise DehazingError(f"--size must be a multiple of {SIZE_MULTIPLE}, not {self.size}")
