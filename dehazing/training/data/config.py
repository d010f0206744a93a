"""Settings for mixed sources. This module does not import TensorFlow."""

import dataclasses
import math

from dehazing.datasets.benchmarks import PAPER_AIRLIGHT_RANGE, PAPER_BETA_RANGE
from dehazing.errors import DehazingError
from dehazing.training.config import TrainingConfig, define_setting
from dehazing.training.synthesis.config import SynthesisConfig, define_probability


def split_list(names: str) -> list[str]:
    """Split a comma-separated flag value, and drop empty items."""
    return [name for name in names.split(",") if name]


@dataclasses.dataclass(frozen=True)
class MixtureConfig(SynthesisConfig, TrainingConfig):
    """The data sets of a run, their weights in a batch, and their augmentation."""

    transplant_share: float = define_probability(
        0.65, "pairs whose haze is transferred to another image"
    )
    soft_share: float = define_probability(0.0, "samples that are downscaled and upscaled again")
    sharp_share: float = define_probability(0.0, "samples that are sharpened")
    even_haze: bool = define_setting(
        True, "Use the papers' homogeneous haze on scenes, and do not augment pairs."
    )
    airlight_min: float = define_setting(
        PAPER_AIRLIGHT_RANGE[0], "Lowest airlight of homogeneous haze.", low=0, high=1
    )
    airlight_max: float = define_setting(
        PAPER_AIRLIGHT_RANGE[1], "Highest airlight of homogeneous haze.", low=0, high=1
    )
    attenuation_min: float = define_setting(
        PAPER_BETA_RANGE[0], "Lowest attenuation β on scenes.", low=0
    )
    attenuation_max: float = define_setting(
        PAPER_BETA_RANGE[1], "Highest attenuation β on scenes.", low=0
    )
    validation: str = define_setting(
        "", "A directory of pairs that replaces all other validation sets.", paths=True
    )
    validation_draws: int = define_setting(1, "Hazy versions of each validation scene.", low=1)

    scenes: str = define_setting(
        "", "More directories of rgb/ and depth/, comma-separated.", paths=True
    )
    depth_scales: str = define_setting(
        "",
        "For each of --scenes, the stored depth at which the optical density is β; "
        "0 or empty is each scene's maximum, as for --data.",
    )
    photos: str = define_setting("", "Directories of clear photos, comma-separated.", paths=True)
    skies: str = define_setting(
        "", "A directory of sky masks, each named like its photo.", paths=True
    )
    inverse_depths: str = define_setting(
        "",
        "A directory of inverse depth maps (near is bright), each named like its photo.",
        paths=True,
    )
    pairs: str = define_setting(
        "", "Directories that contain hazy/ and gt/, comma-separated.", paths=True
    )
    scenes_weight: float = define_setting(6.0, "Weight in a batch of scenes with depth.", low=0)
    photos_weight: float = define_setting(7.0, "Weight in a batch of clear photos.", low=0)
    pairs_weight: float = define_setting(4.0, "Weight in a batch of pairs.", low=0)
    cache_gb: float = define_setting(
        4.0, "Memory for cached samples, in GB; the rest stream from their files.", low=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        ranges = {"airlight": self.airlight_range, "attenuation": self.attenuation_range}
        for name, (minimum, maximum) in ranges.items():
            if minimum > maximum:
                raise DehazingError(f"--{name}_min={minimum} exceeds --{name}_max={maximum}")
        self.parse_depth_scales()

    def parse_depth_scales(self) -> dict[str, float]:
        """Map each directory of --scenes to its depth scale. It is empty without --depth_scales."""
        if not self.depth_scales:
            return {}
        try:
            scales = [float(text or 0) for text in self.depth_scales.split(",")]
        except ValueError as error:
            raise DehazingError(f"--depth_scales={self.depth_scales}: expected numbers") from error
        directories = split_list(self.scenes)
        if len(scales) != len(directories) or not all(0 <= scale < math.inf for scale in scales):
            raise DehazingError(
                f"--depth_scales={self.depth_scales}: expected one non-negative number for each "
                f"of the {len(directories)} directories of --scenes"
            )
        return dict(zip(directories, scales, strict=True))

    @property
    def airlight_range(self) -> tuple[float, float]:
        """The bounds of the airlight of homogeneous haze."""
        return self.airlight_min, self.airlight_max

    @property
    def attenuation_range(self) -> tuple[float, float]:
        """The bounds of β on scenes."""
        return self.attenuation_min, self.attenuation_max
