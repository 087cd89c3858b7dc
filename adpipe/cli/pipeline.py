"""The commands that write. Each passes its arguments to the function of the same name in `adpipe.api.commands`."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from adpipe.cli import options
from adpipe.workflows.startup import import_for_good


def _call(function: str, **arguments: Any) -> int:
    """Run a command, and return how many subjects failed."""
    import_for_good("adpipe.api.commands")
    return len(getattr(sys.modules["adpipe.api.commands"], function)(**arguments).failed)


@click.command()
@options.study
@options.settings
@options.jobs
def demo(**arguments: Any) -> int:
    """Run every stage on a small simulated cohort.

    \b
    Example:
      adpipe demo demo-study
    """
    return _call("demo", **arguments)


@click.command()
@options.input_path
@options.study
@options.tasks
@options.add
@options.settings
@options.jobs
@options.slurm
def run(**arguments: Any) -> int:
    """Run every stage in order, skipping what is up to date.

    \b
    Example:
      adpipe run manifest.csv study --task AD-vs-CN --config fast
    """
    return _call("run", **arguments)


@click.command()
@options.input_path
@options.study
@options.labels
@options.shard
@options.add
@options.settings
@options.jobs
@options.slurm
def preprocess(**arguments: Any) -> int:
    """Turn scans into maps, and write the quality pages.

    \b
    Examples:
      adpipe preprocess manifest.csv study
      adpipe preprocess new-people.csv study --add
      adpipe preprocess bids-folder study --participant-label 01 02
      adpipe preprocess manifest.csv study --slurm --set slurm.partition=short
    """
    return _call("preprocess", **arguments)


@click.command("extract-patches")
@options.group_analysis
def extract_patches(**arguments: Any) -> int:
    """Find the patches in which the groups differ.

    The splits are drawn. One pool is found in each training fold, and one on everybody, for the final model.

    \b
    Example:
      adpipe extract-patches study --task AD-vs-CN
    """
    return _call("extract_patches", **arguments)


@click.command()
@options.group_analysis
def classify(**arguments: Any) -> int:
    """Select patches, learn the metric, and validate.

    The final model is saved. Patches are extracted first if they are missing or stale.

    \b
    Example:
      adpipe classify study --task AD-vs-CN --set validation.repeats=10
    """
    return _call("classify", **arguments)


@click.command()
@options.group_analysis
@options.slurm
def shape(**arguments: Any) -> int:
    """Compare hippocampus and amygdala shapes by LDDMM.

    \b
    Example:
      adpipe shape study --task AD-vs-CN --set shape.method=pairwise
    """
    return _call("compare_shapes", **arguments)


@click.command()
@options.group_analysis
def stats(**arguments: Any) -> int:
    """Test where the groups differ, with corrected p values.

    One linear model, with covariates and site, is fitted to every map, regional table and surface. Where people
    have several visits, a mixed model gives each group's yearly change, and the size of a trial.

    \b
    Examples:
      adpipe stats study --task AD-vs-CN
      adpipe stats study --task mmse --set stats.permutations=5000
      adpipe stats study --set stats.interaction=sex
    """
    return _call("stats", **arguments)


@click.command()
@options.study
@click.option("--controls", default="CN", show_default=True, metavar="GROUP", help="The reference; A+B merges groups.")
@options.settings
@options.jobs
def norms(**arguments: Any) -> int:
    """Give z-scores and centiles against the controls.

    Each volume and thickness is modelled by age, sex, head size and site. The result is centiles.tsv, and the
    study's model files carry the norms to `adpipe predict`.

    \b
    Examples:
      adpipe norms study
      adpipe norms study --controls CN+SMC
    """
    return _call("norms", **arguments)


@click.command()
@options.study
@click.argument("image", type=options.PATH)
@click.option("--names", type=options.PATH, help="A table with the columns index and name, or a look-up table.")
@click.option("--name", help="The tables' folder under atlases/. By default, the image's name.")
@options.jobs
def atlas(**arguments: Any) -> int:
    """Measure your own regions, from the maps already made.

    IMAGE is a label image in MNI space. Volumes, thickness and rates go to STUDY/atlases/NAME/.

    \b
    Example:
      adpipe atlas study schaefer400.nii.gz --names schaefer400.tsv
    """
    return _call("add_atlas", **arguments)


@click.command()
@click.argument("model", type=options.PATH)
@options.input_path
@click.argument("out", type=options.FOLDER)
@click.option(
    "--prevalence",
    metavar="SHARE",
    help="How common the model's first group is among such people, such as 0.1. Default: as common as the other.",
)
@options.settings
@options.jobs
def predict(prevalence: str | None, **arguments: Any) -> int:
    """Apply a model to new people.

    Their scans are preprocessed with the model's own settings, and the result is OUT/predictions.tsv.
    Where INPUT has the outcome, OUT/metrics.tsv says how well the model did.

    \b
    Example:
      adpipe predict study/AD-vs-CN/model.adpipe new-people.csv predictions
    """
    if prevalence is not None:
        arguments["overrides"] = (*arguments["overrides"], f"predict.prevalence={prevalence}")
    return _call("predict", **arguments)


@click.command()
@options.study
@click.argument("subjects", metavar="ID...", nargs=-1, required=True)
@click.option("--reason", default="", help="Shown in subjects.tsv and the report.")
@click.option("--undo", is_flag=True, help="Take the subjects back in.")
def exclude(**arguments: Any) -> int:
    """Leave subjects out of later analyses. Their files are kept.

    \b
    Example:
      adpipe exclude study 007 012 --reason "moved in the scanner"
    """
    _call("exclude", **arguments)
    click.echo("Run the analysis again to bring its results up to date.")
    return 0


@click.command()
@options.study
@options.jobs
def report(**arguments: Any) -> int:
    """Bring report.html up to date.

    Every command that changes a study does this too.

    \b
    Example:
      adpipe report study
    """
    return _call("report", **arguments)


@click.command("bids-app", hidden=True)
@click.argument("input", metavar="BIDS_DIR", type=options.PATH)
@options.study
@click.argument("level", type=click.Choice(["participant", "group"]))
@options.labels
@options.tasks
@options.settings
@options.jobs
def bids_app(level: str, participants: options.Words, tasks: options.Words, **arguments: Any) -> int:
    """The BIDS App form: participant preprocesses, and group analyses those who have been preprocessed.

    \b
    Example:
      adpipe bids-folder study participant --participant_label 01 02
    """
    if level == "participant":
        return _call("preprocess", participants=participants, **arguments)
    if participants:
        raise click.UsageError("The group level takes everybody. `adpipe exclude` leaves a subject out.")
    return _call("run_group_level", tasks=tasks, **arguments)


@click.command("cluster-job", hidden=True)
@options.study
@click.argument("name")
@click.argument("part")
@options.jobs
def cluster_job(study: Path, name: str, part: str, jobs: int) -> int:
    """Do one job that --slurm has queued."""
    import_for_good("adpipe.api.cluster")
    from adpipe.api.cluster import run_job

    return len(run_job(study, name, part, int(os.environ.get("SLURM_ARRAY_TASK_ID", 0)), jobs))


COMMANDS = (
    demo,
    run,
    preprocess,
    extract_patches,
    classify,
    shape,
    stats,
    norms,
    atlas,
    predict,
    exclude,
    report,
    bids_app,
    cluster_job,
)
