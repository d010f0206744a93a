"""DR-Net's configuration. The defaults are the paper's (section III-E)."""

import dataclasses

from dehazing.datasets.benchmarks import TABLE1_DRAW_COUNT, TABLE1_SIZE
from dehazing.errors import DehazingError
from dehazing.training.config import define_setting, override_default
from dehazing.training.data.config import MixtureConfig


@dataclasses.dataclass(frozen=True)
class Config(MixtureConfig):
    """The settings of all three training stages. Each field is a flag of `drnet.train`."""

    width: int = define_setting(TABLE1_SIZE[0], "Scenes are resized to this width.", low=16)
    height: int = define_setting(TABLE1_SIZE[1], "Scenes are resized to this height.", low=16)
    crop: int = define_setting(
        0, "Side of the randomly flipped square training crops; 0 uses whole scenes.", low=0
    )
    validation_draws: int = override_default(MixtureConfig, "validation_draws", TABLE1_DRAW_COUNT)

    transmission: bool = define_setting(
        True, "Include the transmission subnetwork; --notransmission is section IV-E's ablation."
    )
    transmission_filters: int = define_setting(16, "Filters per transmission layer.", low=1)
    removal_filters: int = define_setting(32, "Filters per haze-removal layer.", low=1)
    removal_blocks: int = define_setting(3, "Blocks in the haze-removal subnetwork.", low=1)
    block_layers: int = define_setting(3, "Layers per haze-removal block.", low=2)

    ssim_window: int = define_setting(13, "Side of the SSIM loss's window; must be odd.", low=1)
    ssim_c1: float = define_setting(0.02, "C1 of equation 5.", low=0)
    ssim_c2: float = define_setting(0.03, "C2 of equation 5.", low=0)

    refine_hazy: str = define_setting(
        "", "Directory of real hazy photos, for the refinement.", paths=True
    )
    refine_clear: str = define_setting(
        "", "Directory of vivid, clear photos, for the refinement.", paths=True
    )
    dehazer: str = define_setting("", "Skip the dehazing stage, and refine this model.", paths=True)
    refine_warmup_steps: int = define_setting(
        5000, "Refinement steps on the MSE and SSIM losses alone.", low=1
    )
    refine_steps: int = define_setting(
        20_000, "Adversarial refinement steps after the warm-up.", low=1
    )
    refine_batch_size: int = define_setting(
        8, "Number of hazy photos, and of clear photos, in a refinement step.", low=1
    )
    refine_learning_rate: float = define_setting(2e-4, "Learning rate of the refinement.", low=0)
    refine_width: int = define_setting(640, "Refinement photos are resized to this width.", low=16)
    refine_height: int = define_setting(
        480, "Refinement photos are resized to this height.", low=16
    )
    refine_crop: int = define_setting(0, "As --crop, for the refinement.", low=0)
    refiner_layers: int = define_setting(10, "Layers in the refinement's generator.", low=2)
    refiner_filters: int = define_setting(32, "Filters per layer of that generator.", low=1)
    discriminator_filters: int = define_setting(
        64, "Filters in the discriminator's first layer.", low=1
    )
    adversarial_weight: float = define_setting(1e-3, "Weight of L_GAN in equation 12.", low=0)

    def get_smallest_batch_size(self) -> int:
        """Return the smallest batch size of any stage."""
        return min(self.batch_size, self.refine_batch_size)

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_crop_size("crop", self.crop, self.width, self.height)
        _check_crop_size("refine_crop", self.refine_crop, self.refine_width, self.refine_height)
        if self.ssim_window % 2 == 0:
            raise DehazingError(f"--ssim_window must be odd, not {self.ssim_window}")
        is_refinement_requested = self.refine_hazy or self.refine_clear or self.dehazer
        has_refinement_data = self.refine_hazy and self.refine_clear
        if is_refinement_requested and not has_refinement_data:
            raise DehazingError("the refinement needs both --refine_hazy and --refine_clear")


def _check_crop_size(flag: str, crop_size: int, width: int, height: int) -> None:
    if crop_size > min(width, height):
        raise DehazingError(f"--{flag}={crop_size} exceeds the image size of {width}×{height}")
