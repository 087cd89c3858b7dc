"""Messages go to the terminal, and with all their details to a file in the study."""

import logging
import os
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from adpipe import __version__
from adpipe.errors import AdpipeError

_PREFIXES = {logging.WARNING: "Warning: ", logging.ERROR: "Error: "}


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        stream = sys.stdout if record.levelno < logging.WARNING else sys.stderr
        text = _PREFIXES.get(record.levelno, "") + record.getMessage()
        encoding = stream.encoding or "utf-8"
        with suppress(OSError):  # A closed pipe must not stop hours of work.
            tqdm.write(text.encode(encoding, "backslashreplace").decode(encoding), stream)  # Above any progress bar.
            stream.flush()


class _File(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported by whatever next writes a result."""


@contextmanager
def _attached(handler: logging.Handler, *names: str) -> Iterator[None]:
    for name in names:
        logging.getLogger(name).addHandler(handler)
    try:
        yield
    finally:
        for name in names:
            logging.getLogger(name).removeHandler(handler)
        with suppress(OSError):
            handler.close()


@contextmanager
def to_terminal() -> Iterator[None]:
    logger = logging.getLogger("adpipe")
    level = logger.level
    logger.setLevel(logging.DEBUG)
    try:
        with _attached(_Terminal(logging.INFO), "adpipe"):
            yield
    finally:
        logger.setLevel(level)


@contextmanager
def to_file(folder: Path, command: str) -> Iterator[None]:
    """Log to a file for each command, since shards run side by side. Libraries' warnings go there alone.

    In a program that has not set up logging, messages also go to the terminal.
    """
    folder.mkdir(exist_ok=True)
    path = folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{command}-{os.getpid()}.log"
    handler = _File(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    terminal, log = (
        nullcontext() if logging.getLogger("adpipe").hasHandlers() else to_terminal(),
        logging.getLogger(__name__),
    )
    with terminal, _attached(handler, "adpipe", "py.warnings"):
        logging.captureWarnings(True)
        log.debug("adpipe %s: %s", __version__, shlex.join(sys.argv[1:]))
        try:
            yield
        except Exception as error:
            log.debug("The command stopped: %s", error, exc_info=not isinstance(error, AdpipeError))
            raise
        finally:
            logging.captureWarnings(False)
