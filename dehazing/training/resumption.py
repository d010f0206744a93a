"""Checks that a command can resume a workdir, and describes how its flags differ from the run's."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypedDict

from dehazing.errors import DehazingError
from dehazing.models.model_files import ModelFile
from dehazing.training.checkpoints import CHECKPOINT_NAME, RECORD_NAME, Record, read_record
from dehazing.training.config import FlagValue, TrainingConfig, expand_home_in_list


class FlagChange(TypedDict):
    """One entry of `flag_changes` in run.json."""

    step: int
    flag: str
    old: FlagValue
    new: FlagValue


def read_resumed_record(config: TrainingConfig) -> Record:
    """Return the record of the run that `config` resumes, or {} if there is none.

    Raise DehazingError if the run resumes, and did not start from `config.init_from`.
    """
    workdir = Path(config.workdir)
    if not (workdir / CHECKPOINT_NAME).exists():
        return {}
    record_path = workdir / RECORD_NAME
    record = read_record(record_path) if record_path.exists() else {}
    if config.init_from and not _has_parent(record, config.init_from):
        raise DehazingError(
            f"--init_from={config.init_from} cannot apply: {workdir} has a checkpoint of a run "
            "that did not start from it. Omit --init_from to resume, or pass a new --workdir"
        )
    return record


def describe_resumption(
    config: TrainingConfig,
    step: int,
    changes: Sequence[FlagChange],
    new_flags: Mapping[str, FlagValue],
) -> str:
    """Return the message of a run that resumes at `step`.

    `new_flags` has the current values of the flags that the run's record lacks.
    """
    is_finished = step >= config.steps
    heading_suffix = ", not applied:" if is_finished else ":"
    lines = [f"Resuming {config.workdir} from step {step}."]
    if is_finished:
        lines[0] += f" No steps remain of --steps={config.steps}."
    if config.init_from:
        lines.append(f"The weights come from the checkpoint, not --init_from={config.init_from}.")
    if changes:
        lines.append(f"Changed flags{heading_suffix}")
        for change in changes:
            lines.append(f"  --{change['flag']}: {change['old']!r} -> {change['new']!r}")
    if new_flags:
        lines.append(f"Flags added since the version that wrote {RECORD_NAME}{heading_suffix}")
        for name, value in new_flags.items():
            lines.append(f"  --{name}: {value!r}")
    return "\n".join(lines)


def _has_parent(record: Record, init_from: str) -> bool:
    if not record:
        return False
    # The original command must resume even if the parent has since been removed or retrained.
    if init_from == expand_home_in_list(record["config"].get("init_from", "")):
        return True
    return record["parent"] is not None and ModelFile(init_from).metadata == record["parent"]
