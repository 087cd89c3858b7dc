"""Analyses: feature sets and a target in, a typed result and its tables out."""
