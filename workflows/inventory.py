"""What a study holds now. `status`, the report and every command read it from here."""

from functools import cached_property
from io import StringIO

import pandas as pd

from adpipe.config import Config
from adpipe.config.loading import load_config
from adpipe.datasets.duplicates import merge_groups, sharing_a_scan
from adpipe.datasets.records import Cohort
from adpipe.datasets.table import subjects_table
from adpipe.errors import InputError
from adpipe.study.files import read_table, table_text
from adpipe.study.layout import StudyFolder
from adpipe.study.store import Store
from adpipe.workflows.plan import Plan
from adpipe.workflows.results import StepResult, SubjectResults, SubjectState
from adpipe.workflows.step import Step
from adpipe.workflows.steps import LATER_VISITS, SERIES
from adpipe.workflows.visits import Visits, rates_table, visits_table

_VERDICTS = ["status", "reason", "duplicate_of"]
# These columns are always there, and come first. Any other measure of a step follows them.
_LEADING = ["diagnosis", "status", "reason", "quality", "tiv_ml", "gm_ml", "wm_ml", "csf_ml", "hippocampus_left_ml"]
_LEADING += ["hippocampus_right_ml", "brain_change_pct_per_year", "hippocampus_change_pct_per_year"]


def exclusions(study: StudyFolder) -> dict[str, str]:
    """Read the reason for each subject that the user has set aside."""
    if not study.excluded_file.exists():
        return {}
    table = read_table(study.excluded_file).fillna("")
    if not {"subject", "reason"} <= set(table):
        raise InputError(
            f"{study.excluded_file} needs the columns subject and reason. Remove it; use `adpipe exclude`."
        )
    return dict(zip(table["subject"], table["reason"], strict=True))


class Inventory:
    """A study's plan, and each subject's results and state at the moment that this is made."""

    def __init__(self, study: StudyFolder) -> None:
        self.study, self.store, self.plan = study, Store(study), Plan.read(study)
        self.subjects = {job.subject.id: SubjectResults(study, job) for job in self.plan.jobs}
        states = {subject: results.state() for subject, results in self.subjects.items()}
        self.measured = {subject: self.subjects[subject] for subject, state in states.items() if state.status == "ok"}
        """Those whose preprocessing is complete, the excluded among them."""
        excluded = {
            subject: SubjectState("excluded", why) for subject, why in exclusions(study).items() if subject in states
        }
        self.states = states | excluded
        self.usable = {subject: results for subject, results in self.measured.items() if subject not in excluded}
        self._configs: dict[tuple[str, ...], Config] = {}

    def config(self, *overrides: str) -> Config:
        """The study's own settings, beneath the `overrides` that a result was made with."""
        if overrides not in self._configs:
            own = [path for path in [self.study.config_file] if path.exists()]
            self._configs[overrides] = self.plan.imposed_on(load_config(own, overrides))
        return self._configs[overrides]

    def as_last_run(self, step: Step) -> dict[str, SubjectResults]:
        """Request an on-demand step of everybody to whom it applies, with the settings that it last had for them."""
        found = {}
        for subject, results in self.subjects.items():
            last = self.store.read(results.name(step.name), StepResult) or StepResult()
            if results.demand(step, self.config(*last.overrides)):
                found[subject] = results
        return found

    @cached_property
    def duplicates(self) -> list[tuple[str, ...]]:
        """The groups of usable subjects who share a scan or, lacking scans, a map."""
        prints = {}
        for subject, results in self.usable.items():
            names = results.job.requests.keys() & {"segmentation", "change", "gm"} or sorted(results.job.requests)[:1]
            prints[subject] = [results.findings(name).fingerprint for name in names]
        return sharing_a_scan(prints)

    @cached_property
    def subjects_text(self) -> str:
        """The contents of subjects.tsv. Pending subjects have no row."""
        ended = {subject: state for subject, state in self.states.items() if state.status != "pending"}
        cohort = Cohort(tuple(job.subject for job in self.plan.jobs))
        given = subjects_table(cohort).set_index("subject").loc[list(ended)]
        # Those who share a scan point at one another in a ring.
        rings = {id(group): sorted(group) for group in merge_groups(self.duplicates).values()}.values()
        duplicate_of = {subject: ring[index - 1] for ring in rings for index, subject in enumerate(ring)}
        verdicts = [(*state, duplicate_of.get(subject)) for subject, state in ended.items()]
        measures = [
            {column: value for name in each.job.requests for column, value in each.findings(name).measures.items()}
            for each in self.measured.values()
        ]
        ours = pd.DataFrame(verdicts, given.index, _VERDICTS)
        ours = ours.join(pd.DataFrame(measures, list(self.measured)).reindex(given.index))
        # A user's own tiv_ml, say, keeps its name where adpipe has measured none.
        table = ours.join(given.rename(columns={name: f"input_{name}" for name in given if name in ours}))
        return table_text(table.reindex(columns=list(dict.fromkeys([*_LEADING, *table]))).reset_index())

    @cached_property
    def table(self) -> pd.DataFrame:
        """subjects.tsv as it would read back, even where a killed command has left the file behind."""
        return read_table(StringIO(self.subjects_text))

    @cached_property
    def visits(self) -> dict[str, Visits]:
        """What became of each subject's visits."""
        return {
            subject: Visits(
                results, LATER_VISITS if subject not in self.measured and results.falls_back(self.config()) else SERIES
            )
            for subject, results in self.subjects.items()
        }

    def longitudinal_tables(self) -> dict[str, pd.DataFrame]:
        """Make visits.tsv and rates.tsv. They rest on later scans, so they are no regional table and no feature."""
        rates = rates_table(each for subject, each in self.visits.items() if self.states[subject].status != "pending")
        return {"visits": visits_table(self.visits, self.states), "rates": rates}

    def regional_tables(self) -> dict[str, pd.DataFrame]:
        """Gather each table of regions, such as ``regional_volumes``, with a row for each subject who has one."""
        rows: dict[str, dict[str, dict]] = {"regional_volumes": {}, "regional_thickness": {}}
        for subject, results in self.measured.items():
            for step in results.job.requests:
                for name, values in results.findings(step).regions.items():
                    rows.setdefault(name, {})[subject] = {"subject": subject, **values}  # The later step's stands.
        return {name: pd.DataFrame(list(found.values()) or {"subject": []}) for name, found in rows.items()}
