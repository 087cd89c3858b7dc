"""The grouping of an ADNI participant's images into visits. In ADNI1 one may have a 1.5 T and a 3 T session."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from pathlib import Path

from adpipe.config.cohort import CohortConfig
from adpipe.datasets.adni_images import ADNI3_START
from adpipe.datasets.choice import Candidate, best_pair, choose_images
from adpipe.datasets.records import Scan
from adpipe.datasets.sheets import Reading

_ONE_VISIT_DAYS = 60  # A rescan, or the other scanner, comes within weeks; the next visit after three months.
_ONE_TIME_POINT_DAYS = 120  # Well short of the six months to the next visit at both field strengths.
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
    """Tell whether a visit of ADNI1 has equally good images from two days, at unknown field strengths."""
    best = min(visit, key=lambda candidate: candidate.order)
    days = {candidate.scan.days for candidate in visit if candidate.variant == best.variant}
    return _tesla(visit) is None and _day(visit) <= _ADNI1_END and len(days) > 1


def _may_mix_sequences(visit: list[Candidate], series: Mapping[Path, int | None]) -> bool:
    """Tell whether a visit has several series, and the best image does not say whether it was accelerated."""
    best = min(visit, key=lambda candidate: candidate.order)
    rivals = {series[rival.scan.t1w or Path()] for rival in visit if rival.variant == best.variant}
    return "sequence" not in best.scan.acquisition and best.variant != "original" and len(rivals) > 1


def _followup(baseline: list[Candidate], visits: list[list[Candidate]], config: CohortConfig) -> list[Candidate] | None:
    pair = best_pair(baseline, [visit for visit in visits if visit is not baseline], config)
    return next((visit for visit in visits if pair and any(candidate is pair[1] for candidate in visit)), None)


def _baseline(visits: list[list[Candidate]], config: CohortConfig) -> list[Candidate]:
    """Pick, of the first time point's sessions, one that can be paired, then one at the usual field strength."""
    usual = 1.5 if _day(visits[0]) <= _ADNI1_END else 3.0
    firsts = {_tesla(v): v for v in reversed(visits) if _day(v) - _day(visits[0]) <= _ONE_TIME_POINT_DAYS}
    if len(firsts) == 1:
        return visits[0]
    alike = config.model_copy(update={"pair_unlike_scans": False})
    return min(
        firsts.values(), key=lambda visit: (not _followup(visit, visits, alike), _tesla(visit) != usual, _day(visit))
    )


def choose_visits(
    candidates: list[Candidate], series: Mapping[Path, int | None], config: CohortConfig, reading: Reading
) -> list[Scan]:
    """Choose the best image of each visit, earliest first, keeping to one field strength where there was a choice.

    ``series`` gives the id of each image's series.
    """
    visits, subject = _visits(candidates), candidates[0].scan.subject
    baseline = _baseline(visits, config)
    same = [visit for visit in visits if _tesla(visit) == _tesla(baseline)]
    kept = [
        visit
        for visit in visits
        if _tesla(visit) == _tesla(baseline) or all(abs(_day(visit) - _day(v)) > _ONE_TIME_POINT_DAYS for v in same)
    ]
    dropped = len(visits) - len(kept)
    followup = _followup(baseline, kept, config)
    ends = [baseline, followup] if followup and not config.pair_unlike_scans else []
    if any(map(_may_mix_scanners, ends)):
        reading.remark("Not paired: two sessions at one visit may be 1.5 T and 3 T; add MPRAGEMETA to tell", subject)
        kept = [baseline]
    elif any(_may_mix_sequences(visit, series) for visit in ends):
        reading.remark("Not paired: of two series at one visit, either may be accelerated; add MPRAGEMETA", subject)
        kept = [baseline]
    elif _day(baseline) < ADNI3_START and not all(map(_tesla, ends)):
        reading.remark("Paired without knowing the field strength; add MPRAGEMETA to check it", subject)
    scans = choose_images(kept, config)
    if dropped and _tesla(baseline):
        why = f"{_tesla(baseline):g} T of two field strengths" + (", with a follow-up to match" if followup else "")
        scans[0] = replace(scans[0], choice="; ".join(filter(None, [scans[0].choice, why])))
    return scans
