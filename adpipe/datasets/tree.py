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
    """The names of all files under one folder."""

    root: Path
    folders: dict[str, list[str]]
    """The file names in each folder that has some. Plain text, since a DICOM download holds millions."""

    def matching(self, pattern: str) -> Iterator[tuple[Path, re.Match[str]]]:
        """Yield each file whose whole name fits the pattern, in any letter case, with the match."""
        fits = re.compile(pattern, re.IGNORECASE).fullmatch
        for folder, names in self.folders.items():
            yield from ((Path(folder, match.string), match) for match in map(fits, names) if match)


def list_tree(root: Path, only: str = "") -> Tree:
    """List the files under ``root``, entering only those of its own folders whose names start with ``only``.

    Links are followed, but not round a loop. Hidden files are skipped, and so is any study kept inside the download,
    whose tables could pass for the download's.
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


def find_tables(tree: Tree, reading: Reading, layouts: dict[str, Layout]) -> dict[str, list[Row]]:
    """Gather the rows of each kind of table, known by its columns and contents. A kind may also lie beside the tree.

    A file with a kind's usual name that cannot be read is a problem; any other is not our concern.
    """
    suffixes = (*TABLE_SUFFIXES, ".xls")
    inside = [
        Path(top, name) for top, names in tree.folders.items() for name in names if name.lower().endswith(suffixes)
    ]
    beside = sorted(path for path in tree.root.resolve().parent.glob("[!.~]*") if path.suffix.lower() in suffixes)
    sheets = [sheet for path in inside if (sheet := _table(path, reading, layouts, is_inside=True))]
    lacking = {kind: layout for kind, layout in layouts.items() if all(sheet.layout is not layout for sheet in sheets)}
    sheets += [sheet for path in beside if lacking and (sheet := _table(path, reading, lacking, is_inside=False))]
    genuine = [sheet for sheet in sheets if _is_genuine(sheet, sheets)]
    if genuine:
        reading.notes.append(f"Tables read: {some((sheet.path for sheet in genuine), 12)}.")
    if others := [sheet.path for sheet in sheets if all(sheet is not kept for kept in genuine)]:
        reading.notes.append(
            f"Tables not read, since they only share headings with one that is needed: {some(others)}."
        )
    return {kind: [row for s in genuine if s.layout is layout for row in s] for kind, layout in layouts.items()}


def _has_usual_name(path: Path, layout: Layout) -> bool:
    return "dict" not in path.name.lower() and bool(re.match(layout.usual_name, path.name, re.IGNORECASE))


def _is_genuine(sheet: Sheet, sheets: list[Sheet]) -> bool:
    """Tell a table from a look-alike: by its name, or by its contents and likeness to any file of that name."""
    layout = sheet.layout
    if layout.holds is None or _has_usual_name(sheet.path, layout):
        return True
    named = [other for other in sheets if other.layout is layout and _has_usual_name(other.path, layout)]
    return layout.holds(sheet) and (not named or any(set(other.header) == set(sheet.header) for other in named))


def _table(path: Path, reading: Reading, layouts: dict[str, Layout], *, is_inside: bool) -> Sheet | None:
    named = [layout for layout in layouts.values() if _has_usual_name(path, layout)]
    expected = is_inside and named
    try:
        sheet = find_sheet(path, reading, *named, *layouts.values())
    except InputError as error:
        (reading.problems if expected else reading.notes).extend(error.args)
        return None
    if expected and sheet is None:
        reading.problems.append(f"{path} lacks the columns of the table it is named after. Download it again.")
    return sheet
