"""The choice of one image for each visit, such that a person's visits were made alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product

from adpipe.config.cohort import CohortConfig
from adpipe.datasets.acquisition import differences
from adpipe.datasets.pairing import nearest_followup
from adpipe.datasets.records import Scan
from adpipe.datasets.timing import in_order
from adpipe.errors import ScanError


@dataclass(frozen=True)
class Candidate:
    """An image that could stand for its visit."""

    scan: Scan
    rank: dict[str, float | str]
    """Each criterion, in order, under the words for winning by it. Lower wins."""
    variant: str = ""
    """The sequence and its processing. Equal variants are preferred in a pair, but not required."""

    @property
    def order(self) -> tuple[float | str | None, ...]:
        """The key that sorts a visit's candidates, best first."""
        return (*self.rank.values(), str(self.scan.t1w))


def choose_by_session(candidates: Iterable[Candidate], config: CohortConfig) -> dict[str, list[Scan]]:
    """Choose each person's scans, where the session's name identifies a visit."""
    people: dict[str, dict[str | None, list[Candidate]]] = {}
    for candidate in candidates:
        people.setdefault(candidate.scan.subject, {}).setdefault(candidate.scan.session, []).append(candidate)
    return {subject: choose_images(visits.values(), config) for subject, visits in people.items()}


def choose_images(visits: Iterable[Sequence[Candidate]], config: CohortConfig) -> list[Scan]:
    """Choose an image for each of one person's visits, with the reason in ``choice``.

    The baseline takes its best image that can be paired, and every other visit its image most like that one.
    """
    ranked = [sorted(visit, key=lambda candidate: candidate.order) for visit in visits]
    if all(len(visit) == 1 and visit[0].variant == ranked[0][0].variant for visit in ranked):
        return [visit[0].scan for visit in ranked]
    timed = _timed(ranked)
    first = timed[0]
    pair = best_pair(first, timed[1:], config)
    baseline = pair[0] if pair else first[0]
    scans = []
    for visit in ranked:
        chosen = next((candidate for candidate in visit if candidate.scan.t1w == baseline.scan.t1w), None)
        chosen = chosen or min(visit, key=lambda candidate: _unlikeness(baseline, candidate))
        reasons = [_reason(visit) if chosen is visit[0] else f"of {len(visit)} images, the kind both visits have"]
        if chosen.variant != baseline.variant:
            reasons.append(f"differs in kind from the baseline ({chosen.variant} against {baseline.variant})")
        scans.append(replace(chosen.scan, choice="; ".join(filter(None, reasons))))
    return scans


def best_pair(
    first: Sequence[Candidate], later: Sequence[Sequence[Candidate]], config: CohortConfig
) -> tuple[Candidate, Candidate] | None:
    """Find the baseline's image and the follow-up's, among visits that are in order and on one clock."""
    pairs = [
        min(product(first, visit), key=lambda pair: (_unlikeness(*pair), pair[0].order, pair[1].order))
        for visit in later
    ]
    usable = [pair for pair in pairs if nearest_followup(pair[0].scan, [pair[1].scan], config)]
    # Each of these suits its own baseline image, so only time is left to decide.
    any_scanner = config.model_copy(update={"pair_unlike_scans": True})
    followup = nearest_followup(first[0].scan, [second.scan for _, second in usable], any_scanner)
    return next((pair for pair in usable if pair[1].scan is followup), None)


def _unlikeness(baseline: Candidate, later: Candidate) -> tuple[bool, bool]:
    return bool(differences(baseline.scan, later.scan)), baseline.variant != later.variant


def _timed(ranked: list[list[Candidate]]) -> list[list[Candidate]]:
    """Put visits in order, with ``days`` from the first. If nothing gives an order, they stay as they are."""
    by_image = {visit[0].scan.t1w: visit for visit in ranked}
    try:
        ordered = in_order([visit[0].scan for visit in ranked])[0]
    except ScanError:  # Reported when the visits are paired.
        return ranked
    return [
        [replace(candidate, scan=replace(candidate.scan, days=scan.days)) for candidate in by_image[scan.t1w]]
        for scan in ordered
    ]


def _reason(visit: Sequence[Candidate]) -> str:
    if len(visit) == 1:
        return ""
    best = visit[0].rank
    wins = [next((words for words in best if best[words] != rival.rank[words]), "first by name") for rival in visit[1:]]
    return f"of {len(visit)} images: {', '.join(dict.fromkeys(reversed(wins)))}"
