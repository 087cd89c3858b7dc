"""`adpipe norms`: z-scores and centiles against a study's controls, or against those that a model file carries."""

import logging
import zipfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from adpipe.analyses.analysis import CLASSIFY, TaskResult, stored_tasks
from adpipe.atlases.regions import GREY
from adpipe.atlases.template import STRUCTURES
from adpipe.datasets.covariates import site_key
from adpipe.datasets.duplicates import merge_groups
from adpipe.datasets.missing import coded_cells, without_codes
from adpipe.datasets.records import by_reason
from adpipe.datasets.tasks import CONTROL, members_of, relatives
from adpipe.errors import InputError
from adpipe.features.arrays import Fitted
from adpipe.features.norms import COVARIATES, MIN_CONTROLS, Curves, fit_curves
from adpipe.study.digests import digest
from adpipe.study.files import atomic, write_table, write_text
from adpipe.study.store import Freshness, Result
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.step import Findings

log = logging.getLogger(__name__)

NAME, VERSION = "norms", 2
FILE = "norms.json"
"""In a study, and as a member of its model files."""
_MAX_BYTES = 50_000_000  # Norms for a hundred sites take 10 MB.
_STEPS = ("segmentation", "regions")
_WHOLE = ["gm_ml", "wm_ml", *(f"{name}_ml" for name in STRUCTURES), "thickness_mm", "signature_thickness_mm"]
_GIVEN = ["age", "tiv_ml", *_WHOLE]  # The columns of subjects.tsv that are read. Any may come from the input.
_OTHER_OUTLINES = "Your own labels gave this measure for the person or for most controls, but not for both."
_IN_SUBJECTS_TABLE = [name for name, label in GREY.items() if label in STRUCTURES.values()]


class Norms(Fitted):
    """The curves of all measures, and how their controls were measured."""

    format_version: int = VERSION
    controls: str
    versions: dict[str, int]
    """Of the steps that measured the controls."""
    curves: list[Curves]
    from_labels: tuple[str, ...] = ()
    """The measures that the controls' own ``labels`` gave."""


class NormsResult(Result):
    """The record of centiles.tsv."""

    controls: str = ""
    """The study's own group, as it was asked for. Empty if the norms came with a model."""


def _measure(region: str, unit: str) -> str:
    return f"{region.replace(' ', '_')}_{unit}"


def people_table(inventory: Inventory) -> pd.DataFrame:
    """Gather each usable subject's covariates and measures. A regional one is named like ``left_entorhinal_mm``."""
    table, regional = inventory.table.set_index("subject").loc[list(inventory.usable)], inventory.regional_tables()
    parts = [table.reindex(columns=_GIVEN).apply(without_codes)]
    for name, unit in (("regional_volumes", "ml"), ("regional_thickness", "mm")):
        values = regional[name].set_index("subject").drop(columns=_IN_SUBJECTS_TABLE, errors="ignore")
        parts.append(values.reindex(table.index).rename(columns=partial(_measure, unit=unit)))
    numbers = pd.concat(parts, axis=1).apply(pd.to_numeric, errors="coerce").astype(float)
    numbers = numbers.where((numbers > 0) & np.isfinite(numbers)).dropna(axis=1, how="all")
    people = numbers.join(table.reindex(columns=["sex", "site"]).astype(object))
    return people.reindex(columns=list(dict.fromkeys([*COVARIATES, *people])))


def _from_labels(inventory: Inventory, people: pd.DataFrame) -> pd.DataFrame:
    """Mark the measures in a `people_table` that each subject's own labels gave."""
    measures, rows = people.columns.drop(COVARIATES), []
    for results in (inventory.subjects[subject] for subject in people.index):
        found = results.findings("labels") if "labels" in results.job.requests else Findings()
        regions = (_measure(region, "ml") for region in found.regions.get("regional_volumes", ()))
        given = {*found.measures, *regions}
        rows.append([name in given for name in measures])
    return pd.DataFrame(rows, people.index, measures, bool)


def _same_people(inventory: Inventory, controls: Sequence[str]) -> list[list[str]]:
    # These bring scikit-learn and SciPy's distances, which `status` does without.
    from adpipe.analyses.measurements import grey_matter_rows
    from adpipe.features.familiarity import same_subjects

    maps = grey_matter_rows(inventory.subjects[each] for each in controls) if len(controls) >= MIN_CONTROLS else None
    return [] if maps is None else same_subjects(controls, maps)


def _kin(inventory: Inventory, same_people: Sequence[Sequence[str]] = ()) -> pd.Series:
    """Label alike those who share a scan or a family, or are one person."""
    table = inventory.table.set_index("subject")
    groups = merge_groups([*inventory.duplicates, *relatives(table), *same_people])
    return pd.Series({subject: min(groups.get(subject, [subject])) for subject in table.index}, dtype=object)


def _key(inventory: Inventory, result: NormsResult) -> str:
    config = inventory.config(*result.overrides)
    members = members_of(inventory.table, result.controls, config) if result.controls else []
    people = people_table(inventory)
    origins = _from_labels(inventory, people).to_numpy()
    return digest(VERSION, result.controls, members, people.to_csv(), origins, _kin(inventory).to_dict())


def stored(inventory: Inventory) -> tuple[NormsResult | None, Freshness]:
    """Read the record of the centiles, and say whether they are those of the study as it is now."""
    result = inventory.store.read(NAME, NormsResult)
    try:
        return result, inventory.store.freshness(result, _key(inventory, result) if result else "")
    except InputError:  # Its controls have all left.
        return result, "stale"


def read_norms(inventory: Inventory) -> Norms:
    return Norms.model_validate_json((inventory.study.root / FILE).read_bytes())


def centiles_table(
    norms: Norms, people: pd.DataFrame, left_out_z: pd.DataFrame, from_labels: pd.DataFrame
) -> pd.DataFrame:
    """Tabulate each person's measures with their z-scores, or the reason for none. Controls take ``left_out_z``."""
    values = people.drop(columns=COVARIATES)
    z = pd.DataFrame(np.nan, values.index, values.columns)
    reasons = pd.DataFrame(f"Under {MIN_CONTROLS} controls have this measure.", values.index, values.columns, object)
    sites = people["site"].dropna().map(site_key).reindex(people.index)
    for curves in norms.curves:
        measures, refusals = [name for name in curves.measures if name in values], curves.design.refusals(people)
        z.loc[refusals == "", measures] = curves.z_scores(people[refusals == ""])[measures]
        is_new = (refusals == "") & ~sites.isin(curves.design.sites) & bool(curves.design.sites)
        notes = refusals.mask(is_new, "No control is known to be from this site, so its scanner may shift the centile.")
        reasons[measures] = np.repeat(notes.to_numpy(object)[:, None], len(measures), 1)
    z.loc[left_out_z.index, left_out_z.columns] = left_out_z
    unlike = z.notna() & (from_labels != values.columns.isin(norms.from_labels))
    z, reasons = z.mask(unlike), reasons.mask(unlike, _OTHER_OUTLINES)
    table = pd.DataFrame(
        {"value": values.to_numpy().ravel(), "z": z.to_numpy().ravel(), "reason": reasons.to_numpy().ravel()},
        pd.MultiIndex.from_product([values.index, values.columns], names=["subject", "measure"]),
    ).dropna(subset="value")
    table.insert(2, "centile", 100 * special.ndtr(table["z"]))
    return table.round({"z": 4, "centile": 4}).reset_index()


def _write(inventory: Inventory, result: NormsResult, norms: Norms, table: pd.DataFrame) -> None:
    result.key, root = _key(inventory, result), inventory.study.root
    with inventory.store.replacing(NAME, result) as draft:
        write_table(table, draft(root / "centiles.tsv"))
        write_text(norms.model_dump_json(), draft(root / FILE))
    scored = table.dropna(subset="z")
    log.info(
        "Centiles against %s: %d measures of %d people, in %s",
        *(norms.controls, scored["measure"].nunique(), scored["subject"].nunique(), root / "centiles.tsv"),
    )
    for _, values in inventory.table.set_index("subject").loc[list(inventory.usable)].filter(_GIVEN).items():
        for line in by_reason(coded_cells(values)):
            log.warning("%s", line)
    for reason, rows in table[table["reason"] != ""].groupby("reason"):
        log.warning("%d people, %d measures: %s", rows["subject"].nunique(), rows["measure"].nunique(), reason)


def fit_norms(inventory: Inventory, controls: str = CONTROL, overrides: tuple[str, ...] = ()) -> None:
    """Fit the norms to one group, or several joined by +, and score everybody. Raises InputError for too few."""
    people, result = people_table(inventory), NormsResult(controls=controls, overrides=list(overrides))
    members = people.index.intersection(members_of(inventory.table, controls, inventory.config(*overrides)))
    if not people.columns.drop(COVARIATES).size:
        raise InputError("No centiles: nobody has a volume or a thickness. Those come from t1w scans or from labels.")
    origins = _from_labels(inventory, people)
    usual = origins.loc[members].sum() > people.loc[members, origins.columns].count() / 2
    unlike = (origins != usual).reindex(index=members, columns=people.columns, fill_value=False)
    kin = _kin(inventory, _same_people(inventory, list(members)))
    curves, left_out_z = fit_curves(people.loc[members].mask(unlike), kin)
    if not curves:
        raise InputError(
            f"No centiles: there are too few controls. {controls} has {len(members)} usable subjects, "
            f"{people.loc[members, 'age'].count()} of them with an age, and a centile needs {MIN_CONTROLS} with "
            "an age, the measure, and the sex and head size where others have those. Add controls, or merge "
            "groups as in --controls A+B."
        )
    versions = {name: version for name, version in inventory.plan.versions.items() if name in _STEPS}
    norms = Norms(controls=controls, versions=versions, curves=curves, from_labels=tuple(usual.index[usual]))
    _write(inventory, result, norms, centiles_table(norms, people, left_out_z, origins))


def fit_if_possible(inventory: Inventory) -> None:
    """Give a study that has no norms those of its CN group, if that is large enough, so that its models carry some."""
    if not inventory.store.read(NAME, NormsResult):
        try:
            fit_norms(inventory)
        except InputError as error:
            log.debug("%s", error)


def norms_in(model: Path) -> Norms | None:
    """Read the norms that a model file carries, if any."""
    try:
        with zipfile.ZipFile(model) as archive:
            if FILE not in archive.namelist():
                return None
            with archive.open(FILE) as member:
                norms = Norms.model_validate_json(member.read(_MAX_BYTES))
        for curves in norms.curves:  # Parts that do not fit together fail now, and not after preprocessing.
            curves.z_scores(pd.DataFrame(1.0, [0], COVARIATES))
    except (zipfile.BadZipFile, ValueError, IndexError) as error:
        raise InputError(
            f"The norms in {model} are damaged. Copy it again, or run `adpipe norms` on its study."
        ) from error
    return norms


def apply_norms(inventory: Inventory, norms: Norms | None) -> None:
    """Score new people against a model's norms. A study's centiles against its own controls are left alone."""
    if (result := inventory.store.read(NAME, NormsResult)) and result.controls:
        return
    inventory.store.discard(NAME)
    if norms is None:
        log.info("No centiles: the model carries no norms. `adpipe norms` on its study adds them.")
    elif any(inventory.plan.versions.get(name, version) != version for name, version in norms.versions.items()):
        log.warning("No centiles: another version of adpipe measured the model's controls. Preprocess its study again.")
    else:
        people = people_table(inventory)
        table = centiles_table(norms, people, pd.DataFrame(), _from_labels(inventory, people))
        _write(inventory, NormsResult(), norms, table)


def _put_in_models(inventory: Inventory, content: bytes | None) -> None:
    """Make each task's model file carry these norms, or none, and keep its record true."""
    for task in stored_tasks(inventory):
        name, path = CLASSIFY.record_name(task), inventory.study.task_dir(task) / "model.adpipe"
        result, listed = inventory.store.read(name, TaskResult), f"{task}/{path.name}"
        if not (result and path.exists() and result.files.get(listed) == path.stat().st_size):
            continue
        with zipfile.ZipFile(path) as archive:
            members = {member: archive.read(member) for member in archive.namelist()}
        if members.pop(FILE, None) != content:
            with atomic(path) as partial, zipfile.ZipFile(partial, "w") as archive:
                for member, data in (members | ({FILE: content} if content else {})).items():
                    archive.writestr(zipfile.ZipInfo(member), data, zipfile.ZIP_DEFLATED)
            result.files[listed] = path.stat().st_size
            inventory.store.record(name, result)


def keep_current(inventory: Inventory) -> None:
    """Renew the centiles of a study that has them, or withdraw them where that cannot be done, in its models too."""
    result, freshness = stored(inventory)
    if result is None:
        return
    if freshness != "done":
        inventory.store.discard(NAME)
        try:
            if result.controls:
                fit_norms(inventory, result.controls, tuple(result.overrides))
        except InputError as error:
            log.warning("%s", error)
    if result.controls:
        path = inventory.study.root / FILE
        _put_in_models(inventory, path.read_bytes() if path.exists() else None)
