"""Short digests of settings, values and files, from which the keys of the store are made."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"cannot digest a {type(value).__name__}")  # Paths too: a study must survive a move.


def digest(*values: Any) -> str:
    """A short key for JSON-like values, config sections and small arrays."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=_plain).encode()).hexdigest()[:32]


def _parts(path: Path) -> list[Path]:
    """The files of one image: a DICOM folder's slices, an Analyze header with its voxels, or the file alone."""
    if path.is_dir():
        return sorted(part for part in path.rglob("*") if part.is_file())
    stem, _, kind = path.name.removesuffix(".gz").rpartition(".")
    if kind.lower() not in ("hdr", "img"):
        return [path]
    kinds = [name.upper() if kind.isupper() else name for name in ("hdr", "img", "mat")]
    siblings = [path.with_name(f"{stem}.{name}{ending}") for name in kinds for ending in ("", ".gz")]
    return [part for part in siblings if part == path or part.exists()]


def file_signature(path: Path) -> str:
    """Digest an image's sizes and dates, which change whenever it may have, without reading it."""
    return digest([(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, _parts(path))])


def file_digest(path: Path) -> str:
    """Digest an image's bytes."""
    content = hashlib.sha256()
    for part in _parts(path):
        with part.open("rb") as file:
            while block := file.read(1 << 20):
                content.update(block)
    return content.hexdigest()[:32]
