"""The command line. Commands are thin, and import what they need when they run, so that --help answers at once."""

import click

from adpipe import __version__
from adpipe.cli import inspection, pipeline
from adpipe.cli.group import Adpipe


@click.group(cls=Adpipe, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="adpipe")
def main() -> None:
    """T1 brain MRI to grey-matter, deformation and shape features, with leak-free classification.

    For research use only. INPUT is a manifest, a BIDS folder, or an ADNI, OASIS or MIRIAD download.
    STUDY is the folder for the results.

    \b
    Examples:
      adpipe demo demo-study
      adpipe run manifest.csv study --task AD-vs-CN
      adpipe bids-folder study participant --participant_label 01 02
      adpipe bids-folder study group

    Exit status: 0, all done; 1, some subjects failed and the rest are complete; 2, an error stopped the command.
    """


for _command in (*pipeline.COMMANDS, *inspection.COMMANDS):
    main.add_command(_command)
