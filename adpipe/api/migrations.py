"""Opening a study of format 1, which kept its records in six places. No result's file is changed.

A command that writes converts the records for good. One that only reads converts a temporary copy.
"""

import json
import shutil
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import Any
from weakref import finalize

import numpy as np
from pydantic import TypeAdapter

from adpipe.analyses import predictions
from adpipe.analyses.analysis import CLASSIFY, COMPARE_SHAPES, PATCHES, Analysis, TaskResult, covariates_in_use
from adpipe.analyses.results import Classification, ShapeComparison
from adpipe.config import Config
from adpipe.config.analysis import sources_of
from adpipe.config.loading import as_overrides, differences, load_config
from adpipe.datasets.records import Subject, file_label
from adpipe.datasets.tasks import Task, task_groups
from adpipe.study.dataset import describe_study, format_version, ignore_in_bids, require_study
from adpipe.study.digests import digest, file_digest
from adpipe.study.files import read_json, read_table, write_table
from adpipe.study.layout import StudyFolder
from adpipe.study.locks import whole_study
from adpipe.study.store import Result, Store
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.plan import Plan, identify_inputs, plan_job
from adpipe.workflows.results import StepResult, SubjectResults
from adpipe.workflows.step import Findings, Step
from adpipe.workflows.steps import SHAPE

_RENAMED = {"anatomy": "segmentation"}
_OLD_RECORDS = ("records", "analysed", "shape/fits")
_DAMAGED = (
    OSError,
    ValueError,
    KeyError,
    zipfile.BadZipFile,
)  # What vouched for nothing then, vouches for nothing now.


def _adopt(store: Store, name: str, result: Result, files: Iterable[Path], *, is_current: bool = True) -> None:
    root, files = store.study.root, list(files)
    result.files = {path.relative_to(root).as_posix(): path.stat().st_size for path in files if path.exists()}
    result.key = result.key if is_current and all(map(Path.exists, files)) else ""
    store.record(name, result)


def _adopt_steps(results: SubjectResults, asked: dict[str, Any], record: dict[str, Any]) -> None:
    for old_name, step in record["steps"].items():
        name, content = _RENAMED.get(old_name, old_name), f"format 1:{step['request']['settings']}:{step['key']}"
        regions = {"regional_volumes": step["regional_gm_ml"]} if step["regional_gm_ml"] else {}
        result = StepResult(
            signature=step["request"]["signature"], content=content, findings=Findings(**step, regions=regions)
        )
        images = {results.study.subject_file(results.id, suffix): size for suffix, size in step["files"].items()}
        sidecars = [
            image.with_name(image.name.replace(".nii.gz", kind)) for image in images for kind in (".json", ".tsv")
        ]
        whole = all(image.exists() and image.stat().st_size == size for image, size in images.items())
        if name in results.requests:
            result.key = results.keys[name] = results.key(results.requests[name], content)
        is_current = whole and step["request"] == asked.get(old_name)
        _adopt(
            results.store, results.name(name), result, [*images, *filter(Path.exists, sidecars)], is_current=is_current
        )
    if record["failure"] and record["attempted"] == asked:
        results.record_failure(record["failure"])


def holds_inputs(step: Step, subject: Subject, content: str) -> bool:
    """Say whether a step's input files have the bytes of a result's ``content``. Format 1 had a digest of its own."""
    if not content.startswith("format 1:"):
        return identify_inputs(step, subject, file_digest) == content
    _, settings, key = content.split(":")
    paths: dict[str, Path | None] = {}
    for roles, scan in zip([step.columns, ("followup", "followup_mask")], step.visits(subject), strict=False):
        paths.update(zip(roles, (getattr(scan, column) for column in step.columns), strict=True))
    try:
        return digest(settings, {role: file_digest(path) for role, path in paths.items() if path}) == key
    except OSError:
        return False


def _adopt_fits(inventory: Inventory, results: SubjectResults, tried: list[Config], *, copy: bool) -> None:
    """Adopt a subject's shape fits. Only a digest of their settings was kept, so it is sought among ``tried``."""
    study, old = inventory.study, inventory.study.state_dir / "shape" / "fits" / f"{file_label(results.id)}.json"
    record = read_json(old)
    names = [name for name in Config().shape.structures if name in [*record["fitted"], *record["faults"]]]
    own = inventory.config(*as_overrides({"shape.structures": names}))
    config = next(
        (c for c in [*tried, own] if digest(c.shape.matching, sorted(c.shape.structures)) == record["settings"]), None
    )
    if config and SHAPE.version == 1 and results.demand(SHAPE, config):
        labels = results.needed_files(SHAPE.name)["labels"].name.partition("_")[2]
        source = results.stored[results.lineage("shape")[1].name].content.rpartition(":")[2]
        files = [SHAPE.file(study, results.id, name) for name in record["fitted"]]
        if copy:
            files.append(Path(shutil.copyfile(old.with_suffix(".npz"), SHAPE.file(study, results.id, "fits"))))
        overrides = differences(config, inventory.config(), SHAPE.settings)
        findings = Findings(faults=record["faults"], refusal=record["reason"])
        result = StepResult(key=results.keys[SHAPE.name], overrides=overrides, findings=findings)
        _adopt(
            inventory.store,
            results.name(SHAPE.name),
            result,
            files,
            is_current=record["source"] == digest(1, f"{source}_{labels}"),
        )


def _with_settings(inventory: Inventory, *layers: dict[str, Any]) -> Config:
    merged = inventory.config().model_dump(mode="json")
    for section, values in (item for layer in layers for item in layer.items()):
        merged[section] = merged[section] | values if isinstance(values, dict) else values
    return Config.model_validate(merged)


def _adopt_analysis(
    inventory: Inventory, analysis: Analysis, task: Task, config: Config, files: Iterable[str], groups: dict, seen: str
) -> None:
    """Adopt a task's result. It is current if it saw today's subjects and put them in today's ``groups``."""
    stamp = inventory.study.state_dir / "analysed" / f"{task.name}.{analysis.name}"
    members, folder = (
        task_groups(inventory.table, task, config.cohort)[0].to_dict(),
        inventory.study.task_dir(task.name),
    )
    is_current = (
        stamp.exists()
        and stamp.read_text() == seen
        and all(groups.get(id, "?") in (group, None) for id, group in members.items())
    )
    is_current &= {subject for subject, group in groups.items() if group} <= members.keys()
    record = analysis.new_record(inventory, task, config)
    _adopt(
        inventory.store,
        analysis.record_name(task.name),
        record,
        (folder / name for name in files),
        is_current=is_current,
    )


def _adopt_classification(inventory: Inventory, folder: Path, seen: str) -> None:
    summary = Classification.read(folder)
    with zipfile.ZipFile(folder / "model.adpipe") as archive:
        config = _with_settings(inventory, json.loads(archive.read("model.json"))["settings"], summary.settings)
    # Format 1 knew only the paper's wrapper and one neighbour, on patches alone.
    method = ("features.regions=false", "classify.voters=0", "classify.wrapper.criterion=1-nn")
    config = load_config([], [*differences(config, Config(), tuple(Config.model_fields)), *method])
    # The summary has the feature sets that the subjects allowed, and the key needs those that were asked for.
    usual = Config().features.sets
    offered = [
        name for name in usual if all(any(r.provider(f) for r in inventory.usable.values()) for f in sources_of(name))
    ]
    if list(config.features.sets) == offered:
        config = config.model_copy(update={"features": config.features.model_copy(update={"sets": usual})})
    groups = dict.fromkeys(summary.left_out) | summary.subjects
    for analysis, stamp, files in (
        (PATCHES, ".pools", ["pools.npz", "splits.tsv"]),
        (CLASSIFY, ".results", [*summary.files, summary.file]),
    ):
        finished = (folder / ".results").exists() and (folder / stamp).exists()
        _adopt_analysis(inventory, analysis, summary.task, config, files, groups, seen if finished else "")


def _shape_config(inventory: Inventory, summary: ShapeComparison) -> Config:
    published = "published" in summary.protocols and not summary.settings["paper_tables"]
    settings = {
        "seed": summary.seed,
        "shape": summary.settings,
        "validation": {"protocol": "published"} if published else {},
    }
    has_covariates = inventory.table.filter(covariates_in_use(["shape"], Config())).nunique().gt(1).any()
    return _with_settings(inventory, settings, {"features": {"confounds": {"remove": not has_covariates}}})


def _adopt_shapes(inventory: Inventory, folder: Path, seen: str, *, write: bool) -> None:
    """Adopt a shape analysis as one that removed no confound, and give it the ROC table that the report now reads."""
    summary, table = ShapeComparison.read(folder), read_table(folder / "shape_predictions.tsv")
    files = [*summary.files, summary.file]
    if write:
        from adpipe.learning.scores import OutOfFold  # These bring scikit-learn.
        from adpipe.learning.validation import roc_table

        keys, size, results = ["method", "structure", "features", "classifier"], table["subject"].nunique(), {}
        for key, rows in table.groupby(keys, sort=False):
            y = rows["diagnosis"].eq(summary.positive).to_numpy()[:size]
            results[key] = OutOfFold(y, rows["score"].to_numpy().reshape(-1, size), [])
        files.append(write_table(roc_table(results, keys), folder / "shape_roc.tsv").name)
    groups = dict.fromkeys(summary.left_out) | dict(zip(table["subject"], table["diagnosis"], strict=True))
    finished = (inventory.study.state_dir / "shape" / f"{folder.name}.stamp").exists()
    task, config = Task(folder.name, summary.positive, summary.negative), _shape_config(inventory, summary)
    _adopt_analysis(inventory, COMPARE_SHAPES, task, config, files, groups, seen if finished else "")


def _adopt_predictions(inventory: Inventory) -> None:
    """Adopt the predictions. No record said what they rest on, so the logs must show that nothing came after them."""
    study = inventory.study
    commands = [path.name.split("-")[2] for path in sorted(study.logs_dir.glob("*-*-*-*.log"))]
    last = [command for command in commands if command != "report"][-1:]
    record = predictions.record_for(
        inventory, [name for name in inventory.table if name not in ("subject", "status", "diagnosis")]
    )
    for subject, status in read_table(study.root / "predictions.tsv")[["subject", "status"]].itertuples(index=False):
        if status == "ok" and subject not in inventory.usable:
            record.people[subject] = ""
    files = [study.root / name for name in ("predictions.tsv", "drivers.tsv", "prediction.json")]
    _adopt(
        inventory.store,
        predictions.NAME,
        record,
        files,
        is_current=last in ([], ["predict"]) and all(record.people.values()),
    )


def _convert(study: StudyFolder, *, write: bool) -> None:
    """Make the plan and the store from format 1's records. Only with ``write`` are files added to the results."""
    old, jobs, step_keys = read_json(study.state_dir / "plan.json"), [], []
    for asked in old["jobs"]:
        subject, requests = TypeAdapter(Subject).validate_python(asked["subject"]), asked["requests"]
        signatures = {_RENAMED.get(name, name): request["signature"] for name, request in requests.items()}
        job = plan_job(subject, Config.model_validate(old["config"]), version=1, signatures=signatures)
        known = {name: request for name, request in job.requests.items() if name in signatures}  # Others came later.
        jobs.append(job.model_copy(update={"requests": known}))
        step_keys.append(list[str]())
        with suppress(*_DAMAGED):
            record = read_json(study.state_dir / "records" / f"{file_label(subject.id)}.json")
            step_keys[-1] += [record["steps"][name]["key"] for name in requests if name in record["steps"]]
            _adopt_steps(SubjectResults(study, jobs[-1]), requests, record)
    versions, predicted = {name: 1 for job in jobs for name in job.requests}, (study.root / "prediction.json").exists()
    Plan(config=old["config"], versions=versions, jobs=jobs, for_prediction=predicted).write(study)

    inventory, folders, tried = Inventory(study), sorted(study.root.glob("*-vs-*/")), []
    seen = digest(step_keys, file_digest(study.subjects_file) if study.subjects_file.exists() else None)
    for folder in folders:
        if (folder / "patches.tsv").exists():  # Stale, unless a classification says how the patches were drawn.
            record = TaskResult(task=Task(folder.name, *folder.name.partition("-vs-")[::2]))
            _adopt(inventory.store, PATCHES.record_name(folder.name), record, [folder / "patches.tsv"])
        with suppress(*_DAMAGED):
            _adopt_classification(inventory, folder, seen)
        with suppress(*_DAMAGED):
            tried.append(_shape_config(inventory, ShapeComparison.read(folder)))
            _adopt_shapes(inventory, folder, seen, write=write)
    for results in inventory.subjects.values():
        with suppress(*_DAMAGED):
            _adopt_fits(inventory, results, tried, copy=write)
    for path in study.state_dir.glob("shape/pairs/*/*.npz") if write else ():
        with suppress(*_DAMAGED), np.load(path) as row:
            _adopt(inventory.store, f"sub-{path.stem}/pairs-{path.parent.name}", Result(key=str(row["source"])), [path])
    if predicted:
        with suppress(*_DAMAGED):
            _adopt_predictions(inventory)


def migrate(study: StudyFolder) -> None:
    """Bring a study to the present format. The old records go last, so a killed migration starts again."""
    if format_version(study) != 1:
        return
    with whole_study(study):
        if format_version(study) != 1:  # Another shard was first.
            return
        if (study.state_dir / "plan.json").exists():
            _convert(study, write=True)
        ignore_in_bids(study)
        describe_study(study, study.simulated)
        for name in _OLD_RECORDS:
            shutil.rmtree(study.state_dir / name, ignore_errors=True)
        for pattern in (".adpipe/plan.json", ".adpipe/simulated", ".adpipe/shape/*.stamp", "*/.pools", "*/.results"):
            for path in study.root.glob(pattern):
                path.unlink()


def read_inventory(study: StudyFolder) -> Inventory | None:
    """Read what a study of any format holds, without writing to it. None if it has no list of subjects."""
    if format_version(study) == 1 and (study.state_dir / "plan.json").exists():
        study = StudyFolder(study.root, Path(mkdtemp(prefix="adpipe-records-")))
        finalize(study, shutil.rmtree, study.records_dir, ignore_errors=True)
        _convert(study, write=False)
    return Inventory(study) if study.plan_file.exists() else None


def require_inventory(study: StudyFolder) -> Inventory:
    """Read what a study holds, or say why the folder is no study."""
    require_study(study)
    return read_inventory(study) or Inventory(study)
