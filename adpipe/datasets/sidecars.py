"""The JSON files that describe images and tables."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from adpipe.datasets.sheets import Reading
from adpipe.datasets.tree import NIFTI, Tree

_NIFTI_ENDING = re.compile(NIFTI + "$", re.IGNORECASE)


def read_json(path: str, reading: Reading) -> dict[str, Any]:
    """Read a sidecar's fields. An absent file has none; nor has a damaged one, which is noted."""
    try:
        with open(path, "rb") as stream:  # noqa: PTH123 (quicker than Path)
            fields = json.load(stream)
    except (OSError, ValueError, RecursionError):
        fields = None
    if isinstance(fields, dict):
        return fields
    if os.path.lexists(path):
        reading.remark("Sidecars that cannot be read, so what they record is not checked", path)
    return {}


def own_sidecar(image: Path, reading: Reading, folder: Path | None = None) -> dict[str, Any]:
    """Read the JSON file of a NIfTI image's name, beside it or in ``folder``."""
    path, is_nifti = _NIFTI_ENDING.subn(".json", str(folder / image.name if folder else image))
    return read_json(path, reading) if is_nifti else {}


class InheritedSidecars:
    """Finds a BIDS file's metadata by the inheritance principle.

    A sidecar applies if it lies in the file's folder or above, has the file's suffix, and has no entity that the file
    lacks. The nearest wins, and within one folder the one with more entities.
    """

    def __init__(self, tree: Tree, reading: Reading) -> None:
        self._tree, self._root, self._reading = tree, str(tree.root), reading
        self._at_root: dict[str, dict[str, Any]] = {}
        self._names_at_root = [name for name in tree.folders.get(self._root, ()) if name.endswith(".json")]

    def fields(self, folder: str, name: str) -> dict[str, Any]:
        """Merge the sidecars that apply to the file ``name`` in ``folder``."""
        *entities, suffix = name.partition(".")[0].split("_")
        fields: dict[str, Any] = {}
        while len(folder) > len(self._root):
            for sidecar in _applicable(self._tree.folders.get(folder, []), entities, suffix):
                fields = read_json(f"{folder}{os.sep}{sidecar}", self._reading) | fields
            folder = folder.rpartition(os.sep)[0]
        for sidecar in _applicable(self._names_at_root, entities, suffix):
            if sidecar not in self._at_root:
                self._at_root[sidecar] = read_json(f"{self._root}{os.sep}{sidecar}", self._reading)
            fields = self._at_root[sidecar] | fields
        return fields


def _applicable(names: list[str], entities: list[str], suffix: str) -> Iterator[str]:
    """Yield one folder's sidecars that apply, the most specific first."""
    ending = f"{suffix}.json"
    for name in sorted((name for name in names if name.endswith(ending)), key=lambda name: -name.count("_")):
        *required, last = name.split("_")
        if last == ending and set(required) <= set(entities):
            yield name
