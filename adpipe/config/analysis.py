"""Features, classifiers and validation."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, StringConstraints, field_validator

from adpipe.config.section import Section

Classifier = Literal[
    "knn", "ml-tps", "rbf-svm", "voxel-svm", "region-svm", "patch-svm", "nca", "itml", "lmnn", "mm-lmnn", "plml", "mmc"
]


def sources_of(feature_set: str) -> list[str]:
    """Split an entry of ``features.sets`` into the features that it draws on."""
    return feature_set.replace("joint", "gm+dm").split("+")


def fullest(feature_sets: Sequence[str]) -> str:
    """Pick the first of the feature sets that draw on the most features."""
    return max(feature_sets, key=lambda name: len(sources_of(name)))


class TaskConfig(Section):
    """What --task refers to."""

    column: str = "diagnosis"
    """The column whose groups a task names, such as sex for F-vs-M."""


class MapsConfig(Section):
    """How each subject's maps are read."""

    modulated: bool = True
    """Use the modulated GM map. A good warp moves atrophy out of the unmodulated one."""

    smoothing_fwhm_mm: float = Field(default=4.0, ge=0, le=30)
    """Gaussian smoothing of every map, before the t-test, the patch means and the voxel SVM."""


class PatchesConfig(Section):
    """The pools of patches."""

    widths: tuple[Annotated[int, Field(ge=1, le=41)], ...] = Field(default=(11, 17, 23), min_length=1)
    """Edges of the cubes, in 2 mm voxels. Odd numbers."""

    seed_p: float = Field(default=0.05, gt=0, le=1)
    """A voxel seeds a patch if its two-sided t-test gives a p below this."""

    max_overlap: float = Field(default=0.5, ge=0, le=0.8)
    """The largest share of their volume that two patches of one width may have in common."""

    @field_validator("widths")
    @classmethod
    def _odd(cls, widths: tuple[int, ...]) -> tuple[int, ...]:
        if not all(width % 2 for width in widths):
            raise ValueError("a cube is centred on its seed, so every width must be odd")
        return tuple(sorted(set(widths)))


class ConfoundsConfig(Section):
    """What is removed from the features, as fitted in each training fold."""

    remove: bool = True
    """false removes nothing. Either way, the covariates are also scored alone."""

    covariates: tuple[str, ...] = ("age", "tiv_ml", "sex")
    """Columns of subjects.tsv to regress out, the most important first: small cohorts allow only the first few."""

    change_covariates: tuple[str, ...] = ("interval_years", "quality")
    """Also regressed out of the change maps, whose noise floor depends on them."""

    acquisition: tuple[str, ...] = ("tiv_method", "mask_source", "voxel_mm", "field_strength", "manufacturer")
    """Columns that say how a map was made; tiv_method tells stripped scans from whole heads. One that varies is
    removed first, and a task whose outcome it follows is refused."""

    harmonise_sites: bool = True
    """Remove site effects: by ComBat from patch means, and by regression from voxels."""

    min_site_size: int = Field(default=5, ge=3)
    """A site with fewer training subjects is treated as an average site, as is one that training never saw."""

    defining_auc: float = Field(default=0.97, gt=0.5, le=1)
    """A covariate that alone separates the groups with this AUC all but defines them, and is not removed."""


class FeaturesConfig(Section):
    """From maps to candidate features."""

    sets: tuple[Annotated[str, StringConstraints(to_lower=True)], ...] = Field(
        default=("gm", "dm", "joint"), min_length=1
    )
    """What to classify: gm, dm, logjacobian or shape, or several joined by +; joint is gm+dm. All sets use the same
    subjects: those who have everything listed."""

    regions: bool = True
    """Let regional volumes, thickness and rates compete with the patches."""

    shape_components: int = Field(default=20, ge=1)
    """Principal components of shape that are offered to the wrapper, in sets that include shape."""

    maps: MapsConfig = MapsConfig()
    patches: PatchesConfig = PatchesConfig()
    confounds: ConfoundsConfig = ConfoundsConfig()


class WrapperConfig(Section):
    """Greedy forward selection, scored by leaving out each training subject."""

    criterion: Literal["smooth", "1-nn"] = "smooth"
    """smooth lets all neighbours vote softly, and weighs the features by averaging selections. 1-nn is the paper's."""

    candidates_per_subject: float | None = Field(default=1.5, gt=0)
    """Only each map's most different patches are tried: this many per training subject, up to 500. null tries all."""

    margin_weight: float = Field(default=1.0, ge=0)
    """For 1-nn: the weight of the mean margin beside balanced accuracy. Near 0, the margin only breaks ties."""

    patience: int = Field(default=3, ge=0)
    """For 1-nn: steps without a gain before stopping. 0 is the paper's rule: go on until accuracy drops."""

    min_patches: int = Field(default=20, ge=1)
    """Select at least this many: one feature leaves no metric to learn."""

    max_patches: int = Field(default=120, ge=1, le=500)
    """Select at most this many, whatever the minimum."""


class ClassifyConfig(Section):
    """Selection and classifiers."""

    classifiers: tuple[Classifier, ...] = ("knn", "ml-tps", "voxel-svm")
    """ml-tps always runs, being the saved model. nca, itml, lmnn, mm-lmnn, plml and mmc run on the fullest set only."""

    mltps_scaling: Literal["auto", "standard"] = "auto"
    """auto weighs the features before ML-TPS; standard gives them equal weight, as in the paper."""

    voters: float | None = Field(default=None, ge=0, le=1)
    """The share of each group, nearest first, that votes after ML-TPS. null tunes it; 0 is the paper's 1-NN."""

    wrapper: WrapperConfig = WrapperConfig()


class ValidationConfig(Section):
    """Repeated stratified cross-validation."""

    repeats: int = Field(default=100, ge=1, le=10_000)
    """How many times the subjects are split afresh."""

    folds: int = Field(default=3, ge=2, le=100)
    """Parts in each split. Each is tested in turn."""

    protocol: Literal["nested", "published"] = "nested"
    """nested fits everything inside each training fold. published selects patches on everybody, and is optimistic."""

    also_published: bool = False
    """Report the optimistic published protocol beside nested, and the gap between them."""

    leave_site_out: bool = False
    """Also test each site on a model fitted to the other sites."""

    permutations: int = Field(default=0, ge=0, le=100_000)
    """Shuffles of the labels for a permutation test of the whole nested procedure. Each costs one repeat."""

    @property
    def min_group(self) -> int:
        """The smallest group that leaves one subject in every test fold and two in every training fold."""
        return self.folds if self.folds > 2 else 4


class PredictConfig(Section):
    """Applying a model to new people."""

    prevalence: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = ()
    """The share of such people who are in the model's first group or, with several groups, in each but the last.
    Empty takes the groups to be equally common."""

    @field_validator("prevalence", mode="before")
    @classmethod
    def _one_or_more(cls, shares: object) -> object:
        return (shares,) if isinstance(shares, int | float) else shares
