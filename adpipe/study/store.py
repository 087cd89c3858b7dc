"""The store: the one answer to "is this result current?", and the one way to replace a result."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ValidationError

from adpipe.study.files import write_json
from adpipe.study.layout import StudyFolder

Draft = Callable[[Path], Path]
"""Takes a file's final place in the study, and gives the temporary path to write it to."""
Freshness = Literal["done", "stale", "pending"]


def _inside_study(name: str) -> str:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise ValueError("a result's files lie inside its study")
    return name


class Result(BaseModel):
    """The store's record of one result. Subclasses add what the result found."""

    key: str = ""
    """The digest of all that the result depends on. It is empty, and so matches nothing, while files are replaced."""
    files: dict[Annotated[str, AfterValidator(_inside_study)], int | None] = {}
    """Each file's size in bytes, by its path in the study. None for a file that a later result may extend."""
    overrides: list[str] = []
    """The settings of its command that differed from the study's, as ``key=value``."""


R = TypeVar("R", bound=Result)


@dataclass(frozen=True)
class Store:
    """The records of a study's results, by names such as ``sub-007/change`` and ``tasks/AD-vs-CN/classify``."""

    study: StudyFolder

    def _path(self, name: str) -> Path:
        return self.study.records_dir / "store" / f"{name}.json"

    def children(self, name: str) -> list[str]:
        """List the names one level below ``name``."""
        return sorted(path.name for path in self.study.records_dir.joinpath("store", name).glob("*"))

    def read(self, name: str, kind: type[R]) -> R | None:
        """Read a record, current or not. One that is missing or damaged gives None."""
        try:
            return kind.model_validate_json(self._path(name).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def freshness(self, result: Result | None, key: str) -> Freshness:
        """Say whether a result was made from ``key``, and still has all its files at their sizes."""
        if result is None:
            return "pending"
        try:
            whole = all(size in (None, (self.study.root / name).stat().st_size) for name, size in result.files.items())
        except FileNotFoundError:
            whole = False
        return "done" if whole and result.key == key else "stale"

    def is_current(self, name: str, key: str) -> bool:
        return self.freshness(self.read(name, Result), key) == "done"

    def record(self, name: str, result: Result) -> None:
        """Write a record alone, for files that are in place already."""
        write_json(result.model_dump(), self._path(name))

    def _empty(self, name: str, unfinished: Result) -> None:
        """Withdraw the record first and its files second, so that a kill leaves nothing vouched for or forgotten."""
        old = self.read(name, Result) or Result()
        files = dict.fromkeys([*old.files, *unfinished.files])
        if files:
            self.record(name, unfinished.model_copy(update={"key": "", "files": files}))
        for file in files:
            (self.study.root / file).unlink(missing_ok=True)

    def discard(self, name: str) -> None:
        """Remove a result and its files."""
        self._empty(name, Result())
        self._path(name).unlink(missing_ok=True)

    @contextmanager
    def replacing(self, name: str, result: Result, *, extendable: tuple[Path, ...] = ()) -> Iterator[Draft]:
        """Replace a result whole, by the files that the block writes through the `Draft`.

        The old result stands until the block ends. All its files then go before any new one arrives, so the two are
        never mixed. The sizes of ``extendable`` files are not recorded.
        """
        with self.study.scratch_files() as temporary:
            staged: dict[Path, Path] = {}

            def draft(path: Path) -> Path:
                return staged.setdefault(path, temporary(path.name))

            yield draft
            result.files = {
                path.relative_to(self.study.root).as_posix(): None if path in extendable else source.stat().st_size
                for path, source in staged.items()
            }
            self._empty(name, result)
            for path, source in staged.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(source, path)
            self.record(name, result)
