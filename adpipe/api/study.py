"""A study's results, for use from Python."""

from collections.abc import Iterable
from io import StringIO
from os import PathLike
from pathlib import Path

import nibabel as nib
import pandas as pd

from adpipe.analyses import norms, own_atlases, predictions
from adpipe.analyses.analysis import ANALYSES, stored_tasks
from adpipe.api.migrations import require_inventory
from adpipe.api.status import subject_status
from adpipe.datasets.records import some
from adpipe.errors import InputError
from adpipe.study.files import read_table, table_text
from adpipe.study.layout import StudyFolder
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.steps import FEATURES, STEPS


class Study(PathLike):
    """The tables and maps of a study folder. It only reads, and never gives a stale result as current.

    Parameters
    ----------
    path : str or Path
        The folder, as made by `preprocess`, `run` or `predict`.
    failed : iterable of str
        Set by the function that returns the study.

    Attributes
    ----------
    path : Path
    failed : list of str
        The subjects who failed in the call that returned this. `status` gives the reasons.
    """

    def __init__(self, path: str | PathLike, failed: Iterable[str] = ()) -> None:
        self.path, self.failed = Path(path), list(dict.fromkeys(failed))

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Study({str(self.path)!r})"

    def _inventory(self) -> Inventory:
        return require_inventory(StudyFolder(self.path))

    def status(self) -> pd.DataFrame:
        """Say what is done, failed, pending and stale: a row a subject, a column a stage, and the reason."""
        return subject_status(self._inventory())

    def tasks(self) -> list[str]:
        """List the tasks that have been analysed, such as "AD-vs-CN"."""
        return list(stored_tasks(self._inventory()))

    def table(self, name: str, task: str | None = None) -> pd.DataFrame:
        """Read one of the study's tables.

        Parameters
        ----------
        name : str
            Its file's name without .tsv, such as "subjects", "visits", "rates", "predictions" or "metrics".
        task : str, optional
            The task whose folder holds it, or "atlases/NAME" for the tables of your own atlas.

        Returns
        -------
        DataFrame
            Ids stay text, so 007 is not 7, and empty cells are NaN.

        Raises
        ------
        InputError
            If there is no such table, or it is stale. The message gives the command that renews it.
        """
        inventory, name = self._inventory(), name.removesuffix(".tsv")
        path = self.path / (task or "") / f"{name}.tsv"
        if not task and name in (tables := {"subjects": inventory.table, **inventory.regional_tables()}):
            return tables[name]
        if not task and name in ("visits", "rates"):
            return read_table(StringIO(table_text(inventory.longitudinal_tables()[name])), text=["session"])
        if not path.exists():
            found = some((each.stem for each in sorted(path.parent.glob("*.tsv"))), 40) or "none"
            raise InputError(
                f"There is no {path}. The tables there: {found}. The tasks: {some(self.tasks()) or 'none'}."
            )
        if not task and path.name in predictions.TABLES and predictions.freshness(inventory) != "done":
            raise InputError(f"{path} is stale. Run `adpipe predict` again.")
        if not task and name == "centiles" and norms.stored(inventory)[1] != "done":
            raise InputError(f"{path} is stale. Run `adpipe norms`, or `adpipe predict`, again.")
        if (
            path.parent.parent.name == own_atlases.FOLDER
            and own_atlases.freshness(inventory, path.parent.name) != "done"
        ):
            raise InputError(f"{path} is stale. Bring it up to date with `adpipe report`.")
        for analysis in ANALYSES.values() if task else ():
            result, freshness = analysis.stored(inventory, str(task))
            if result and freshness != "done" and f"{task}/{path.name}" in result.files:
                command = analysis.rerun(inventory, result, self.path)
                raise InputError(f"{path} is stale. Bring it up to date with: {command}")
        return read_table(path)

    def maps(self, feature: str = "gm", *, modulated: bool = True) -> dict[str, nib.Nifti1Image]:
        """Open one map in MNI space of each usable subject who has it, unsmoothed.

        Parameters
        ----------
        feature : {"gm", "thickness", "dm", "logjacobian"}
            Grey matter, thickness in mm, deformation magnitude in mm a year, or log volume change a year.
        modulated : bool
            Whether adpipe's own grey matter is multiplied by the Jacobian.

        Returns
        -------
        dict of str to Nifti1Image
            By subject, in the order of the table "subjects". A supplied map keeps its own grid.
        """
        if feature not in (known := [name for name, each in FEATURES.items() if each.space == "voxels"]):
            raise InputError(f"There is no map called {feature}. Choose from {some(known)}.")
        paths = {subject: each.feature_file(feature, modulated) for subject, each in self._inventory().usable.items()}
        return {subject: nib.Nifti1Image.from_filename(path) for subject, path in paths.items() if path}

    def image(self, subject: str, name: str) -> nib.Nifti1Image:
        """Open any image that adpipe made from a subject's scans.

        Parameters
        ----------
        subject : str
            The id, as in the input.
        name : str
            Such as "gm", "brain_mask" or "structures" on the scan's own grid, or "gm_modulated" in MNI space.

        Returns
        -------
        Nifti1Image

        Raises
        ------
        InputError
            If the subject has no such current image. The message lists those that they have.
        """
        results = self._inventory().subjects.get(subject)
        steps = [step for step in STEPS.values() if step.role == "imaging"]
        paths = {out: path for step in steps for out in step.outputs if results and (path := results.file(step, out))}
        if name not in paths:
            raise InputError(
                f"Subject {subject} has no current image {name}. Their images: {some(paths, 40) or 'none'}."
            )
        return nib.Nifti1Image.from_filename(paths[name])
