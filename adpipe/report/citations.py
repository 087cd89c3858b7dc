"""The works that the methods paragraph may cite."""

import yaml

from adpipe.report.site import TEMPLATES


class Citations:
    """The references of a text. Calling it with a work gives the short form, and adds the work to the list."""

    def __init__(self) -> None:
        self._works: dict[str, str] = yaml.safe_load((TEMPLATES / "references.yaml").read_bytes())
        self._cited: set[str] = set()

    def __call__(self, work: str) -> str:
        self._cited.add(self._works[work])
        return f"({work})"

    def references(self) -> list[str]:
        return sorted(self._cited)
