"""Keeping commands on one study out of each other's way. The system frees a killed command's locks."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from adpipe.datasets.records import file_label
from adpipe.study.files import remove_partial_files
from adpipe.study.layout import StudyFolder

log = logging.getLogger(__name__)


def _folder(study: StudyFolder) -> Path:
    return study.state_dir / "locks"


def tables_lock(study: StudyFolder) -> FileLock:
    """Give the lock for writing the plan and the tables, which all shards share."""
    return FileLock(_folder(study) / "tables")


def report_lock(study: StudyFolder) -> FileLock:
    """Give the lock for writing the report, which shards do in turn."""
    return FileLock(_folder(study) / "report")


def subject_lock(study: StudyFolder, subject: str) -> FileLock:
    return FileLock(_folder(study) / f"sub-{file_label(subject)}")


@contextmanager
def _waiting_for(path: Path, study: StudyFolder) -> Iterator[None]:
    lock = FileLock(path)
    try:
        lock.acquire(timeout=2)
    except Timeout:
        log.info("Waiting for another adpipe command to finish with %s", study.root)
        lock.acquire(poll_interval=0.5)
    try:
        yield
    finally:
        lock.release()


@contextmanager
def whole_study(study: StudyFolder) -> Iterator[None]:
    """Wait until no other command is at work, keep others out, and clear away what killed commands left."""
    with _waiting_for(_folder(study) / "study", study):
        for seat in _folder(study).glob("shard-*"):
            with _waiting_for(seat, study):
                pass
            seat.unlink(missing_ok=True)
        shutil.rmtree(study.scratch_dir, ignore_errors=True)
        remove_partial_files(study.root)
        yield


@contextmanager
def part_of_study(study: StudyFolder) -> Iterator[None]:
    """Work beside other shards, but not beside a command on the whole study."""
    seat = FileLock(_folder(study) / f"shard-{uuid4().hex}")
    with _waiting_for(_folder(study) / "study", study):
        seat.acquire()
    try:
        yield
    finally:
        seat.release()
