import pytest
import tensorflow as tf

from dehazing.training import device
from dehazing.training.config import TrainingConfig


@pytest.mark.parametrize(
    ("capability", "policy"),
    [((6, 1), "float32"), ((7, 5), "mixed_float16"), ((9, 0), "mixed_bfloat16")],
)
def test_precision_and_xla_depend_on_gpu_capability(monkeypatch, capability, policy):
    details = {"compute_capability": capability}
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda device_type: ["gpu"])
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: details)
    assert device.choose_precision(TrainingConfig()) == policy
    assert device.should_use_xla(TrainingConfig())


@pytest.mark.parametrize(
    ("onednn_option", "cpu_info", "policy"),
    [
        ("1", "AuthenticAMD", "mixed_bfloat16"),
        ("0", "AuthenticAMD", "float32"),
        ("1", "GenuineIntel amx_bf16", "mixed_bfloat16"),
        ("1", "GenuineIntel", "float32"),
    ],
)
def test_cpu_uses_bfloat16_only_if_it_is_faster(
    monkeypatch, tmp_path, onednn_option, cpu_info, policy
):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _: [])
    monkeypatch.setitem(device.__cpu_features__, "AVX512BF16", True)
    monkeypatch.setattr(device, "CPU_INFO_PATH", tmp_path / "cpuinfo")
    device.CPU_INFO_PATH.write_text(cpu_info)
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", onednn_option)
    assert device.choose_precision(TrainingConfig()) == policy


def test_description_names_device_and_unusable_driver(config, monkeypatch, tmp_path):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda device_type: [])
    monkeypatch.setattr(device, "NVIDIA_DRIVER_PATH", tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert device.describe_devices(config) == "Training on the CPU, in float32."
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert "`gpu` extra" in device.describe_devices(config)
