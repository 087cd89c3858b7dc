"""The reader of MIRIAD downloads. Only the table's ages tell when a visit took place."""

import re

from adpipe.config.cohort import CohortConfig
from adpipe.datasets.choice import Candidate, choose_by_session
from adpipe.datasets.records import Scan
from adpipe.datasets.sheets import Layout, Reading
from adpipe.datasets.tree import NIFTI, Tree, find_tables

MIRIAD_IMAGE = rf"miriad_(\d+)_(AD|HC)_([MF])_(\d+)_MR_(\d+){NIFTI}"
_SESSIONS = Layout({"id": "mrid label", "age": "age"}, required=("id", "age"))


def read_miriad(tree: Tree, config: CohortConfig, reading: Reading) -> list[Scan]:
    """Read every visit of every subject, each with its first repeat."""
    ages: dict[tuple[int, int], float] = {}
    for row in find_tables(tree, reading, {"sessions": _SESSIONS})["sessions"]:
        visit = re.fullmatch(r"miriad_(\d+)_(\d+)_MR_\d+", row.raw("id"), re.IGNORECASE)
        if visit and (age := row.age(f"miriad_{visit[1]}")[0]):
            ages.setdefault((int(visit[1]), int(visit[2])), age)
    if not ages:
        reading.notes.append("No table with MR ID (or Label) and Age was found, so no visits are paired. Add it.")
    candidates = []
    for path, match in tree.matching(MIRIAD_IMAGE):
        person, group, sex, session, repeat = match.groups()
        scan = Scan(
            f"miriad_{person}",
            path.name,
            session,
            t1w=path,
            diagnosis=group.upper(),
            age=ages.get((int(person), int(session))),
            sex=sex.upper(),
        )
        candidates.append(Candidate(scan, {"first repeat": int(repeat)}))
    return [scan for visits in choose_by_session(candidates, config).values() for scan in visits]
