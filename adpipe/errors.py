"""Errors that users can act on. Each names the file, the cause and the remedy, and is shown without a traceback."""

import errno


class AdpipeError(Exception):
    """One or more problems, listed together."""

    def __str__(self) -> str:
        return "\n".join(map(str, self.args))


class InputError(AdpipeError):
    """A fault in the manifest, the config or the command: nothing is processed, and the exit status is 2."""


class ScanError(AdpipeError):
    """A fault in one subject's data: that subject fails, the rest finish, and the exit status is 1."""


class PairError(ScanError):
    """Two visits that cannot be trusted as a pair: no change maps, but the baseline's results are kept."""


def describe(error: BaseException) -> str:
    """Word an error as one line that a user can act on."""
    if isinstance(error, AdpipeError):
        text = str(error)
    elif isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        text = "Memory ran out. Run again with fewer --jobs, or with more memory."
    elif isinstance(error, OSError):
        text = f"The system refused a file operation ({error}). Check free space and permissions, then run again."
    else:
        text = f"An unexpected error ({type(error).__name__}: {str(error)[:500]}). The log file has the details."
    return " ".join(text.split())
