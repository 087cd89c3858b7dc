"""The commands that print information and change no study."""

from pathlib import Path

import click
from click.shell_completion import get_completion_class

from adpipe.cli import options
from adpipe.cli.options import Words


@click.command()
@options.input_path
@click.option("--write-manifest", metavar="FILE", type=options.PATH, help="Save what was found, for you to edit.")
@options.tasks
@options.settings
@options.jobs
def check(input: Path, write_manifest: Path | None, tasks: Words, config: Words, overrides: Words, jobs: int) -> None:
    """Say what INPUT holds, how visits pair, and what is wrong.

    Nothing is processed.

    \b
    Example:
      adpipe check ADNI-download --write-manifest manifest.csv
    """
    from adpipe.api import check as stage
    from adpipe.config.loading import load_config
    from adpipe.workflows.steps import require_known_features

    settings = require_known_features(load_config(config, overrides))
    text, exit_status = stage.check(input, settings, tasks=tasks, write_manifest=write_manifest)
    click.echo(text)
    click.get_current_context().exit(exit_status)


@click.command()
@options.study
def status(study: Path) -> None:
    """List what is done, failed, pending and stale.

    \b
    Example:
      adpipe status study
    """
    from adpipe.api.migrations import require_inventory
    from adpipe.api.status import status_text
    from adpipe.study.layout import StudyFolder

    click.echo(status_text(require_inventory(StudyFolder(study))))


@click.command()
@click.argument("preset", required=False, shell_complete=options.complete_config)
@options.settings
def config(preset: str | None, config: Words, overrides: Words) -> None:
    """Print every setting with its help, as YAML.

    \b
    Example:
      adpipe config fast > my-settings.yaml
    """
    from adpipe.config.loading import load_config
    from adpipe.config.yaml_text import commented_yaml
    from adpipe.workflows.steps import require_known_features

    settings = require_known_features(load_config([preset, *config] if preset else config, overrides))
    click.echo(commented_yaml(settings).encode(), nl=False)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script for Tab completion in your shell.

    \b
    Example:
      adpipe completion bash >> ~/.bashrc
    """
    completer = get_completion_class(shell)
    assert completer is not None
    click.echo(completer(click.get_current_context().find_root().command, {}, "adpipe", "_ADPIPE_COMPLETE").source())


COMMANDS = (check, status, config, completion)
