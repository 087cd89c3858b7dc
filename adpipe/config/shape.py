"""Shape analysis."""

from typing import Literal

from pydantic import Field

from adpipe.config.section import Section

Structure = Literal["hippocampus_left", "hippocampus_right", "amygdala_left", "amygdala_right"]
Embedding = Literal["mds", "isomap", "laplacian"]
ShapeClassifier = Literal["lda", "random-forest", "svm-linear", "svm-rbf", "30-nn", "60-nn"]
MIN_GROUP = 4
"""Subjects that each group needs. Fewer would leave an inner training fold with one, and so with no spread."""


class MatchingConfig(Section):
    """LDDMM surface matching."""

    flow_width_mm: float = Field(default=5.0, ge=2, le=30)
    """Width of the kernel that smooths the deformation. Narrower follows finer bumps, and noise."""

    control_spacing_mm: float = Field(default=3.0, ge=1, le=10)
    """Distance between the vertices that carry momenta. Keep it near half the flow width."""

    detail_width_mm: float = Field(default=3.0, ge=1.5, le=15)
    """Width of the kernel that compares two surfaces. Differences much smaller than this are not seen."""

    fit_weight: float = Field(default=1.0, gt=0, le=100)
    """Weight of the squared gap between the surfaces against the squared length of the path (Feng's 1/sigma^2)."""

    time_steps: int = Field(default=3, ge=1, le=100)
    """Midpoint steps along a geodesic. A match that needs more is repeated with three times as many."""

    tolerance: float = Field(default=1e-4, ge=1e-7, le=0.01)
    """A match has converged when a Newton step promises to lower its energy by less than this share."""

    max_iterations: int = Field(default=200, ge=1)
    """A match that has not converged by then is reported and not used."""


class ShapeConfig(Section):
    """Shape of the hippocampus and amygdala (Feng et al.)."""

    method: Literal["template", "pairwise"] = "template"
    """template: PCA of the momenta from one template to each subject. pairwise: embeddings of the distances between
    all subjects, whose cost grows with the square of their number."""

    structures: tuple[Structure, ...] = Field(
        default=("hippocampus_left", "hippocampus_right", "amygdala_left", "amygdala_right"), min_length=1
    )
    """Each is classified alone, and then all together."""

    embeddings: tuple[Embedding, ...] = Field(default=("mds", "isomap", "laplacian"), min_length=1)
    """Of the pairwise distances."""

    neighbours: int = Field(default=15, ge=2)
    """Of each subject in the graph behind Isomap and Laplacian eigenmaps."""

    classifiers: tuple[ShapeClassifier, ...] = Field(default=("lda",), min_length=1)
    """Any of lda, random-forest, svm-linear, svm-rbf, 30-nn and 60-nn."""

    max_dimensions: int = Field(default=90, ge=1)
    """The number of dimensions is chosen inside each training fold, up to this."""

    folds: int = Field(default=6, ge=2)
    """Of the stratified cross-validation; fewer if a group has fewer subjects."""

    repeats: int = Field(default=10, ge=1)
    """Of the cross-validation, each with a new split."""

    permutations: int = Field(default=5000, ge=100)
    """To correct the surface map, shape_map.tsv, for multiple comparisons."""

    paper_tables: bool = False
    """Also write Feng's Table 2 and section 3.1. They pick the best dimension on the test folds, which is optimistic;
    the nested figures stand beside them."""

    matching: MatchingConfig = MatchingConfig()
