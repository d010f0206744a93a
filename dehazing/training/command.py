"""The command line of each model's train.py, with one flag for each config field."""

import dataclasses
import pkgutil
from collections.abc import Callable
from typing import NoReturn

from absl import flags

from dehazing.app import runner
from dehazing.errors import DehazingError
from dehazing.training.config import TrainingConfig
from dehazing.training.startup import start_tensorflow

FLAG_DEFINERS: dict[type, Callable[..., flags.FlagHolder]] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
}


def define_config_flags(config_type: type[TrainingConfig]) -> flags.FlagValues:
    """Return a new registry with one flag for each field of `config_type`."""
    flag_values = flags.FlagValues()
    for field in dataclasses.fields(config_type):
        help_text = field.metadata["help"]
        if choices := field.metadata["choices"]:
            help_text += f" One of {', '.join(choices)}."
        define_flag = FLAG_DEFINERS.get(type(field.default), flags.DEFINE_string)
        define_flag(field.name, field.default, help_text, flag_values=flag_values)
    return flag_values


def run(config_type: type[TrainingConfig], train: str, usage: str | None) -> NoReturn:
    """Parse the command line into a config, call a training function with it, and exit.

    Args:
        config_type: The config class, whose fields become the flags.
        train: The function's name, as "module:function". It is imported only after parsing, so
            that `--help` and invalid flags do not wait for TensorFlow.
        usage: The text that `--help` prints before the flags.
    """
    flag_values = define_config_flags(config_type)

    def main(arguments: list[str]) -> None:
        if arguments:
            raise DehazingError(f"unexpected argument {arguments[0]} (see --help)")
        values = flag_values.flag_values_dict()
        field_names = [field.name for field in dataclasses.fields(config_type)]
        config = config_type(**{name: values[name] for name in field_names})
        if not config.workdir:
            raise DehazingError("--workdir is required")
        start_tensorflow(single_images=config.get_smallest_batch_size() <= config.devices)
        pkgutil.resolve_name(train)(config)

    runner.run_command(main, flag_values, usage)
