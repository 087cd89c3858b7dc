"""Corrected statistics: one linear model at every voxel, vertex or region, tested by permutation."""
