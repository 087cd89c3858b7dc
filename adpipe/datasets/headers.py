"""The check of a subject's files before any work, as far as their headers and lengths tell."""

from adpipe.datasets.dicom import check_series, is_dicom
from adpipe.datasets.records import Scan, Subject
from adpipe.errors import ScanError
from adpipe.geometry.files import check_image


def scan_problem(scan: Scan) -> str:
    """Describe what is wrong with the files of one visit. Empty if nothing is."""
    problems = []
    for path in scan.files.values():
        try:
            if is_dicom(path):
                check_series(path)
            else:
                check_image(path, scan.orientation)
        except ScanError as error:
            problems.append(str(error))
        except OSError as error:
            problems.append(f"{path} cannot be read ({error.strerror}). Check the path and its permissions.")
    return " ".join(problems)


def header_problem(subject: Subject) -> str:
    """Describe what fails a subject: a damaged baseline, or a damaged follow-up where they have no further scan."""
    needed = subject.scans[:1] if len(subject.series) > 2 else subject.scans
    return " ".join(filter(None, map(scan_problem, needed)))
