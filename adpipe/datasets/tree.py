"""The files of a download, and the tables among them."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from adpipe.datasets.cells import TABLE_SUFFIXES
from adpipe.datasets.records import STATE_FOLDER, some
from adpipe.datasets.sheets import Layout, Reading, Row, Sheet, find_sheet
from adpipe.errors import InputError

MAX_FOLDERS = 500_000
NIFTI = r"\.nii(?:\.gz)?"


@dataclass(frozen=True)
class Tree:
    root: Path
    folders: dict[str, list[str]]
    """The file names in each folder that has some. Plain text, since a DICOM download holds millions."""

    def matching(self, pattern: str) -> Iterator[tuple[Path, re.Match[str]]]:
        """The files whose whole name fits the pattern."""
        fits = re.compile(pattern, re.IGNORECASE).fullmatch
        for folder, names in self.folders.items():
            yield from ((Path(folder, match.string), match) for match in map(fits, names) if match)


def list_tree(root: Path, only: str = "") -> Tree:
    """Follows links, but not round a loop. The root's folders must start with ``only``.

    It skips what is hidden, and any study kept inside the download, whose tables could pass for the download's.
    """
    folders, pending, count = {}, [(str(root), only)], 0
    while pending:
        folder, prefix = pending.pop()
        try:
            with os.scandir(folder) as listing:
                listed = list(listing)
        except OSError as error:
            raise InputError(f"{folder} cannot be listed ({error.strerror}). Allow reading it, or move it.") from error
        if folder != str(root) and any(entry.name == STATE_FOLDER for entry in listed):
            continue
        entries = [entry for entry in listed if not entry.name.startswith((".", "~$", "__MACOSX", "lost+found"))]
        children = [entry for entry in entries if entry.is_dir()]
        pending += [(entry.path, "") for entry in children if entry.name.startswith(prefix) and not _loops(entry)]
        if len(children) < len(entries):
            folders[folder] = sorted(entry.name for entry in entries if not entry.is_dir())
        if (count := count + len(children)) > MAX_FOLDERS:
            raise InputError(f"{root} holds more than {MAX_FOLDERS:,} folders. Give the download's own folder.")
    return Tree(root, dict(sorted(folders.items())))


def _loops(entry: os.DirEntry[str]) -> bool:
    return entry.is_symlink() and any(Path(entry).samefile(parent) for parent in Path(entry).parents)


def find_tables(tree: Tree, reading: Reading, layouts: dict[str, Layout], usual_names: str) -> dict[str, list[Row]]:
    """The rows of each kind of table, known by its columns. A kind that the tree lacks may lie beside it.

    A file that matches ``usual_names`` and cannot be read is a problem; any other is not our concern.
    """
    suffixes = (*TABLE_SUFFIXES, ".xls")
    inside = [
        Path(top, name) for top, names in tree.folders.items() for name in names if name.lower().endswith(suffixes)
    ]
    beside = sorted(path for path in tree.root.resolve().parent.glob("[!.~]*") if path.suffix.lower() in suffixes)
    sheets = [sheet for path in inside if (sheet := _table(path, reading, layouts, usual_names))]
    lacking = {kind: layout for kind, layout in layouts.items() if all(sheet.layout is not layout for sheet in sheets)}
    sheets += [sheet for path in beside if lacking and (sheet := _table(path, reading, lacking, "(?!)"))]
    if sheets:
        reading.notes.append(f"Tables read: {some((sheet.path for sheet in sheets), 12)}.")
    return {kind: [row for s in sheets if s.layout is layout for row in s] for kind, layout in layouts.items()}


def _table(path: Path, reading: Reading, layouts: dict[str, Layout], usual_names: str) -> Sheet | None:
    expected = re.match(usual_names, path.name, re.IGNORECASE)
    try:
        sheet = find_sheet(path, reading, *layouts.values())
    except InputError as error:
        (reading.problems if expected else reading.notes).extend(error.args)
        return None
    if expected and sheet is None:
        reading.problems.append(f"{path} lacks the columns of the table it is named after. Download it again.")
    return sheet
