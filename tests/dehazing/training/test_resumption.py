import dataclasses
import json
import shutil
from pathlib import Path

import filelock
import pytest

import dehazing
from dehazing.models.model_files import ModelFile
from dehazing.training import loop
from tests.dehazing.training.toy_trainer import ToyTrainer, read_record


def test_other_architecture_or_second_process_is_rejected(config):
    class WideTrainer(ToyTrainer):
        kernel_size = 3

    loop.train(ToyTrainer, config)
    with pytest.raises(dehazing.DehazingError, match=r"another architecture.*gain"):
        loop.train(WideTrainer, config)
    lock = filelock.FileLock(f"{config.workdir}/.lock")
    with lock, pytest.raises(dehazing.DehazingError, match="another process"):
        loop.train(ToyTrainer, config)


def test_resumed_run_lists_and_records_changed_flags(config, capsys):
    loop.train(ToyTrainer, dataclasses.replace(config, data="/private/old"))
    assert "Resuming" not in capsys.readouterr().out
    changed_config = dataclasses.replace(config, data="/private/new", steps=25)
    loop.train(ToyTrainer, changed_config)
    assert (
        f"Resuming {config.workdir} from step 20.\nChanged flags:\n"
        "  --data: '/private/old' -> '/private/new'\n  --steps: 20 -> 25\n"
    ) in capsys.readouterr().out
    loop.train(ToyTrainer, dataclasses.replace(changed_config, steps=30))
    assert read_record(config.workdir)["flag_changes"] == [
        {"step": 20, "flag": "data", "old": "/private/old", "new": "/private/new"},
        {"step": 20, "flag": "steps", "old": 20, "new": 25},
        {"step": 25, "flag": "steps", "old": 25, "new": 30},
    ]
    model_metadata = ModelFile(config.workdir).metadata
    assert len(model_metadata["flag_changes"]) == 3
    assert "private" not in json.dumps(model_metadata)


def test_finished_run_does_not_record_unused_flags(config, capsys):
    loop.train(ToyTrainer, config)
    expected_record = read_record(config.workdir)
    expected_metadata = ModelFile(config.workdir).metadata
    capsys.readouterr()
    loop.train(
        ToyTrainer, dataclasses.replace(config, learning_rate=0.5, precision="mixed_bfloat16")
    )
    output = capsys.readouterr().out
    assert "not applied:\n  --learning_rate: 0.05 -> 0.5" in output
    assert "validation" not in output
    assert read_record(config.workdir) == expected_record
    assert ModelFile(config.workdir).metadata == expected_metadata


def test_flags_missing_from_record_are_listed_until_an_update_uses_them(config, capsys):
    loop.train(ToyTrainer, config)
    record = read_record(config.workdir)
    del record["config"]["beta_2"]
    del record["config"]["clip_norm"]
    Path(config.workdir, "run.json").write_text(json.dumps(record))
    heading = "Flags added since the version that wrote run.json"

    loop.train(ToyTrainer, config)
    assert f"{heading}, not applied:\n  --beta_2: 0.999\n" in capsys.readouterr().out
    assert read_record(config.workdir) == record

    extended_config = dataclasses.replace(config, steps=21, clip_norm=2.0)
    loop.train(ToyTrainer, extended_config)
    assert (
        f"  --steps: 20 -> 21\n{heading}:\n  --beta_2: 0.999\n  --clip_norm: 2.0\n"
    ) in capsys.readouterr().out
    assert read_record(config.workdir)["config"] == dataclasses.asdict(extended_config)


def test_init_from_is_rejected_when_run_resumes(config):
    loop.train(ToyTrainer, config)
    record = read_record(config.workdir)
    with pytest.raises(dehazing.DehazingError, match="--init_from=hazefield cannot apply"):
        loop.train(ToyTrainer, dataclasses.replace(config, init_from="hazefield", steps=25))
    assert read_record(config.workdir) == record


def test_fine_tuned_run_resumes_only_with_its_own_parent(config, tmp_path):
    loop.train(ToyTrainer, config)
    child_config = dataclasses.replace(
        config, workdir=str(tmp_path / "child"), init_from=config.workdir
    )
    loop.train(ToyTrainer, child_config)
    moved_parent = str(shutil.move(config.workdir, tmp_path / "moved"))
    for steps, init_from in enumerate([config.workdir, moved_parent, ""], start=21):
        loop.train(ToyTrainer, dataclasses.replace(child_config, steps=steps, init_from=init_from))
        record = read_record(child_config.workdir)
        assert record["step"] == steps
        assert record["config"]["init_from"] == config.workdir
        assert record["parent"] == ModelFile(moved_parent).metadata
    with pytest.raises(dehazing.DehazingError, match="cannot apply"):
        loop.train(ToyTrainer, dataclasses.replace(child_config, init_from="drnet-id"))


@pytest.mark.parametrize("content", ["", "[]", "{}"])
def test_error_names_corrupt_record(config, content):
    Path(config.workdir).mkdir()
    Path(config.workdir, "checkpoint.npz").touch()
    Path(config.workdir, "run.json").write_text(content)
    with pytest.raises(dehazing.DehazingError, match=r"run\.json: not a"):
        loop.train(ToyTrainer, config)
