"""The check of a subject's files before any work, as far as their headers and lengths tell."""

from adpipe.datasets.dicom import check_series, is_dicom
from adpipe.datasets.records import Subject
from adpipe.errors import ScanError
from adpipe.geometry.files import check_image


def header_problem(subject: Subject) -> str:
    """Describe what is wrong with the files of the scans in use. Empty if nothing is."""
    problems = []
    for scan in subject.scans:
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
