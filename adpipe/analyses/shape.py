"""`adpipe shape`: embedding, validation and the surface map, for each task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from adpipe.analyses import shape_tables
from adpipe.analyses.analysis import COMPARE_SHAPES
from adpipe.analyses.designs import plan_model
from adpipe.analyses.measurements import link_by_grey_matter
from adpipe.analyses.papers import feng
from adpipe.analyses.results import FittedDesign, FoldConfounds, Removed, ShapeComparison
from adpipe.analyses.sample import Sample, choose_target, require_trainable
from adpipe.analyses.shape_folds import Experiment, score_folds
from adpipe.analyses.shape_pairs import one_way_lengths
from adpipe.analyses.surface_statistics import PLACE, Fits, load_fits, surface_heights, surface_table, usable_structures
from adpipe.config import Config
from adpipe.config.shape import ShapeConfig
from adpipe.datasets.records import by_reason
from adpipe.datasets.tasks import Task, resolve_tasks
from adpipe.errors import InputError
from adpipe.learning.target import Target
from adpipe.learning.validation import Validation, cross_validate
from adpipe.shape.gifti import save_surface, save_values
from adpipe.shape.pairwise import both_ways, complete_subjects
from adpipe.shape.templates import template_surface
from adpipe.study.files import read_table, write_table
from adpipe.study.store import Draft
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.steps import SHAPE

_WORTH_WORKERS = 100  # With fewer subjects, starting workers takes longer than LDA does.


@dataclass(eq=False)
class ShapeSample(Sample):
    """The subjects who have a fit of each of the ``structures``."""

    structures: list[str]

    def fits(self) -> Fits:
        return load_fits(self.inventory, self.target.subjects, self.structures)


def shape_tasks(inventory: Inventory, config: Config, tasks: Sequence[str]) -> list[Task]:
    """Resolve the tasks, and refuse what is bound to fail before any fit is queued."""
    resolved = resolve_tasks(inventory.table, tasks, config, min_group=COMPARE_SHAPES.min_group(config))
    if others := [task.name for task in resolved if len(task.groups) != 2]:
        raise InputError(f"Shapes are classified in two groups, which {others[0]} is not. Give a task like AD-vs-CN.")
    if not COMPARE_SHAPES.applies_to(inventory, config):
        raise InputError(
            f"No subject in {inventory.study.root} has a segmentation. Shape needs a t1w or a labels column."
        )
    return resolved


def _choose(inventory: Inventory, task: Task, config: Config, missing: Mapping[str, str]) -> tuple[Target, dict]:
    return choose_target(inventory.table, task, config, min_group=COMPARE_SHAPES.min_group(config), missing=missing)


def plan(inventory: Inventory, task: Task, config: Config) -> ShapeSample:
    """Choose the structures, and those who have them all. A structure that most lack costs nobody their place."""
    shape_tasks(inventory, config, [task.name])
    structures, missing, warnings = usable_structures(inventory, task, config)
    return ShapeSample(
        inventory, task, config, ["shape"], *_choose(inventory, task, config, missing), warnings, structures
    )


def _distances(sample: ShapeSample, jobs: int) -> tuple[ShapeSample, dict[str, np.ndarray]]:
    """Give each structure's symmetric matrix, and the sample without those who would leave a gap in one."""
    one_way = one_way_lengths(sample.inventory, sample.config.shape.matching, sample.fits(), jobs=jobs)
    distances = both_ways(one_way)
    keep = complete_subjects(distances)
    if unconverged := int(np.isnan(one_way).sum()):
        lost = np.array(sample.target.subjects)[~keep].tolist()
        missing = sample.left_out | dict.fromkeys(lost, "pairwise matches did not converge in either direction")
        target, left_out = _choose(sample.inventory, sample.task, sample.config, missing)
        warning = (
            f"{unconverged} pairwise matches did not converge and are not used: the other direction stands alone, or "
            f"a subject is left out ({len(lost)} were). Raise shape.matching.max_iterations."
        )
        sample = replace(sample, target=target, left_out=left_out, warnings=[warning, *sample.warnings])
    return sample, {name: matrix[np.ix_(keep, keep)] for name, matrix in zip(sample.structures, distances, strict=True)}


def _experiments(fits: Fits, distances: Mapping[str, np.ndarray], shape: ShapeConfig, most: int) -> list[Experiment]:
    """List the method's experiments, in up to ``most`` dimensions, each structure's followed by its volume."""

    def rows(field: str) -> dict[str, np.ndarray]:
        structures = next(iter(fits.values()))
        blocks = {name: np.vstack([getattr(fit[name], field) for fit in fits.values()]) for name in structures}
        return blocks | {"all": np.hstack(list(blocks.values()))}

    def add(method: str, name: str, kinds: Sequence[str], classifiers: Sequence[str], data: np.ndarray) -> None:
        for kind in dict.fromkeys(kinds):
            experiments.append(Experiment(method, name, kind, [*dict.fromkeys(classifiers)], data, np.arange(most) + 1))
        experiments.append(
            Experiment(method, name, "volume", ["lda"], volumes[name], np.array(volumes[name].shape[1:]))
        )

    volumes, experiments = rows("volume_ml"), list[Experiment]()
    if distances:  # All structures together lie in the product of their spaces.
        for name, data in {**distances, "all": np.sqrt(sum(each**2 for each in distances.values()))}.items():
            add("pairwise", name, shape.embeddings, shape.classifiers, data)
    if not distances or shape.paper_tables:
        for name, momenta in rows("momenta").items():
            add("template", name, ["pca"], ["lda"] if distances else shape.classifiers, momenta @ momenta.T)
    return experiments


def validate(
    fits: Fits, distances: Mapping[str, np.ndarray], target: Target, covariates: pd.DataFrame, config: Config, jobs: int
) -> tuple[Validation, list[Experiment]]:
    """Run every experiment on the same splits."""
    splits = target.splits(folds=config.shape.folds, repeats=config.shape.repeats, seed=config.seed)
    require_trainable(target, splits)
    # Past two thirds of a training fold, LDA is noise.
    most = min(config.shape.max_dimensions, 2 * min(len(split.train) for split in splits) // 3)
    experiments = _experiments(fits, distances, config.shape, most)
    if len(target.y) < _WORTH_WORKERS and set(config.shape.classifiers) == {"lda"}:
        jobs = 1
    score = partial(score_folds, experiments=experiments, covariates=covariates, config=config)
    return cross_validate(score, [(target, splits)], jobs=jobs, label="Shape validation")[0], experiments


def _surface_map(
    sample: ShapeSample, fits: Fits, jobs: int
) -> tuple[pd.DataFrame, FittedDesign | Literal["refused"], list[str]]:
    """Give shape_map.tsv, its design and its warnings. A design that is refused leaves the plain difference alone."""
    try:
        modelled = plan_model(
            sample.inventory,
            sample.task,
            sample.config,
            ["shape"],
            sample.left_out,
            interaction=None,
            same_people=sample.same_people,
        )
    except InputError as error:
        (places, heights_mm, _), y = surface_heights(fits), sample.target.y
        difference_mm = heights_mm[y].mean(axis=0) - heights_mm[~y].mean(axis=0)
        table = places.assign(difference_mm=difference_mm, t=np.nan, p_corrected=np.nan)
        return table, "refused", [f"The surface map is not tested. {' '.join(map(str.strip, error.args))}"]
    table = surface_table(modelled, fits, permutations=sample.config.shape.permutations, jobs=jobs)
    table = table.rename(columns={"effect": "difference_mm", "p_peak": "p_corrected"})
    lacking = {subject: why for subject, why in modelled.left_out.items() if subject not in sample.left_out}
    warnings = [*modelled.warnings, *(f"The surface map leaves out {line}." for line in by_reason(lacking))]
    return table[[*PLACE, "difference_mm", "t", "p_corrected"]], modelled.fitted(), warnings


def compute(sample: ShapeSample, draft: Draft, jobs: int) -> None:
    config, folder, planned = sample.config, sample.folder, sample.target.subjects
    sample, distances = _distances(sample, jobs) if config.shape.method == "pairwise" else (sample, {})
    link_by_grey_matter(sample)
    target, fits = sample.target, sample.fits()
    published = config.shape.paper_tables or config.validation.protocol == "published"
    run, experiments = validate(fits, distances, target, sample.covariates, config, jobs)

    tables = shape_tables.score_tables(run, experiments, published)
    tables["map"], map_test, map_warnings = _surface_map(sample, fits, jobs)
    tables["structures"] = shape_tables.structures_table(fits, target.labels(target.y))
    if config.shape.paper_tables:
        tables |= feng.paper_tables(tables["metrics"])
    for name, matrix in distances.items():
        index = pd.Index(target.subjects, name="subject")
        tables[f"distances_{name}"] = pd.DataFrame(matrix, index, target.subjects).reset_index(allow_duplicates=True)
    files = [f"shape_{name}.tsv" for name in tables]
    for name, table in zip(files, tables.values(), strict=True):
        write_table(table, draft(folder / name))
    for structure, rows in tables["map"].groupby("structure", sort=False):
        files += [f"shape_surfaces/{structure}.{kind}.gii" for kind in ("surf", "shape")]
        save_surface(template_surface(structure), draft(folder / files[-2]), space="mni")
        values = {column: rows[column].to_numpy() for column in ("difference_mm", "t", "p_corrected")}
        save_values(values, draft(folder / files[-1]))

    fitted, folds = [fold.fitted for fold in run.folds], run.splits[-1].fold + 1
    ShapeComparison(
        positive=target.groups[0],
        negative=target.groups[1],
        counts=target.counts,
        left_out=sample.left_out,
        structures=sample.structures,
        folds=folds,
        protocols=["nested", "published"] if published else ["nested"],
        seed=config.seed,
        settings=config.shape.model_dump(mode="json"),
        paper_source=feng.SOURCE,
        confounds=Removed(
            removed=list(dict.fromkeys(name for each in fitted for name in each.design.names)),
            harmonised_sites=sorted({site for each in fitted for site in each.design.sites}),
            left_in={name: why for each in fitted for name, why in each.left_in.items()},
        ),
        fold_confounds=FoldConfounds.count([{"shape": each.design.removed} for each in fitted], ["shape"]),
        map_test=map_test,
        unmatched=sorted(set(planned) - set(target.subjects)),
        warnings=[
            *dict.fromkeys([*sample.warnings, *map_warnings]),
            *sample.confound_warnings([each.left_in for each in fitted], folds),
        ],
        files=files,
    ).write(folder, draft)


def show(sample: ShapeSample) -> list[str]:
    """Log all structures together, with the first classifier. Returns those with a fault in a fit or a match."""
    summary = ShapeComparison.read(sample.folder)
    rows = read_table(sample.folder / "shape_metrics.tsv").query("structure == 'all' and protocol == 'nested'")
    sample.show_scores(f"{sample.task.name} by shape", rows.drop_duplicates("features"), summary.warnings)
    usable = sample.inventory.usable.values()
    return [results.id for results in usable if results.findings(SHAPE.name).faults] + summary.unmatched
