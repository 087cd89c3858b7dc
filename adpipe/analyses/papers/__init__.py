"""The tables of Shi et al. and Feng et al., beside the figures that they report."""
