"""Remove haze from photos, videos and directories of them. `dehaze-ui` has a browser interface.

    dehaze INPUT... [-o FILE_OR_DIRECTORY] [flags]
    dehaze URL_OR_DASH -o FILE_URL_OR_DASH [flags]

Without -o, photo.jpg becomes photo_dehazed.jpg and holiday/ becomes holiday_dehazed/.
"""

import atexit
import contextlib
import dataclasses
import functools
import gc
import re
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NoReturn

from absl import flags

from dehazing.app import runner
from dehazing.app.arguments import expand_input_paths
from dehazing.app.path_lists import read_path_list
from dehazing.batch import planning
from dehazing.batch.executor import JobOutcome, execute_jobs
from dehazing.batch.jobs import Job, PlanEntry, Problem, Shard, get_frame_sort_key, is_in_shard
from dehazing.batch.naming import has_directory_syntax
from dehazing.batch.planning import Planner, PlanOptions
from dehazing.batch.reporting import RunReport, Status, open_log
from dehazing.batch.settings import Mask, Settings
from dehazing.errors import DehazingError
from dehazing.imaging.threads import count_available_cpus
from dehazing.io.paths import PHOTO_FORMATS, expand_home
from dehazing.io.video.options import CODEC_SUFFIXES, ENCODERS, PRESETS, VideoOptions, is_stream
from dehazing.models.loading import DEFAULT_MODEL
from dehazing.models.model_files import compute_model_digest, list_model_names
from dehazing.pipeline.controls import PHOTO_DEFAULTS, SLIDER_CONTROLS, Controls, create_controls
from dehazing.pipeline.model import Model, load

MODEL_NAMES = ", ".join(list_model_names())
PHOTO_FORMAT_NAMES = "jpg, png, tiff, webp, avif, heic or jxl"
RAW_STREAM_FORMAT = "y4m"
EXTRA_ROLES = ("compare", "transmission")  # Each is enabled by the flag of the same name.
FILE_ONLY_FLAGS = ("files_from", "cluster", "log", "list_skipped")
PHOTO_ONLY_FLAGS = (
    "together",
    "sequence",
    "compare",
    "transmission",
    "bit_depth",
    "cog",
    "denoise",
)
ALL_JOBS = Shard(shard_index=0, shard_count=1)
SHARD_PATTERN = re.compile(r"(?P<index>\d+)/(?P<count>\d+)")
# With Python's default of 5 ms, loading the model delays each step of the decoding threads.
THREAD_SWITCH_INTERVAL_SECONDS = 1e-4

FLAGS = flags.FlagValues()
flags.DEFINE_string(
    "output", None, "The output directory, or a file for one input.", FLAGS, short_name="o"
)
flags.DEFINE_string("model", DEFAULT_MODEL, f"{MODEL_NAMES}, a model file or a workdir.", FLAGS)
for control in dataclasses.fields(Controls):
    description = control.metadata["description"]
    if control in SLIDER_CONTROLS:
        limits = f"From {control.metadata['minimum']} to {control.metadata['maximum']}."
        default = getattr(PHOTO_DEFAULTS, control.name)
        flags.DEFINE_float(control.name, default, f"{description} {limits}", flag_values=FLAGS)
    else:
        flags.DEFINE_string(control.name, None, description, FLAGS)
flags.DEFINE_string(
    "mask", None, "A grey image of any size that scales the effect. Black is untouched.", FLAGS
)
flags.DEFINE_integer(
    "max_size",
    None,
    "Scale larger photos and videos down, so that the longer side has this many pixels.",
    lower_bound=1,
    flag_values=FLAGS,
)
flags.DEFINE_bool(
    "together", False, "Dehaze all the photos consistently, as for a panorama.", FLAGS
)
flags.DEFINE_bool("overwrite", False, "Replace existing outputs. Inputs are never replaced.", FLAGS)
flags.DEFINE_string(
    "format", None, f"Write photos as {PHOTO_FORMAT_NAMES}, or a stream as y4m.", FLAGS
)
flags.DEFINE_integer(
    "quality",
    None,
    "Encoder quality, from 1 to 100. The default for JPEG and video is 95.",
    lower_bound=1,
    upper_bound=100,
    flag_values=FLAGS,
)
flags.DEFINE_integer(
    "bit_depth",
    None,
    "Set to 16 to write 16 bits per channel from any photo.",
    lower_bound=16,
    upper_bound=16,
    flag_values=FLAGS,
)
flags.DEFINE_bool(
    "cog", False, "Write TIFFs as Cloud Optimized GeoTIFFs. It needs the geo extra.", FLAGS
)
flags.DEFINE_enum(
    "codec", None, list(ENCODERS), "The video codec. The default depends on the input.", FLAGS
)
flags.DEFINE_enum("preset", VideoOptions().preset, PRESETS, "The video encoder's speed.", FLAGS)
flags.DEFINE_bool("strip_metadata", False, "Remove all metadata except the colour profile.", FLAGS)
flags.DEFINE_bool("compare", False, "Also write each photo beside its result, as one image.", FLAGS)
flags.DEFINE_bool("transmission", False, "Also write each photo's transmission map.", FLAGS)
flags.DEFINE_bool("native", False, "Run the papers' models at full resolution.", FLAGS)
flags.DEFINE_bool(
    "sequence", False, "Filter each directory's photos over time, as time-lapse frames.", FLAGS
)
flags.DEFINE_bool(
    "live", None, "Drop frames to stay in real time. On for live streams, off for pipes.", FLAGS
)
flags.DEFINE_float(
    "reconnect",
    60,
    "Timeout for reconnecting to a live stream, in seconds.",
    lower_bound=0,
    flag_values=FLAGS,
)
flags.DEFINE_string("shard", "1/1", "i/n: process only shard i of n, counted from 1.", FLAGS)
flags.DEFINE_string(
    "files_from", None, "Read input paths from this file, one per line, or - for stdin.", FLAGS
)
flags.DEFINE_bool("list_skipped", False, "Print each skipped file, with the reason.", FLAGS)
flags.DEFINE_string("log", None, "Append one JSON line per file to this file.", FLAGS)
flags.DEFINE_string(
    "cluster", None, "Run on Ray: local, auto or HOST:PORT. It needs the ray extra.", FLAGS
)


def main(arguments: list[str]) -> int:
    """Dehaze the inputs that `arguments` name, and return the exit status."""
    if not arguments and FLAGS.files_from is None:
        raise DehazingError("no input: give a photo, a video or a directory (see --help)")
    if FLAGS.together and (FLAGS.sequence or FLAGS.native):
        raise DehazingError("--together cannot be used with --sequence or --native")
    settings = _create_settings()
    output = expand_home(FLAGS.output or "")
    if any(map(is_stream, (*arguments, output))):
        return _dehaze_stream(arguments, output, settings)
    return _dehaze_files(arguments, output, settings)


def _create_settings() -> Settings:
    control_flags = (FLAGS[control.name] for control in dataclasses.fields(Controls))
    control_values = {flag.name: flag.value for flag in control_flags if flag.present}
    mask_path = _parse_path("mask")
    return Settings(
        native=FLAGS.native,
        controls=create_controls(PHOTO_DEFAULTS, **control_values),
        mask=Mask.from_file(mask_path) if mask_path else None,
        max_size=FLAGS.max_size,
        quality=FLAGS.quality,
        bit_depth=FLAGS.bit_depth,
        strip_metadata=FLAGS.strip_metadata,
        cog=FLAGS.cog,
        codec=FLAGS.codec,
        preset=FLAGS.preset,
        sequence=FLAGS.sequence,
    )


def _dehaze_files(arguments: list[str], output: str, settings: Settings) -> int:
    start_time = time.perf_counter()
    shard = _parse_shard(FLAGS.shard)
    if FLAGS.sequence and shard.shard_count > 1:
        raise DehazingError("--sequence needs every frame, so it cannot be used with --shard")
    if FLAGS.cluster is not None:
        from dehazing.batch.ray_session import check_ray_address

        check_ray_address(FLAGS.cluster)
    # The weights are hashed in the background, during planning, decoding and loading.
    model_digest = ThreadPoolExecutor(1).submit(compute_model_digest, FLAGS.model)
    inputs = expand_input_paths(arguments)
    list_path = _parse_path("files_from")
    may_be_empty = list_path is not None or any(path.is_dir() for path in inputs)
    listed_paths = read_path_list(list_path) if list_path else None
    log_path = _parse_path("log")
    with (
        planning.open_plan(inputs, _create_plan_options(output), listed_paths) as planner,
        open_log(log_path) if log_path else contextlib.nullcontext() as log,
    ):
        report = RunReport(log, FLAGS.list_skipped)
        _run_plan(planner, shard, settings, model_digest.result, report)
        has_failures = report.status_counts[Status.FAILED] > 0
        if may_be_empty and not has_failures and not planner.count_jobs(ALL_JOBS):
            input_names = [*arguments, str(list_path)] if list_path else arguments
            raise DehazingError(f"no photos or videos in {', '.join(input_names)}")

    if len(inputs) > 1 or may_be_empty:
        report.print_summary(elapsed_seconds=time.perf_counter() - start_time)
    elif report.last_result:
        _report_single_job(*report.last_result)
    report.print_dropped_features()
    return runner.EXIT_FAILURE if has_failures else runner.EXIT_SUCCESS


def _create_plan_options(output: str) -> PlanOptions:
    return PlanOptions(
        output=Path(output) if output else None,
        photo_suffix=_parse_photo_suffix(FLAGS.format),
        extra_roles=tuple(role for role in EXTRA_ROLES if FLAGS[role].value),
        overwrite=FLAGS.overwrite,
        video_suffix=CODEC_SUFFIXES.get(FLAGS.codec, ""),
        output_is_directory=has_directory_syntax(output),
        mask_path=_parse_path("mask"),
        strip_metadata=FLAGS.strip_metadata,
    )


def _run_plan(
    planner: Planner,
    shard: Shard,
    settings: Settings,
    get_model_digest: Callable[[], str],
    report: RunReport,
) -> None:
    """Run the jobs of `shard`, and add every file to `report`."""
    load_model = functools.cache(functools.partial(_load_model, not planner.has_photos))
    jobs: Iterable[Job] = _extract_jobs(planner.iterate_entries(), report)
    if FLAGS.together:  # This precedes sharding, so that every shard matches the same set.
        from dehazing.batch.photo_sets import match_photo_set  # SciPy is slow to import.

        jobs, settings = match_photo_set(list(jobs), load_model(), settings)
    if FLAGS.sequence:
        jobs = sorted(jobs, key=get_frame_sort_key)
    jobs = (job for job in jobs if is_in_shard(job, shard))
    if FLAGS.cluster is None:
        results = execute_jobs(jobs, load_model, get_model_digest, settings, FLAGS.overwrite)
    else:
        from dehazing.batch.cluster import execute_jobs_on_cluster

        load_model()  # An invalid model is reported before Ray starts.
        results = execute_jobs_on_cluster(
            FLAGS.cluster, jobs, FLAGS.model, get_model_digest(), settings, FLAGS.overwrite
        )
    with report.show_progress(planner.count_jobs(shard)), contextlib.closing(results):
        for job, outcome in results:
            report.add_outcome(job, outcome)


def _extract_jobs(entries: Iterable[PlanEntry], report: RunReport) -> Iterator[Job]:
    """Yield the jobs among `entries`, and add the other entries to `report`."""
    for entry in entries:
        if isinstance(entry, Job):
            yield entry
        elif isinstance(entry, Problem):
            report.add_problem(entry)
        else:
            report.add_skipped_file(entry)


def _report_single_job(job: Job, outcome: JobOutcome) -> None:
    """Print the output paths. For a single input, an up-to-date output is an error."""
    if outcome.written:
        print(*job.outputs.values(), sep="\n")
    elif not outcome.error:
        raise DehazingError(f"{job.target} exists; --overwrite replaces it")
    if outcome.is_already_clear and FLAGS.strength and FLAGS.mask is None:
        print(f"note: {job.source} is already clear", file=sys.stderr)


def _dehaze_stream(arguments: list[str], output: str, settings: Settings) -> int:
    from dehazing.cli import live  # FFmpeg is slow to import, and photos do not need it.

    if file_flags := _list_changed_flags(FILE_ONLY_FLAGS):
        raise DehazingError(f"{file_flags} cannot be used with a pipe or a URL")
    sources = _expand_stream_sources(arguments)
    if len(sources) > 1 or not output:
        raise DehazingError("with a pipe or a URL, give one input and one -o")
    if FLAGS.format not in (None, RAW_STREAM_FORMAT):
        raise DehazingError(f"with a pipe or a URL, --format can only be {RAW_STREAM_FORMAT}")
    if not is_stream(output):
        _check_stream_output_file(output)
    if ignored_flags := _list_changed_flags((*PHOTO_ONLY_FLAGS, "shard")):
        print(f"note: no effect on a pipe or a URL: {ignored_flags}", file=sys.stderr)
    is_raw = FLAGS.format == RAW_STREAM_FORMAT
    model = _load_model(encodes_video=not is_raw)
    return live.run_live_stream(
        sources[0],
        output,
        functools.partial(settings.create_stream, model),
        settings.get_video_options(),
        raw=is_raw,
        live=FLAGS.live,
        reconnect_timeout_seconds=FLAGS.reconnect,
    )


def _list_changed_flags(names: Iterable[str]) -> str:
    """Return those of the flags `names` that differ from their defaults, as "--a, --b"."""
    return ", ".join(f"--{name}" for name in names if FLAGS[name].value != FLAGS[name].default)


def _expand_stream_sources(arguments: Sequence[str]) -> list[str]:
    """Expand `~` and wildcards in file paths, and leave pipes and URLs unchanged."""
    sources = []
    for argument in arguments:
        if is_stream(argument):
            sources.append(argument)
        else:
            sources += map(str, expand_input_paths([argument]))
    return sources


def _check_stream_output_file(output: str) -> None:
    if has_directory_syntax(output):
        raise DehazingError(f"with a pipe or a URL, -o must name a file, not {output}")
    if Path(output).exists() and not FLAGS.overwrite:
        raise DehazingError(f"{output} exists; --overwrite replaces it")


def _load_model(encodes_video: bool) -> Model:
    # A video encoder occupies half of the CPUs, and inference threads would contend for those.
    thread_count = max(1, count_available_cpus() // 2) if encodes_video else None
    model = load(FLAGS.model, native=FLAGS.native, threads=thread_count)
    if FLAGS.transmission and not model.has_transmission:
        raise DehazingError(f"{FLAGS.model} has no transmission map")
    return model


def _parse_path(flag_name: str) -> Path | None:
    """Return the value of a flag that names a file, or None if the flag is not set."""
    text = FLAGS[flag_name].value
    if text is None:
        return None
    if not text:  # An unset shell variable gives this.
        raise DehazingError(f"--{flag_name} needs a path")
    return Path(expand_home(text))


def _parse_shard(text: str) -> Shard:
    match = SHARD_PATTERN.fullmatch(text)
    if match:
        shard = Shard(shard_index=int(match["index"]) - 1, shard_count=int(match["count"]))
        if shard.shard_index in range(shard.shard_count):
            return shard
    raise DehazingError(f"--shard must be i/n with i from 1 to n, not {text}")


def _parse_photo_suffix(format_name: str | None) -> str:
    """Return the file suffix for the value of --format, or "" if the flag is not set."""
    if not format_name:
        return ""
    suffix = f".{format_name.lower().lstrip('.')}"
    if suffix not in PHOTO_FORMATS:
        raise DehazingError(f"--format must be {PHOTO_FORMAT_NAMES}, not {format_name}")
    return suffix


def run() -> NoReturn:
    """Run the `dehaze` command, and exit the process."""
    # SIGTERM raises KeyboardInterrupt, so that partial files are removed as on Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.setswitchinterval(THREAD_SWITCH_INTERVAL_SECONDS)
    atexit.register(gc.freeze)  # A final garbage collection would only delay the exit.
    runner.run_command(main, FLAGS, __doc__)


if __name__ == "__main__":
    run()
