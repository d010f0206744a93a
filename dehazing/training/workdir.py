"""A run's directory: its checkpoint, exported model, logs, and the record of their origin."""

import contextlib
import copy
import dataclasses
import functools
import hashlib
import json
import math
import statistics
import tempfile
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path

import filelock

from dehazing.errors import DehazingError
from dehazing.io.paths import write_atomically
from dehazing.models.model_files import FORMAT_VERSION, WORKDIR_MODEL, ModelFile
from dehazing.pipeline.model import load
from dehazing.training import checkpoints, cluster
from dehazing.training.checkpoints import CHECKPOINT_NAME, RECORD_NAME, Record
from dehazing.training.config import TrainingConfig
from dehazing.training.device import precision_scope
from dehazing.training.export.onnx_file import Exporter
from dehazing.training.resumption import FlagChange, describe_resumption, read_resumed_record
from dehazing.training.summaries import Scores, Summaries, score_model
from dehazing.training.trainer import Trainer

BEST_DIRECTORY_NAME = "best"
MAX_COUNTED_PSNR = 40  # dB. Clear photos score far higher, and would dominate the mean.
RECORDED_LIBRARIES = ("dehazing", "tensorflow", "keras", "numpy", "tf2onnx")


class Workdir:
    """The files of one run. Every process of a cluster reads them, and only the chief writes."""

    def __init__(self, config: TrainingConfig, trainer: Trainer) -> None:
        self.path = Path(config.workdir)
        self._config = config
        self._trainer = trainer
        self._is_chief = cluster.get_cluster(config.devices).is_chief
        self._parent: Record | None = None
        self._flag_changes: list[FlagChange] = []
        self._resumed_record: Record = {}
        self._saved_step: int | None = None
        self._validated_step: int | None = None
        self._exporters: dict[TrainingConfig, Exporter] = {}

    def restore(self) -> int:
        """Load the checkpoint, or else the weights of `--init_from`. Return the step."""
        if (self.path / CHECKPOINT_NAME).exists():
            return self._resume()
        if self._config.init_from:
            parent = ModelFile(self._config.init_from)
            self._trainer.inherit_weights(parent)
            self._parent = parent.metadata
        else:
            self._trainer.initialize_weights()
        return 0

    def save(self, step: int) -> None:
        """Write the checkpoint, run.json and model.onnx."""
        if not self._is_chief:
            return
        record = self._build_record(step)
        variables = self._trainer.get_state()
        with self._write_record(self.path, record | {"validated_step": self._validated_step}):
            checkpoints.save_checkpoint(self.path / CHECKPOINT_NAME, variables, step)
        self._export_model(self.path, record)
        self._saved_step = step

    def log_scalars(self, values: Mapping[str, float], step: int) -> None:
        """Log `values`, whose keys are TensorBoard tags."""
        if self._is_chief:
            self._summaries.log_scalars(values, step)

    def log_settings(self, step: int) -> None:
        """Log the flags for TensorBoard."""
        if self._is_chief:
            self._summaries.log_settings(self._config.get_flags_without_directories(), step)

    def validate(self, step: int) -> str:
        """Score the weights, copy them to best/ if none scored higher, and describe the scores.

        Return "" without validation data, or if an earlier process has validated `step`.
        """
        if not (self._is_chief and self._trainer.data.validation) or step == self._validated_step:
            return ""
        record = self._build_record(step)
        if step == self._saved_step:
            scores, error_fractions = self._evaluate_model(self.path, record)
        else:
            # The workdir's model may have other weights. Saving at step 0 instead would make
            # a mistaken --init_from permanent.
            with tempfile.TemporaryDirectory() as directory:
                self._export_model(Path(directory), record)
                scores, error_fractions = self._evaluate_model(Path(directory), record)
        self._update_best(record, _compute_mean_psnr(scores))
        self._validated_step = step
        return _describe_scores(scores, error_fractions)

    def _evaluate_model(self, directory: Path, record: Record) -> tuple[Scores, dict[str, float]]:
        """Log and return the scores and decision errors of the exported model, which users run."""
        model_path = directory / WORKDIR_MODEL
        model = load(model_path)
        step = record["step"]
        data = self._trainer.data
        scores = self._summaries.log_validation(model, data.validation, step)
        input_size = record["interface"].get("size")
        self._summaries.log_dead_units(model_path, input_size, data.validation, step)
        error_fractions = self._summaries.log_decision_errors(
            model, data.validation, data.held_out_hazy_images, step
        )
        return scores, error_fractions

    def _resume(self) -> int:
        record = read_resumed_record(self._config)
        if record and record["architecture"] != self._trainer.name:
            raise DehazingError(f"{self.path} has another architecture: {record['architecture']}")
        step = self._load_checkpoint()

        changes: list[FlagChange] = []
        new_flags = {}
        if record:
            stored_flags = record["config"]
            init_from = stored_flags.get("init_from", "")
            self._config = dataclasses.replace(self._config, init_from=init_from)
            changes = [
                FlagChange(step=step, flag=name, old=old_value, new=getattr(self._config, name))
                for name, old_value in self._config.find_changed_flags(stored_flags).items()
            ]
            new_flags = self._config.find_new_flags(stored_flags)
            self._flag_changes = [*record.get("flag_changes", []), *changes]
            self._parent = record["parent"]
            self._validated_step = record.get("validated_step", step)
            self._resumed_record = record | {"step": step}
        if self._is_chief:
            print(describe_resumption(self._config, step, changes, new_flags), flush=True)
        return step

    def _load_checkpoint(self) -> int:
        """Assign the checkpoint's values to the trainer's variables, and return its step."""
        path = self.path / CHECKPOINT_NAME
        checkpoint = checkpoints.read_checkpoint(path)
        variables = self._trainer.get_state()
        values = self._trainer.migrate_values(
            checkpoint.values, checkpoint.format_version, variables
        )
        checkpoints.assign_variables(variables, values, path)
        return checkpoint.step

    def _build_record(self, step: int) -> Record:
        """Describe the current weights. A resumed run's flags count once it has made an update."""
        record = {
            "format_version": FORMAT_VERSION,
            "architecture": self._trainer.name,
            "interface": self._trainer.interface(),
            "config": dataclasses.asdict(self._config),
            "step": step,
            "precision": self._trainer.network.dtype_policy.name,
            "libraries": {name: metadata.version(name) for name in RECORDED_LIBRARIES},
            "parent": self._parent,
            "flag_changes": self._flag_changes,
        }
        stored_record = self._resumed_record
        if step != stored_record.get("step"):
            return record
        stored_flags = stored_record["config"]
        config = self._config.with_stored_flags(stored_flags)
        flags = dataclasses.asdict(config)
        return record | {
            "interface": self._copy_trainer(config).interface(),
            # New flags stay absent until an update has used them, so each resumption lists them.
            "config": {name: value for name, value in flags.items() if name in stored_flags},
            "precision": stored_record.get("precision"),
            "libraries": stored_record.get("libraries"),
            "flag_changes": stored_record.get("flag_changes", []),
        }

    def _update_best(self, record: Record, psnr: float) -> None:
        """Write best/ if `psnr` exceeds its score, or equals it after an interrupted write."""
        is_best_incomplete = not (self.path / BEST_DIRECTORY_NAME / RECORD_NAME).exists()
        if psnr > self._best_psnr or (psnr == self._best_psnr and is_best_incomplete):
            validation = {"psnr": psnr, "images": self._validation_digest}
            self._save_best(record | {"validation": validation})
            self._best_psnr = psnr

    def _save_best(self, record: Record) -> None:
        """Write best/. Its run.json, which states the score, is absent while the weights change."""
        directory = self.path / BEST_DIRECTORY_NAME
        (directory / RECORD_NAME).unlink(missing_ok=True)
        variables = self._trainer.get_state()
        with self._write_record(directory, record):
            checkpoints.save_checkpoint(directory / CHECKPOINT_NAME, variables, record["step"])
            self._export_model(directory, record)

    @functools.cached_property
    def _best_psnr(self) -> float:
        """The score of best/ on the current validation images.

        It comes from the model file, which is replaced atomically together with its weights.
        """
        path = self.path / BEST_DIRECTORY_NAME / WORKDIR_MODEL
        if not path.exists():
            return -math.inf
        record = ModelFile(path).metadata
        is_new_run = not (self.path / CHECKPOINT_NAME).exists()
        # An abandoned run left this model, and may have had another --init_from.
        if is_new_run and record["step"] == 0:
            return -math.inf
        validation = record.get("validation", {})
        if validation.get("images") == self._validation_digest:
            return float(validation["psnr"])
        return _compute_mean_psnr(score_model(load(path), self._trainer.data.validation))

    @functools.cached_property
    def _validation_digest(self) -> str:
        """A hash of the pixels, because flags change the synthetic haze but not the names."""
        digest = hashlib.sha256()
        for name, examples in self._trainer.data.validation.items():
            digest.update(name.encode())
            for example in examples:
                digest.update(example.hazy.tobytes())
                digest.update(example.clear.tobytes())
        return digest.hexdigest()

    @contextlib.contextmanager
    def _write_record(self, directory: Path, record: Record) -> Iterator[None]:
        """Replace run.json after the block has written the files that `record` describes."""
        with write_atomically(directory / RECORD_NAME) as temporary_path:
            temporary_path.write_text(json.dumps(record, indent=2))
            yield

    def _export_model(self, directory: Path, record: Record) -> None:
        config = self._config.with_stored_flags(record["config"])
        if config not in self._exporters:
            with precision_scope("float32"):
                self._exporters[config] = Exporter(self._copy_trainer(config).build_network())
        model_metadata = _strip_record_directories(record, config)
        exporter = self._exporters[config]
        exporter.save(directory / WORKDIR_MODEL, self._trainer.network, model_metadata)

    def _copy_trainer(self, config: TrainingConfig) -> Trainer:
        """Return a shallow copy whose `build_network` and `interface` follow `config`."""
        trainer = copy.copy(self._trainer)
        trainer.config = config
        return trainer

    @functools.cached_property
    def _summaries(self) -> Summaries:
        return Summaries(self.path)


def _strip_record_directories(record: Record, config: TrainingConfig) -> Record:
    """Return `record` without local directories, for a model file that may be distributed."""
    flag_changes = []
    for change in record["flag_changes"]:
        old_value = config.strip_directories(change["flag"], change["old"])
        new_value = config.strip_directories(change["flag"], change["new"])
        flag_changes.append(change | {"old": old_value, "new": new_value})
    return record | {"config": config.get_flags_without_directories(), "flag_changes": flag_changes}


def _describe_scores(scores: Scores, error_fractions: Mapping[str, float]) -> str:
    items = [f"{name} {mean['psnr']:.2f} dB / {mean['ssim']:.3f}" for name, mean in scores.items()]
    items += [f"{name} {fraction:.0%}" for name, fraction in error_fractions.items()]
    return ", ".join(items)


def _compute_mean_psnr(scores: Scores) -> float:
    return statistics.mean(min(score["psnr"], MAX_COUNTED_PSNR) for score in scores.values())


@contextlib.contextmanager
def lock_workdir(config: TrainingConfig) -> Iterator[None]:
    """Hold the workdir's lock, which is reentrant. Raise DehazingError if another run holds it."""
    with contextlib.ExitStack() as stack:
        if cluster.get_cluster(config.devices).is_chief:
            path = Path(config.workdir)
            path.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(path / ".lock", is_singleton=True)
            try:
                stack.enter_context(lock.acquire(blocking=False))
            except filelock.Timeout as error:
                raise DehazingError(f"{path}: another process is training there") from error
        yield
