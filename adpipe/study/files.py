"""Atomic writes, and the two kinds of text file in a study: TSV tables and JSON."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np

from adpipe.datasets.records import FORMULA

if TYPE_CHECKING:
    import pandas as pd

_PARTIAL = re.compile(r"\.partial-[0-9a-f]{32}")
TEXT_COLUMNS = ("subject", "diagnosis", "predicted", "group", "sex", "site", "status", "reason", "duplicate_of", "kin")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary path with the same file type, which replaces ``path`` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid4().hex}{''.join(path.suffixes[-2:])}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Remove what killed writers left, known by its random name. Nobody may be writing below ``folder``."""
    for parent, _, names in os.walk(folder):
        for name in names:
            if _PARTIAL.match(name):
                Path(parent, name).unlink()


def write_bytes(content: bytes, path: Path) -> Path:
    """A file that already holds ``content`` is left as it is, with its date."""
    if not (path.is_file() and path.read_bytes() == content):
        with atomic(path) as partial:
            partial.write_bytes(content)
    return path


def write_text(text: str, path: Path) -> Path:
    return write_bytes(text.encode("utf-8", "backslashreplace"), path)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else os.fspath(value)


def write_json(value: Any, path: Path) -> Path:
    """Write JSON, with NumPy values and paths as plain lists, numbers and text."""
    return write_text(json.dumps(value, indent=1, ensure_ascii=False, default=_plain) + "\n", path)


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _guard(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def _unguard(cell: Any) -> Any:
    return cell[1:] if isinstance(cell, str) and cell.startswith("'") and FORMULA.match(cell) else cell


def _with_text(table: pd.DataFrame, change: Any) -> pd.DataFrame:
    table = table.rename(columns=change)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        changed = {cell: change(cell) for cell in table[name].dropna().unique() if change(cell) != cell}
        if changed:
            table[name] = table[name].astype(object).replace(changed)
    return table


def table_text(table: pd.DataFrame) -> str:
    """Format a table as TSV. Missing is empty, and text that a spreadsheet would run gets a leading apostrophe."""
    return _with_text(table, _guard).to_csv(sep="\t", index=False, lineterminator="\n")


def write_table(table: pd.DataFrame, path: Path) -> Path:
    return write_text(table_text(table), path)


def read_table(path: Path | IO[str], *, text: Iterable[str] | None = ()) -> pd.DataFrame:
    """Read what `write_table` wrote. `TEXT_COLUMNS` and ``text`` stay text, or with None all do."""
    import pandas as pd  # Not at the top: the per-subject processes write no tables, and start sooner.

    table = pd.read_csv(
        path,
        sep="\t",
        dtype=str if text is None else dict.fromkeys([*TEXT_COLUMNS, *text], str),
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
    )
    return _with_text(table, _unguard)
