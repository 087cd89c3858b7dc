"""One ADNI participant's images to visits. In ADNI1 a time point may have both a 1.5 T and a 3 T session."""

from dataclasses import replace
from datetime import date

from adpipe.config.cohort import CohortConfig
from adpipe.datasets.adni_images import ADNI3_START
from adpipe.datasets.choice import Candidate, choose_images
from adpipe.datasets.pairing import nearest_followup
from adpipe.datasets.records import Scan

_ONE_VISIT_DAYS = 60  # A rescan, or the other scanner, comes within weeks; the next visit after three months.
_ONE_TIME_POINT_DAYS = 120
_ADNI1_END = date(2010, 12, 31).toordinal()


def _day(visit: list[Candidate]) -> float:
    return visit[0].scan.days or 0


def _tesla(visit: list[Candidate]) -> float | None:
    return visit[0].scan.field_strength


def _visits(candidates: list[Candidate]) -> list[list[Candidate]]:
    visits: list[list[Candidate]] = []
    for candidate in sorted(candidates, key=lambda candidate: candidate.scan.days or 0):
        near = (visit for visit in visits if _day([candidate]) - _day(visit) <= _ONE_VISIT_DAYS)
        visit = next((visit for visit in near if _tesla(visit) == candidate.scan.field_strength), None)
        if visit is None:
            visits.append([candidate])
        else:
            visit.append(candidate)
    return visits


def _may_mix_scanners(visit: list[Candidate]) -> bool:
    """Equally good images from two days of ADNI1, at unknown field strengths."""
    best = min(visit, key=lambda candidate: candidate.order)
    days = {candidate.scan.days for candidate in visit if candidate.variant == best.variant}
    return _tesla(visit) is None and _day(visit) <= _ADNI1_END and len(days) > 1


def _baseline(visits: list[list[Candidate]], config: CohortConfig) -> list[Candidate]:
    """Of the first time point's sessions: one that can be paired, then the phase's usual field strength."""
    usual = 1.5 if _day(visits[0]) <= _ADNI1_END else 3.0
    firsts = {_tesla(v): v for v in reversed(visits) if _day(v) - _day(visits[0]) <= _ONE_TIME_POINT_DAYS}
    scans = [visit[0].scan for visit in visits]
    return min(
        firsts.values(),
        key=lambda visit: (not nearest_followup(visit[0].scan, scans, config), _tesla(visit) != usual, _day(visit)),
    )


def choose_visits(candidates: list[Candidate], config: CohortConfig, remarks: dict[str, list[str]]) -> list[Scan]:
    """The best image of each visit, earliest first, keeping to one field strength where there was a choice."""
    visits, subject = _visits(candidates), candidates[0].scan.subject
    baseline = _baseline(visits, config)
    same = [visit for visit in visits if _tesla(visit) == _tesla(baseline)]
    kept = [
        visit
        for visit in visits
        if _tesla(visit) == _tesla(baseline) or all(abs(_day(visit) - _day(v)) > _ONE_TIME_POINT_DAYS for v in same)
    ]
    dropped = len(visits) - len(kept)
    followup = nearest_followup(baseline[0].scan, [visit[0].scan for visit in kept], config)
    ends = [visit for visit in kept if visit is baseline or visit[0].scan is followup]
    if followup and any(map(_may_mix_scanners, ends)):
        remarks["Not paired: two sessions at one visit may be 1.5 T and 3 T; add MPRAGEMETA to tell"].append(subject)
        kept = [baseline]
    elif followup and _day(baseline) < ADNI3_START and not all(map(_tesla, ends)):
        remarks["Paired without knowing the field strength; add MPRAGEMETA to check it"].append(subject)
    scans = choose_images(kept, config)
    if dropped and _tesla(baseline):
        why = f"{_tesla(baseline):g} T of two field strengths" + (", with a follow-up to match" if followup else "")
        scans[0] = replace(scans[0], choice="; ".join(filter(None, [scans[0].choice, why])))
    return scans
