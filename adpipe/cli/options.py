"""The arguments and options that several commands take."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from adpipe.configs import presets
from adpipe.workflows.resources import ONE_THREAD, usable_cpus

Words = tuple[str, ...]

PATH = click.Path(path_type=Path)
FOLDER = click.Path(path_type=Path, file_okay=False)


def complete_config(ctx: click.Context, param: click.Parameter, start: str) -> list[CompletionItem]:
    return [CompletionItem(name) for name in presets() if name.startswith(start)] or [CompletionItem(start, "file")]


def _complete_key(ctx: click.Context, param: click.Parameter, start: str) -> list[str]:
    from adpipe.config.loading import KEY_TYPES

    return [f"{key}=" for key in KEY_TYPES if key.startswith(start)]


def _take_cpus(ctx: click.Context, param: click.Parameter, jobs: int | None) -> int:
    """The numerical libraries read their thread counts once, when they load, which is after this."""
    if ctx.resilient_parsing:
        return 1
    os.environ.update(ONE_THREAD)
    return jobs or usable_cpus()


def _parse_shard(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and int(index) < int(count)):
        raise click.BadParameter(f"{text} is not I/N with I from 0 to N-1, such as 0/4.")
    return int(index), int(count)


def _with_bare_labels(ctx: click.Context, param: click.Parameter, bare: tuple[str, ...]) -> tuple[str, ...]:
    """BIDS Apps take several labels after one option, and click sees all but the first as arguments."""
    named = ctx.meta["adpipe.labels"]
    if bare and not named:
        raise click.UsageError(f"Got unexpected extra arguments ({' '.join(bare)}). Quote a path that has spaces.")
    return (*named, *bare)


def _all(*decorators: Callable) -> Callable[[Any], Any]:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


input_path = click.argument("input", type=PATH)
study = click.argument("study", type=FOLDER)
overrides = click.option(
    "--set",
    "overrides",
    metavar="KEY=VALUE",
    multiple=True,
    shell_complete=_complete_key,
    help="Change one setting, such as validation.repeats=10. Repeatable.",
)
settings = _all(
    click.option(
        "--config",
        "config",
        metavar="FILE_OR_PRESET",
        multiple=True,
        shell_complete=complete_config,
        help=f"A YAML file, or one of {', '.join(presets())}. Repeatable; later ones win.",
    ),
    overrides,
)
jobs = click.option(
    "--jobs",
    "-j",
    "--n_cpus",
    "jobs",
    metavar="N",
    type=click.IntRange(min=1),
    callback=_take_cpus,
    help="CPUs to use. Default: all that this process may use.",
)
tasks = click.option(
    "--task",
    "tasks",
    metavar="AD-vs-CN",
    multiple=True,
    help="Groups to compare, the positive one first (also AD-vs-MCI-vs-CN or AD+MCI-vs-CN), or a column of numbers. "
    "Repeatable. Default: each other diagnosis against CN.",
)
add = click.option("--add", is_flag=True, help="Keep the study's subjects whom INPUT does not list.")
slurm = click.option("--slurm", is_flag=True, help="Submit the work to SLURM, and return at once.")
shard = click.option(
    "--shard", metavar="I/N", callback=_parse_shard, help="Only every Nth subject, from the Ith; I counts from 0."
)
labels = _all(
    click.option(
        "--participant-label",
        "--participant_label",
        metavar="ID...",
        multiple=True,
        is_eager=True,
        expose_value=False,
        callback=lambda ctx, param, named: ctx.meta.update({"adpipe.labels": named}),
        help="Only these subjects, with or without sub-.",
    ),
    click.argument("participants", metavar="", nargs=-1, callback=_with_bare_labels),
)
group_analysis = _all(study, tasks, settings, jobs)
