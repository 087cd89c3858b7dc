"""One typed model that holds every default and its help."""

from pydantic import Field

from adpipe.config.analysis import ClassifyConfig, FeaturesConfig, PredictConfig, TaskConfig, ValidationConfig
from adpipe.config.cohort import CohortConfig
from adpipe.config.execution import ExecutionConfig, SlurmConfig
from adpipe.config.imaging import LongitudinalConfig, SegmentationConfig
from adpipe.config.section import Section
from adpipe.config.shape import ShapeConfig
from adpipe.config.stats import StatsConfig
from adpipe.config.trial import TrialConfig


class Config(Section):
    """Every setting of adpipe."""

    seed: int = Field(default=0, ge=0, lt=2**31 - 1)
    """Seeds the splits and everything else that is random."""

    cohort: CohortConfig = CohortConfig()
    segmentation: SegmentationConfig = SegmentationConfig()
    longitudinal: LongitudinalConfig = LongitudinalConfig()
    task: TaskConfig = TaskConfig()
    features: FeaturesConfig = FeaturesConfig()
    classify: ClassifyConfig = ClassifyConfig()
    validation: ValidationConfig = ValidationConfig()
    predict: PredictConfig = PredictConfig()
    shape: ShapeConfig = ShapeConfig()
    stats: StatsConfig = StatsConfig()
    trial: TrialConfig = TrialConfig()
    execution: ExecutionConfig = ExecutionConfig()
    slurm: SlurmConfig = SlurmConfig()
