"""Where and within which limits the work runs."""

from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from adpipe.config.section import Section

_ONE_WORD = r"^\S*$"


class ExecutionConfig(Section):
    """Limits on each subject's process. They never change a result."""

    time_limit_minutes: float = Field(default=30.0, gt=0, le=10_080)
    """A subject that takes longer is stopped, and fails alone."""

    memory_per_subject_gb: PositiveFloat = 2.0
    """Fewer subjects than --jobs run at once where the machine lacks this much for each."""


class SlurmConfig(Section):
    """What --slurm asks of the cluster."""

    partition: str | None = Field(default=None, pattern=_ONE_WORD)
    """null takes the cluster's default."""

    account: str | None = Field(default=None, pattern=_ONE_WORD)
    """null takes your default."""

    subjects_per_task: PositiveInt = 10
    """Subjects in each task of an array; more where max_tasks would be passed."""

    max_tasks: PositiveInt = 250
    """Tasks in one array. Keep it within the cluster's MaxArraySize and your limit on queued jobs."""

    max_running: PositiveInt | None = None
    """Tasks of an array that may run at once; null leaves it to the cluster."""

    cpus: PositiveInt = 1
    """CPUs of each array task."""

    memory_gb: PositiveFloat | None = 4.0
    """Memory of each array task; null leaves it to the cluster. A --mem-per-cpu among the options replaces it."""

    time_minutes: PositiveInt = 120
    """Time limit of each array task."""

    group_cpus: PositiveInt = 2
    """CPUs of the group job, which validates and writes the report."""

    group_memory_gb: PositiveFloat | None = 8.0
    """Memory of the group job; null leaves it to the cluster. A --mem-per-cpu among the options replaces it."""

    group_time_minutes: PositiveInt = 240
    """Time limit of the group job."""

    options: tuple[str, ...] = ()
    """More options for every sbatch call, such as [--qos=short]."""

    @field_validator("options")
    @classmethod
    def _are_options(cls, options: tuple[str, ...]) -> tuple[str, ...]:
        if not all(option.startswith("--") for option in options):
            raise ValueError("write each as --name or --name=value")
        return options
