"""Geodesic distances between subjects (Feng 2.3), whose fitted surfaces share the template's vertices."""

from collections.abc import Iterable

import numpy as np

from adpipe.shape.matching import Source
from adpipe.shape.rigid import align


def distances_from(vertices: np.ndarray, others: Iterable[np.ndarray], template: Source) -> list[float]:
    """The one-way length from one fitted surface to each of the others; NaN where a match does not converge."""
    source = Source(template.mesh.with_vertices(vertices), template.config, template.controls)
    lengths_mm = []
    for other in others:
        target = template.mesh.with_vertices(other)
        target = target.moved(align(target, source.mesh, np.eye(3)))  # Both lie in the template's pose already.
        match = source.match(target, source.momenta_towards(target.vertices))
        lengths_mm.append(match.length_mm if match.converged else np.nan)
    return lengths_mm


def both_ways(one_way: np.ndarray) -> np.ndarray:
    """Average (..., n, n) lengths over the two directions, as Feng does. Where one is NaN, the other stands."""
    return (np.fmin(one_way, one_way.mT) + np.fmax(one_way, one_way.mT)) / 2


def complete_subjects(distances: np.ndarray) -> np.ndarray:
    """Mark the subjects to keep so that (structures, n, n) has no NaN, dropping those with the most first."""
    unknown, keep = np.isnan(distances).any(axis=0), np.ones(distances.shape[-1], bool)
    while unknown.any():
        worst = unknown.sum(axis=0).argmax()
        keep[worst] = unknown[worst] = unknown[:, worst] = False
    return keep
