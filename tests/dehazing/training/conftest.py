import pytest

from dehazing.training.config import TrainingConfig


@pytest.fixture
def config(tmp_path):
    """The settings of a short run of `ToyTrainer`."""
    return TrainingConfig(
        workdir=str(tmp_path / "run"),
        steps=20,
        learning_rate=0.05,
        schedule="cosine",
        warmup_steps=3,
        log_every=5,
        checkpoint_every=5,
        precision="float32",
    )
