"""The linear model at each vertex of the shape surfaces."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from adpipe.analyses.designs import Modelled, effects_table
from adpipe.config import Config
from adpipe.datasets.tasks import Task, task_groups
from adpipe.inference.enhancement import Neighbourhood
from adpipe.shape.templates import Fit, template_surface
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.steps import SHAPE
from adpipe.workflows.surfaces import read_fits

Fits = Mapping[str, Mapping[str, Fit]]
"""By subject, and then by structure."""

PLACE = ["structure", "vertex", "x_mm", "y_mm", "z_mm"]


def usable_structures(inventory: Inventory, task: Task, config: Config) -> tuple[list[str], dict[str, str], list[str]]:
    """Give the structures that most subjects have, why each other subject lacks one, and warnings of the rest."""
    members = filter(None, map(inventory.usable.get, task_groups(inventory.table, task, config.cohort)[0].index))
    found = {results.id: results.findings(SHAPE.name) for results in members if results.file(SHAPE, "fits")}
    faults = Counter(name for findings in found.values() for name in findings.faults)
    wanted: list[str] = list(dict.fromkeys(config.shape.structures))
    structures = [name for name in wanted if faults[name] <= len(found) / 2] or wanted
    warnings = [
        f"{name} failed in {faults[name]} of {len(found)} subjects, so is left out. Drop it from shape.structures."
        for name in wanted
        if name not in structures
    ]
    missing = {subject: "has no segmentation" for subject in inventory.usable if subject not in found}
    missing |= {subject: each.refusal for subject, each in found.items() if each.faults.keys() & set(structures)}
    return structures, missing, warnings


def load_fits(inventory: Inventory, subjects: Sequence[str], structures: Sequence[str]) -> Fits:
    """Read the template surfaces as they were fitted to these subjects."""
    return {subject: read_fits(SHAPE.file(inventory.study, subject, "fits"), structures) for subject in subjects}


def surface_heights(fits: Fits) -> tuple[pd.DataFrame, np.ndarray, Neighbourhood]:
    """Give the vertices of all the templates, (subjects, vertices) heights along the normals in mm, and their mesh."""
    places, heights_mm, faces = list[pd.DataFrame](), [], []
    for name in next(iter(fits.values())):
        template, vertices = template_surface(name), np.array([fit[name].vertices for fit in fits.values()])
        # Along the cohort's own normals: along the template's, a vertex that slides would seem to rise.
        mean = template.with_vertices(vertices.mean(axis=0))
        heights_mm.append(np.vecdot(vertices - mean.vertices, mean.normals))
        faces.append(template.faces + sum(map(len, places)))
        points = dict(zip(PLACE[2:], template.vertices.T.round(2), strict=True))
        places.append(pd.DataFrame({"structure": name, "vertex": range(len(template.vertices)), **points}))
    table = pd.concat(places, ignore_index=True)
    return table, np.hstack(heights_mm), Neighbourhood.of_mesh(np.vstack(faces), len(table))


def surface_table(modelled: Modelled, fits: Fits, *, permutations: int, jobs: int) -> pd.DataFrame:
    """Test each vertex of each template. The corrections are over all the structures at once."""
    places, heights_mm, mesh = surface_heights({subject: fits[subject] for subject in modelled.target.subjects})
    parts = [
        effects_table(modelled.design, test, fit, places).assign(p_tfce=p.tfce, p_peak=p.peak)
        for test, fit, p in modelled.test(
            heights_mm, np.arange(len(places)), mesh, permutations=permutations, jobs=jobs
        )
    ]
    return pd.concat(parts, ignore_index=True)
