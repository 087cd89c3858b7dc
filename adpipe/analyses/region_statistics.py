"""The linear model in each region of a regional table."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from adpipe.analyses.designs import Modelled, effects_table, plan_model
from adpipe.analyses.sample import mixed_origins
from adpipe.config import Config
from adpipe.datasets.records import some
from adpipe.datasets.tasks import Task, task_groups
from adpipe.workflows.inventory import Inventory

COLUMNS = ["table", "region", "test", "term", "subjects", "mean", "effect", "effect_low", "effect_high", "effect_size"]
COLUMNS += ["effect_size_kind", "t", "f", "p", "p_fdr", "p_fwe"]
_MAX_MISSING = 0.1  # A region that more of the subjects lack is dropped, so that they need not be.


def plan_regions(
    inventory: Inventory,
    task: Task,
    config: Config,
    name: str,
    table: pd.DataFrame,
    same_people: Sequence[Sequence[str]],
) -> tuple[Modelled, pd.DataFrame]:
    """Choose the regions of a table that most subjects have, and the subjects who have them all."""
    members = task_groups(inventory.table, task, config.cohort)[0].index
    table = table.set_index("subject").select_dtypes("number").replace([np.inf, -np.inf], np.nan)
    table = table[table.index.isin(members.intersection(list(inventory.usable)))].dropna(how="all")
    scarce = table.columns[table.isna().mean() > _MAX_MISSING]
    gaps = table.drop(columns=scarce).isna()
    missing = {subject: f"has no row in {name}" for subject in members if subject not in table.index or gaps.empty}
    missing |= {id: f"lacks {some(row.index[row], 3)} in {name}" for id, row in gaps[gaps.any(axis=1)].iterrows()}
    modelled = plan_model(
        inventory, task, config, [], missing, interaction=config.stats.interaction, same_people=same_people
    )
    supplied = np.array(["labels" in inventory.subjects[subject].job.requests for subject in modelled.target.subjects])
    modelled.warnings += mixed_origins(task, modelled.target.y, "labels", supplied)
    if len(scarce):
        modelled.warnings.append(f"Not tested in {name}, since over {_MAX_MISSING:.0%} lack them: {some(scarce)}.")
    return modelled, table.loc[modelled.target.subjects, gaps.columns]


def region_table(modelled: Modelled, name: str, table: pd.DataFrame) -> pd.DataFrame:
    """Test each region that varies. The corrections are over the regions of this table."""
    table, design, config, parts = table.loc[:, table.nunique() > 1], modelled.design, modelled.config, []
    if table.empty:
        return pd.DataFrame(columns=COLUMNS)
    values = table.to_numpy(float)
    for test, fit, p in modelled.test(
        values, np.arange(values.shape[1]), permutations=config.stats.region_permutations
    ):
        places = pd.DataFrame({"table": name, "region": table.columns, "subjects": len(table), "mean": values.mean(0)})
        places = places.assign(p=p.uncorrected, p_fdr=false_discovery_control(p.uncorrected), p_fwe=p.peak)
        parts.append(effects_table(design, test, fit, places).sort_values("f", ascending=False, kind="stable"))
    return pd.concat(parts)[COLUMNS]
