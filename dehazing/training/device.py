"""Chooses the precision and the compiler that suit the device."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import keras
import tensorflow as tf
from numpy._core._multiarray_umath import __cpu_features__

from dehazing.training.config import TrainingConfig

NVIDIA_DRIVER_PATH = Path("/proc/driver/nvidia")
CPU_INFO_PATH = Path("/proc/cpuinfo")
MIN_FLOAT16_CAPABILITY = (7, 0)  # The CUDA compute capability of Volta.
MIN_BFLOAT16_CAPABILITY = (8, 0)  # That of Ampere.


def describe_devices(config: TrainingConfig) -> str:
    """Name the run's devices and precision, and warn of a GPU that TensorFlow cannot use."""
    gpus = tf.config.list_physical_devices("GPU")
    gpu_names = [
        tf.config.experimental.get_device_details(gpu).get("device_name", "a GPU")
        for gpu in gpus[: config.devices]
    ]
    device_names = ", ".join(gpu_names) or "the CPU"
    xla_suffix = ", with XLA" if should_use_xla(config) else ""
    description = f"Training on {device_names}, in {choose_precision(config)}{xla_suffix}."
    are_gpus_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not gpus and not are_gpus_hidden and _has_nvidia_driver():
        description += (
            "\nAn NVIDIA driver is installed, but TensorFlow cannot use it. On Linux or in WSL, "
            "install the `gpu` extra (pip install '.[train,gpu]'), and check that nvidia-smi works."
        )
    return description


def _has_nvidia_driver() -> bool:
    return NVIDIA_DRIVER_PATH.exists() or shutil.which("nvidia-smi") is not None


def choose_precision(config: TrainingConfig) -> str:
    """Return a Keras dtype policy. Without hardware support, 16 bits are slower than float32."""
    if config.precision != "auto":
        return config.precision
    gpus = tf.config.list_physical_devices("GPU")
    if not gpus:
        return "mixed_bfloat16" if _has_fast_cpu_bfloat16() else "float32"
    capability = tf.config.experimental.get_device_details(gpus[0]).get("compute_capability", ())
    if capability >= MIN_BFLOAT16_CAPABILITY:
        return "mixed_bfloat16"
    return "mixed_float16" if capability >= MIN_FLOAT16_CAPABILITY else "float32"


def _has_fast_cpu_bfloat16() -> bool:
    """Return True if oneDNN is enabled and the CPU has fast bfloat16 instructions."""
    cpu_info_words = CPU_INFO_PATH.read_text().split() if CPU_INFO_PATH.exists() else []
    # On Intel CPUs without AMX, the AVX-512 bfloat16 instructions are slower than float32.
    is_slower = "GenuineIntel" in cpu_info_words and "amx_bf16" not in cpu_info_words
    has_onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"
    return has_onednn and bool(__cpu_features__.get("AVX512BF16")) and not is_slower


def should_use_xla(config: TrainingConfig) -> bool:
    """Resolve `--xla`. On a CPU, XLA's convolutions are slower than TensorFlow's."""
    has_gpu = bool(tf.config.list_physical_devices("GPU"))
    return has_gpu if config.xla == "auto" else config.xla == "on"


@contextlib.contextmanager
def precision_scope(policy: str) -> Iterator[None]:
    """Set the dtype `policy` of the layers and optimizers that are built inside the block."""
    previous_policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous_policy)
