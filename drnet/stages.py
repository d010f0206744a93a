"""DR-Net's three training stages (section III-E1). Each resumes from its own checkpoint."""

import dataclasses
import shutil
from pathlib import Path

from dehazing.io.paths import list_files, write_atomically
from dehazing.models.model_files import WORKDIR_MODEL
from dehazing.training import cluster, loop
from dehazing.training.workdir import lock_workdir
from drnet.config import Config
from drnet.refinement import AdversarialTrainer, WarmUpTrainer
from drnet.steps import DehazingTrainer

DEHAZER_FILE_NAME = "drnet-id.onnx"
NO_REFINEMENT_NOTICE = (
    "Only the dehazing stage is trained. To add the refinement, run the same command with "
    "--refine_hazy=DIR (real hazy photos) and --refine_clear=DIR (unrelated, vivid clear photos)."
)


def train_stages(config: Config) -> None:
    """Train the dehazing stage and, if `config.refine_hazy` is set, both refinement stages.

    The workdir's model is that of the last stage. If a refinement follows the dehazing stage,
    that stage's model is kept in the workdir as `DEHAZER_FILE_NAME`.
    """
    workdir = Path(config.workdir)
    with lock_workdir(config):
        if not config.refine_hazy:
            print(NO_REFINEMENT_NOTICE, flush=True)
            loop.train(DehazingTrainer, config)
            return
        # Report a missing directory now, not after the hours that the dehazing stage takes.
        for directory in (config.refine_hazy, config.refine_clear):
            list_files(Path(directory).expanduser())
        dehazer = config.dehazer
        if not dehazer:
            loop.train(DehazingTrainer, config)
            _copy_model(workdir / WORKDIR_MODEL, workdir / DEHAZER_FILE_NAME, config)
            dehazer = str(workdir / DEHAZER_FILE_NAME)
        refined_model_path = _train_refinement(config, dehazer)
        _copy_model(refined_model_path, workdir / WORKDIR_MODEL, config)


def _train_refinement(config: Config, dehazer: str) -> Path:
    """Run the warm-up and the adversarial stage on `dehazer`, and return the model's path."""
    warm_up_config = dataclasses.replace(
        config,
        workdir=str(Path(config.workdir, "warmup")),
        dehazer=dehazer,
        steps=config.refine_warmup_steps,
        batch_size=config.refine_batch_size,
        learning_rate=config.refine_learning_rate,
    )
    loop.train(WarmUpTrainer, warm_up_config)
    adversarial_config = dataclasses.replace(
        warm_up_config,
        workdir=str(Path(config.workdir, "refinement")),
        init_from=warm_up_config.workdir,
        steps=config.refine_steps,
    )
    loop.train(AdversarialTrainer, adversarial_config)
    return Path(adversarial_config.workdir, WORKDIR_MODEL)


def _copy_model(source_path: Path, target_path: Path, config: Config) -> None:
    """Copy a model file on the chief, while the other workers wait for it."""
    workers = cluster.get_cluster(config.devices)
    if workers.is_chief:
        with write_atomically(target_path) as temporary_path:
            shutil.copyfile(source_path, temporary_path)
    workers.barrier()
