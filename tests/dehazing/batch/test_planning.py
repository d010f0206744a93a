"""The cost of planning, in file system calls, and its traversal of linked directories."""

import collections
import errno
import io
import itertools
import os
import tracemalloc
from pathlib import Path

import pytest

from dehazing.batch.planning import PlanOptions, open_plan, plan_jobs
from dehazing.io.paths import list_files

MAX_COST_RATIO = 12  # For ten times the input. Quadratic cost would give 100.


@pytest.fixture
def count_operations(monkeypatch):
    """Return a wrapper of `plan_jobs` that also returns the count of file system calls."""

    def plan_and_count(*arguments, **options):
        call_counts = collections.Counter()

        def wrap_function(function):
            def count_call(*arguments, **options):
                call_counts[function] += 1
                return function(*arguments, **options)

            return count_call

        with monkeypatch.context() as patch:
            for module, name in [(os, "stat"), (os, "lstat"), (os, "scandir"), (io, "open")]:
                patch.setattr(module, name, wrap_function(getattr(module, name)))
            plan = plan_jobs(*arguments, **options)
        return plan, call_counts.total()

    return plan_and_count


def write_file(path, content=b"photo"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


@pytest.mark.parametrize("offset", [0, 10_000, 20_000])
def test_planning_is_linear_when_outputs_have_their_inputs_size(tmp_path, count_operations, offset):
    operation_counts = []
    for file_count in (20, 200):
        root = tmp_path / str(file_count)
        for name, index in itertools.product(("in", "out"), range(file_count)):
            content = bytes(offset) + f"{name:3}{index:3}".encode() + bytes(20_000 - offset)
            write_file(root / name / f"{index}.tif", content)
        write_file(root / "out/0.tif", (root / "in/7.tif").read_bytes())
        plan, operation_count = count_operations([root / "in"], root / "out", overwrite=True)
        assert len(plan.jobs) == file_count - 1
        assert plan.problems == [
            f"{root}/out/0.tif: an input, or a copy of one, is never overwritten"
        ]
        operation_counts.append(operation_count)
    assert operation_counts[1] <= MAX_COST_RATIO * operation_counts[0]


@pytest.mark.parametrize("has_many_inputs", [False, True])
def test_planning_is_linear_when_directories_link_to_each_other(
    tmp_path, count_operations, has_many_inputs
):
    operation_counts = []
    for directory_count in (5, 50):
        root = tmp_path / str(directory_count)
        photos = sorted(root / f"{index}/a.jpg" for index in range(directory_count))
        for index, step in itertools.product(range(directory_count), (1, 2, 3)):
            write_file(root / f"{index}/a.jpg")
            (root / f"{index}/link{step}").symlink_to(f"../{(index + step) % directory_count}")
        inputs = [photo.parent for photo in photos] if has_many_inputs else [root]
        plan, operation_count = count_operations(inputs, tmp_path / "out")
        assert [job.source for job in plan.jobs] == photos
        assert list_files(root, nested=True) == photos
        operation_counts.append(operation_count)
    assert operation_counts[1] <= MAX_COST_RATIO * operation_counts[0]


def test_directory_reachable_only_through_links_is_listed_once(tmp_path):
    write_file(tmp_path / "in/z/a.jpg")
    write_file(tmp_path / "elsewhere/b.jpg")
    for name in ("first", "second"):
        (tmp_path / "in" / name).symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "in/z")
    plan = plan_jobs([tmp_path / "in"], None)
    assert [job.name for job in plan.jobs] == ["first/b.jpg", "z/a.jpg"]


def test_unreadable_output_rejects_only_its_job(tmp_path, monkeypatch):
    for name in ("in/a.jpg", "in/b.jpg", "out/a.jpg"):
        write_file(tmp_path / name, name.encode().ljust(20))
    original_open = Path.open

    def open_unless_output(path, *arguments):
        if path.parent.name == "out":
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return original_open(path, *arguments)

    monkeypatch.setattr(Path, "open", open_unless_output)
    plan = plan_jobs([tmp_path / "in"], tmp_path / "out")
    assert [job.name for job in plan.jobs] == ["b.jpg"]
    assert plan.problems == [f"{tmp_path}/out/a.jpg: Permission denied"]


def test_memory_does_not_grow_with_the_file_count(tmp_path):
    peak_bytes = []
    for file_count in (100, 1000):
        directory = tmp_path / str(file_count)
        for index in range(file_count):
            write_file(directory / f"{index}.jpg")
        tracemalloc.start()
        with open_plan([directory], PlanOptions()) as planner:
            assert sum(1 for _ in planner.iterate_entries()) == file_count
        peak_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peak_bytes[1] - peak_bytes[0] < 50_000  # The jobs themselves take over 500 kB.
