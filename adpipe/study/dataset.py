"""The files that make a folder a study of a known format, and a BIDS derivative."""

from pathlib import Path

from adpipe import __version__
from adpipe.errors import InputError
from adpipe.study.files import read_json, write_json, write_text
from adpipe.study.layout import StudyFolder

FORMAT_VERSION = 2
_VERSION_FIELD = "AdpipeFormatVersion"

_OUR_FILES = ["config.yaml", "subjects.tsv", "regional_volumes.tsv", "excluded.tsv", "report.html"]
_OUR_FILES += ["predictions.tsv", "drivers.tsv", "prediction.json", "visits.tsv", "rates.tsv"]
_OUR_FILES += ["regional_thickness.tsv", "centiles.tsv", "norms.json"]
_OUR_FILES += ["metrics.tsv", "confusion.tsv", "roc.tsv", "calibration.tsv"]
_OUR_NAMES = [*_OUR_FILES, "dataset_description.json", "sub-*", "*-vs-*", "report"]

# What BIDS has no name for yet.
_BIDS_IGNORE = [*_OUR_FILES, "logs", "report", "*-vs-*", "*_xfm.*", "*_density.*", "*_change.*", "*.surf.gii"]
_BIDS_IGNORE += ["*_fits.npz", "*_fit.npz.gz", "*_series.*", "*_thickness.*", "atlases"]

_README = """\
Made by adpipe, for research use only. Open report.html first. subjects.tsv has one row for each subject, sub-*/ holds
the maps, and each folder such as AD-vs-CN/ holds the results of one comparison.
"""


def _field(study: StudyFolder, name: str) -> object:
    try:
        return read_json(study.description_file)[name]
    except (OSError, ValueError, KeyError, TypeError):
        return None


def format_version(study: StudyFolder) -> object:
    """The format that a folder declares, or None if it is no study."""
    return _field(study, _VERSION_FIELD)


def require_study(study: StudyFolder) -> None:
    version = format_version(study)
    if version is None:
        raise InputError(f"{study.root} is not an adpipe study. Make one with `adpipe preprocess INPUT STUDY`.")
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{study.root} is a study of format {version}, and this adpipe reads formats up to {FORMAT_VERSION}. "
            "Upgrade adpipe, or start a new study."
        )


def require_study_or_room(study: StudyFolder) -> None:
    """Refuse a folder in which adpipe would overwrite someone else's files, such as the input itself."""
    taken = sorted(path.name for pattern in _OUR_NAMES for path in study.root.glob(pattern))
    if format_version(study) is not None:
        require_study(study)
    elif taken:
        raise InputError(
            f"{study.root} is not an adpipe study, and holds {', '.join(taken[:3])}, which adpipe could overwrite. "
            "Give a new or empty folder."
        )


def require_apart(input: Path, study: StudyFolder) -> None:
    """Refuse the input as the study, whose sub-* folders would turn a download into what looks like BIDS."""
    if input.resolve() == study.root.resolve():
        raise InputError(f"{input} is the input, which adpipe never writes to. Give another folder for the results.")


def describe_study(study: StudyFolder, simulated: bool) -> None:
    """Write dataset_description.json, with the present format."""
    description = {
        "Name": "adpipe study of a simulated cohort" if simulated else "adpipe study",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "adpipe", "Version": __version__}],
        _VERSION_FIELD: FORMAT_VERSION,
        "Simulated": simulated,
    }
    try:
        write_json(description, study.description_file)
    except OSError as error:
        raise InputError(f"{study.root} cannot be written ({error.strerror}). Give another folder.") from error


def mark_simulated(study: StudyFolder, simulated: bool) -> None:
    if study.simulated != simulated:
        describe_study(study, simulated)


def holds_simulated_scans(folder: Path) -> bool:
    """Say whether a folder holds the demo's scans, which stay simulated in whichever study they are used."""
    return any(
        up.name == "sourcedata" and _field(StudyFolder(up.parent), "Simulated") for up in (folder, *folder.parents)
    )


def ignore_in_bids(study: StudyFolder, *folders: str) -> None:
    """Have .bidsignore list adpipe's own files and some ``folders``, besides what the user has put there."""
    path = study.root / ".bidsignore"
    lines = path.read_text("utf-8").splitlines() if path.exists() else []
    wanted = [*_BIDS_IGNORE, *(f"/{name}" for name in folders if "-vs-" not in name)]
    if missing := [line for line in wanted if line not in lines]:
        write_text("\n".join([*lines, *missing, ""]), path)


def create_study(study: StudyFolder) -> None:
    """Make the folder a study, if it is not one already."""
    require_study_or_room(study)
    if not study.description_file.exists():
        describe_study(study, simulated=False)
    ignore_in_bids(study)
    if not (study.root / "README").exists():
        write_text(_README, study.root / "README")
