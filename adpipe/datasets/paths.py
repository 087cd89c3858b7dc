"""The translation of a manifest's paths into paths on this machine."""

import os
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath


def locate_files(texts: Iterable[str], folder: Path, notes: list[str]) -> dict[str, Path]:
    """Map each text to a path. The texts are relative to ``folder``, and may be written for Windows."""
    paths, foreign = {}, {}
    for text in set(texts):
        plain = text[1:-1] if text[0] == text[-1] == '"' else text  # Explorer's "Copy as path" adds quotes.
        paths[text] = folder / os.path.expanduser(plain)  # noqa: PTH111 (Path.expanduser raises for an unknown user)
        if os.name != "nt" and ("\\" in plain or plain[1:3] == ":/") and not os.path.exists(paths[text]):  # noqa: PTH110
            paths[text] = folder / plain.replace("\\", "/")
            if PureWindowsPath(plain).drive:
                foreign[text] = PureWindowsPath(plain).parts
    return paths | _from_another_machine(foreign, folder, notes)


def _from_another_machine(foreign: dict[str, tuple[str, ...]], folder: Path, notes: list[str]) -> dict[str, Path]:
    """Let ``folder`` stand for one folder that all the paths share, so that no file can be taken for another."""
    shared = os.path.commonprefix([parts[:-1] for parts in foreign.values()])  # noqa: RUF071 (whole parts)
    for depth in range(1, len(shared) + 1):
        moved = {text: folder.joinpath(*parts[depth:]) for text, parts in foreign.items()}
        if any(map(os.path.exists, moved.values())):
            notes.append(f"Paths under {PureWindowsPath(*shared[:depth])} are looked for under {folder}.")
            return moved
    return {}
