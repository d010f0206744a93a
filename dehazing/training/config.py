"""Settings that every trainer has. Each model extends them, and each field becomes a flag."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from dehazing.errors import DehazingError
from dehazing.io.paths import expand_home

type FlagValue = bool | int | float | str

PRECISIONS = ("auto", "float32", "mixed_bfloat16", "mixed_float16")


def define_setting[Value](
    default: Value,
    description: str,
    *,
    low: float | None = None,
    high: float | None = None,
    choices: tuple[str, ...] = (),
    paths: bool = False,
) -> Value:
    """Define a config field.

    Args:
        default: The default value. Its type is the flag's type.
        description: The flag's help text.
        low: The smallest valid value.
        high: The largest valid value.
        choices: The valid values of a string.
        paths: Whether the value is a comma-separated list of paths.
    """
    metadata = {"help": description, "low": low, "high": high, "choices": choices, "paths": paths}
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class TrainingConfig:
    """The settings of the training loop and the optimizer. Construction validates them."""

    data: str = define_setting(
        "",
        "nyu_depth_v2_labeled.mat, tfds:NAME, or a directory: of rgb/ and depth/, of hazy/ and "
        "gt/, in RESIDE's layout, or of clear photos. Empty downloads NYU.",
        paths=True,
    )
    workdir: str = define_setting("", "Directory for checkpoints, logs and model.onnx.", paths=True)
    init_from: str = define_setting(
        "", "A model to start from: a name, a file or a workdir.", paths=True
    )
    seed: int = define_setting(0, "Seeds the weights, the batches and the haze.", low=0)
    steps: int = define_setting(100_000, "Total number of updates.", low=1)
    batch_size: int = define_setting(16, "Images in one update, over all devices.", low=1)
    optimizer: str = define_setting("adam", "The update rule.", choices=("adam", "muon"))
    learning_rate: float = define_setting(2e-4, "The peak learning rate.", low=0)
    schedule: str = define_setting(
        "constant", "The learning rate schedule after warm-up.", choices=("constant", "cosine")
    )
    warmup_steps: int = define_setting(
        0, "Steps over which the learning rate rises from zero.", low=0
    )
    beta_1: float = define_setting(0.9, "Momentum.", low=0, high=1)
    beta_2: float = define_setting(0.999, "Adam's decay of squared gradients.", low=0, high=1)
    clip_norm: float = define_setting(
        0.0, "Maximum global norm of the gradient; 0 disables clipping.", low=0
    )
    weight_decay: float = define_setting(0.0, "Decoupled decay of convolution kernels.", low=0)
    precision: str = define_setting(
        "auto", "Keras dtype policy; auto selects the fastest.", choices=PRECISIONS
    )
    xla: str = define_setting(
        "auto", "Compile with XLA; auto enables it on a GPU.", choices=("auto", "on", "off")
    )
    devices: int = define_setting(
        1, "GPUs that share each batch. With TF_CONFIG, all workers' GPUs are used.", low=1
    )
    log_every: int = define_setting(50, "Steps between TensorBoard summaries.", low=1)
    checkpoint_every: int = define_setting(500, "Steps between checkpoints.", low=1)
    validate_every: int = define_setting(5000, "Steps between validations.", low=1)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            _validate_field(field, value)
            object.__setattr__(self, field.name, self._expand_paths(field.name, value))

    def get_smallest_batch_size(self) -> int:
        """Return the smallest batch size of all the run's stages."""
        return self.batch_size

    def get_flags_without_directories(self) -> dict[str, FlagValue]:
        """Return the flags by name, with each path reduced to its last component."""
        flags = dataclasses.asdict(self)
        return {name: self.strip_directories(name, value) for name, value in flags.items()}

    def strip_directories(self, name: str, value: FlagValue) -> FlagValue:
        """Return the `value` of flag `name`, with each path reduced to its last component."""
        if not self._is_path_flag(name):
            return value
        return ",".join(Path(path).name for path in str(value).split(","))

    def find_changed_flags(self, stored_flags: Mapping[str, FlagValue]) -> dict[str, FlagValue]:
        """Return the `stored_flags` whose values differ from this config's.

        `workdir` is excluded, and so are the flags that only one of two versions defines.
        """
        changed_flags = {}
        for name, value in dataclasses.asdict(self).items():
            stored_value = self._expand_paths(name, stored_flags.get(name, value))
            if stored_value != value and name != "workdir":
                changed_flags[name] = stored_value
        return changed_flags

    def find_new_flags(self, stored_flags: Mapping[str, FlagValue]) -> dict[str, FlagValue]:
        """Return this config's values of the flags that `stored_flags` lacks."""
        flags = dataclasses.asdict(self)
        return {name: value for name, value in flags.items() if name not in stored_flags}

    def with_stored_flags(self, stored_flags: Mapping[str, FlagValue]) -> Self:
        """Return a copy in which `stored_flags` replace the changed flags."""
        # A type checker cannot match names that are known only at run time to their fields' types.
        changed_flags: dict[str, Any] = self.find_changed_flags(stored_flags)
        return dataclasses.replace(self, **changed_flags)

    def _expand_paths(self, name: str, value: FlagValue) -> FlagValue:
        return expand_home_in_list(str(value)) if self._is_path_flag(name) else value

    def _is_path_flag(self, name: str) -> bool:
        field = self.__dataclass_fields__.get(name)
        return field is not None and field.metadata["paths"]


def expand_home_in_list(paths: str) -> str:
    """Expand `~` in each comma-separated path, which a shell does not do in `--flag=~/x`."""
    return ",".join(expand_home(path) for path in paths.split(","))


def override_default[Value](parent: type[TrainingConfig], name: str, default: Value) -> Value:
    """Redefine the field `name` of `parent` with another `default`, for a subclass."""
    return dataclasses.field(default=default, metadata=parent.__dataclass_fields__[name].metadata)


def _validate_field(field: dataclasses.Field, value: FlagValue) -> None:
    choices = field.metadata["choices"]
    low = field.metadata["low"]
    high = field.metadata["high"]
    if choices and value not in choices:
        raise DehazingError(f"--{field.name} must be one of {', '.join(choices)}, not {value}")
    # The negated comparisons also reject NaN.
    if low is not None and not value >= low:
        raise DehazingError(f"--{field.name} must be at least {low}, not {value}")
    if high is not None and not value <= high:
        raise DehazingError(f"--{field.name} must be at most {high}, not {value}")
