"""How groups compare in what could confound them."""

from itertools import combinations

import pandas as pd
from scipy import stats

from adpipe.datasets.records import some

_UNLIKE_P = 0.05


def compare_groups(members: pd.DataFrame, labels: tuple[str, ...]) -> list[str]:
    """A line each on age (Welch's test), sex and site (chi-squared). ``members`` has a ``group`` column."""
    lines = []
    for column in members.filter(["age", "sex", "site"] if labels else []):
        known = members.dropna(subset=column)
        sides = [known.loc[known["group"] == label, column] for label in labels]
        if known.empty:
            lines.append(f"{column}: not given")
            continue
        if min(map(len, sides)) < 2:
            counts = (
                f"{len(side)} of {(members['group'] == label).sum()} in {label}"
                for label, side in zip(labels, sides, strict=True)
            )
            lines.append(f"{column}: given for {' and '.join(counts)}, too few to compare")
            continue
        texts, p = _ages(*sides) if column == "age" else _counts(*sides)
        verdict = " - the groups differ, which a classifier can exploit" if p < _UNLIKE_P else ""
        absent = f"; not given for {len(members) - len(known)}" if len(known) < len(members) else ""
        shown = "; ".join(f"{label} {text}" for label, text in zip(labels, texts, strict=True))
        lines.append(f"{column}: {shown} (p {'< 0.001' if p < 0.001 else f'= {p:.3f}'}{absent}){verdict}")
    return lines


def _ages(*sides: pd.Series) -> tuple[list[str], float]:
    texts = [f"{side.mean():.1f} (SD {side.std():.1f}, {side.min():.0f} to {side.max():.0f})" for side in sides]
    moments = [(side.mean(), side.std(), len(side)) for side in sides]
    p = [
        stats.ttest_ind_from_stats(*a, *b, equal_var=False).pvalue if a[1] or b[1] else float(a[0] == b[0])
        for a, b in combinations(moments, 2)
    ]
    return texts, min(min(p) * len(p), 1)  # Bonferroni's correction, for more than one pair.


def _counts(*sides: pd.Series) -> tuple[list[str], float]:
    counts = pd.DataFrame([side.value_counts() for side in sides]).fillna(0).astype(int).sort_index(axis=1)
    texts = [some((f"{name}: {n}" for name, n in row.items() if n), 5) for _, row in counts.iterrows()]
    return texts, stats.chi2_contingency(counts).pvalue
