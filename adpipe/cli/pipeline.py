"""The commands that start from scans."""

import os
from pathlib import Path

import click

from adpipe.cli import options
from adpipe.cli.options import Words


@click.command()
@options.study
@options.settings
@options.jobs
def demo(root: Path, sources: Words, overrides: Words, jobs: int) -> int:
    """Run every stage on a small simulated cohort.

    \b
    Example:
      adpipe demo demo-study
    """
    from adpipe.cli.session import working_on
    from adpipe.stages import run as stages
    from adpipe.stages.demo import DEMO_SETTINGS
    from adpipe.stages.demo_study import simulate_into
    from adpipe.study.layout import Study
    from adpipe.study.settings import study_config

    study = Study(root)
    config = study_config(study, sources, overrides, base=DEMO_SETTINGS)
    with working_on(study):
        cohort = stages.read_for_analysis(simulate_into(study, config, jobs=jobs), config, ())
        return stages.run(cohort, study, config, tasks=(), jobs=jobs)


@click.command()
@options.input_path
@options.study
@options.tasks
@options.settings
@options.jobs
@options.slurm
def run(input: Path, root: Path, tasks: Words, sources: Words, overrides: Words, jobs: int, slurm: bool) -> int:
    """Run every stage in order, skipping what is up to date.

    \b
    Example:
      adpipe run manifest.csv study --task AD-vs-CN --config fast
    """
    from adpipe.cli.session import working_on
    from adpipe.stages import cluster
    from adpipe.stages import run as stages
    from adpipe.stages.preprocess import make_plan
    from adpipe.study.dataset import require_apart
    from adpipe.study.layout import Study
    from adpipe.study.settings import study_config

    study = Study(root)
    require_apart(input, study)
    config = study_config(study, sources, overrides)
    cohort = stages.read_for_analysis(input, config, tasks)
    with working_on(study, shared=slurm, reports=not slurm):
        if not slurm:
            return stages.run(cohort, study, config, tasks=tasks, jobs=jobs)
        make_plan(cohort, study, config)
        return cluster.submit("run", study, config, tasks=tasks)


@click.command()
@options.input_path
@options.study
@options.labels
@options.shard
@options.settings
@options.jobs
@options.slurm
def preprocess(
    input: Path,
    root: Path,
    labels: Words,
    shard: tuple[int, int] | None,
    sources: Words,
    overrides: Words,
    jobs: int,
    slurm: bool,
) -> int:
    """Turn scans into maps, and write the quality pages.

    \b
    Examples:
      adpipe preprocess manifest.csv study
      adpipe preprocess bids-folder study --participant-label 01 02
      adpipe preprocess manifest.csv study --slurm --set slurm.partition=short
    """
    from adpipe.cli.session import working_on
    from adpipe.datasets.read import read_cohort
    from adpipe.stages import cluster
    from adpipe.stages.preprocess import Selection, make_plan, preprocess_cohort
    from adpipe.study.dataset import require_apart
    from adpipe.study.layout import Study
    from adpipe.study.settings import study_config

    study, selection = Study(root), Selection(labels, shard)
    require_apart(input, study)
    config = study_config(study, sources, overrides)
    cohort = read_cohort(input, config.cohort)
    selection.among([subject.id for subject in cohort.subjects])  # Refuses an unknown label before a folder is made.
    with working_on(study, shared=slurm or selection.is_partial, reports=not slurm):
        if not slurm:
            return preprocess_cohort(cohort, study, config, jobs=jobs, selection=selection)
        make_plan(cohort, study, config)
        return cluster.submit("preprocess", study, config, selection=selection)


@click.command("bids-app", hidden=True)
@click.argument("input", metavar="BIDS_DIR", type=options.PATH)
@options.study
@click.argument("level", type=click.Choice(["participant", "group"]))
@options.labels
@options.tasks
@options.settings
@options.jobs
def bids_app(
    input: Path, root: Path, level: str, labels: Words, tasks: Words, sources: Words, overrides: Words, jobs: int
) -> int:
    """The BIDS App form: participant preprocesses, and group analyses those who have been preprocessed.

    \b
    Example:
      adpipe bids-folder study participant --participant_label 01 02
    """
    if level == "participant":
        return click.get_current_context().invoke(
            preprocess, input=input, root=root, labels=labels, sources=sources, overrides=overrides, jobs=jobs
        )
    if labels:
        raise click.UsageError("The group level takes everybody. `adpipe exclude` leaves a subject out.")
    from adpipe.cli.session import analysing
    from adpipe.stages import run as stages
    from adpipe.stages.preprocess import make_plan
    from adpipe.study.layout import Study

    study = Study(root)
    with analysing(study, sources, overrides) as config:
        make_plan(stages.read_for_analysis(input, config, tasks), study, config)  # Diagnoses may have changed since.
        return stages.gather_and_analyse(study, config, tasks=tasks, jobs=jobs)


@click.command("cluster-job", hidden=True)
@options.study
@click.argument("name")
@click.argument("part")
@options.jobs
def cluster_job(root: Path, name: str, part: str, jobs: int) -> int:
    """What --slurm queues."""
    from adpipe.cli.session import working_on
    from adpipe.stages import cluster
    from adpipe.study.layout import Study

    study = Study(root)
    submission = cluster.Submission.read(study, name)
    with working_on(study, shared=part != "group", reports=part == "group"):
        if part == "group":
            return cluster.run_group_job(submission, study, jobs=jobs)
        return cluster.run_array_task(submission, study, part, int(os.environ["SLURM_ARRAY_TASK_ID"]), jobs=jobs)


COMMANDS = (demo, run, preprocess, bids_app, cluster_job)
