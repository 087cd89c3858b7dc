"""One image for each visit, of the same kind at both ends of a pair."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from adpipe.config.cohort import CohortConfig
from adpipe.datasets.pairing import nearest_followup
from adpipe.datasets.records import Scan
from adpipe.datasets.timing import in_order
from adpipe.errors import InputError


@dataclass(frozen=True)
class Candidate:
    scan: Scan
    rank: dict[str, float | str]
    """Each criterion, in order, under the words for winning by it. Lower wins."""
    variant: str = ""
    """The sequence and its processing."""

    @property
    def order(self) -> tuple[float | str | None, ...]:
        return (*self.rank.values(), str(self.scan.t1w))


def choose_by_session(candidates: Iterable[Candidate], config: CohortConfig) -> dict[str, list[Scan]]:
    """Each person's scans, where the session's name identifies a visit."""
    people: dict[str, dict[str | None, list[Candidate]]] = {}
    for candidate in candidates:
        people.setdefault(candidate.scan.subject, {}).setdefault(candidate.scan.session, []).append(candidate)
    return {subject: choose_images(visits.values(), config) for subject, visits in people.items()}


def choose_images(visits: Iterable[Sequence[Candidate]], config: CohortConfig) -> list[Scan]:
    """From each of one person's visits, the best candidate, with the reason in ``choice``."""
    ranked = [sorted(visit, key=lambda candidate: candidate.order) for visit in visits]
    scans = [replace(visit[0].scan, choice=_reason(visit)) for visit in ranked]
    if len({visit[0].variant for visit in ranked}) > 1 and (ends := _ends(scans, config)):
        first, second = (ranked[end] for end in ends)
        shared = [(a, b) for a in first for b in second if a.variant == b.variant]
        if not shared:
            caution = f"differs in kind from the baseline ({second[0].variant} against {first[0].variant})"
            scans[ends[1]] = replace(scans[ends[1]], choice="; ".join(filter(None, [scans[ends[1]].choice, caution])))
        for end, candidate in zip(ends, shared[0] if shared else (), strict=False):
            if candidate is not ranked[end][0]:
                scans[end] = replace(candidate.scan, choice=f"of {len(ranked[end])} images, the kind both visits have")
    return scans


def _reason(visit: Sequence[Candidate]) -> str:
    if len(visit) == 1:
        return ""
    best = visit[0].rank
    wins = [next((words for words in best if best[words] != rival.rank[words]), "first by name") for rival in visit[1:]]
    return f"of {len(visit)} images: {', '.join(dict.fromkeys(reversed(wins)))}"


def _ends(scans: Sequence[Scan], config: CohortConfig) -> tuple[int, int] | None:
    """The places of the baseline and the follow-up."""
    try:
        baseline, *later = in_order(scans)[0]
    except InputError:  # Reported when the visits are paired.
        return None
    followup = nearest_followup(baseline, later, config)
    paths = [scan.t1w for scan in scans]
    return (paths.index(baseline.t1w), paths.index(followup.t1w)) if followup else None
