"""What the report costs.

python benchmarks/report_cost.py scale [SUBJECTS...]   writing, rewriting and opening a made-up study's pages
python benchmarks/report_cost.py share MANIFEST        preprocessing with `fast`, and the report's share of it
"""

import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from browser import chromium
from made_up_study import make_study

from adpipe.api.report import update_report
from adpipe.atlases.template import load_brain_mask, load_head
from adpipe.report.subject_pictures import subject_figures
from adpipe.study.layout import StudyFolder
from adpipe.study.store import Result
from adpipe.workflows.inventory import Inventory


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def share_pictures(study: StudyFolder) -> None:
    """Everybody has the same images, so one subject's pictures stand for what each one's own process would draw."""
    first, *others = map(subject_figures, Inventory(study).subjects.values())
    for name, figure in first.items():
        figure.refresh()
        for other in others:
            with figure.store.replacing(other[name].name, Result(key=other[name].key)) as draft:
                draft(other[name].path).hardlink_to(figure.path)


def scale(count: int, folder: Path) -> None:
    subjects = [f"{index:05}" for index in range(count)]
    study = make_study(folder / str(count), subjects)
    share_pictures(study)
    first_ms, again_ms = (1000 * cpu_seconds(lambda: update_report(study, jobs=1)) / count for _ in range(2))
    print(f"{count} subjects: pages {first_ms:.1f} CPU ms a subject; with nothing to do, {again_ms:.1f}")
    with chromium() as browser:
        page = browser.new_page()
        for path in (study.report_file, study.report_dir / "quality.html"):
            start = time.perf_counter()
            page.goto(path.as_uri())
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            print(f"  {path.name} opens in {time.perf_counter() - start:.2f} s")


def run_cpu_seconds(*words: str | Path) -> float:
    """Of a command with all its descendants, sampled: the fork server's are not counted as this process's children."""
    command, seconds = psutil.Popen([sys.executable, "-m", "adpipe", *words]), {}
    while command.poll() is None:
        with suppress(psutil.NoSuchProcess):
            for process in [command, *command.children(recursive=True)]:
                seconds[process.pid] = sum(process.cpu_times()[:2])
        time.sleep(0.1)
    return sum(seconds.values())


def share(manifest: str, folder: Path) -> None:
    study = StudyFolder(folder / "study")
    run_s = run_cpu_seconds("preprocess", manifest, study.root, "--config", "fast", "--jobs", "1")
    shutil.rmtree(study.report_dir)
    load_head(), load_brain_mask()  # Preprocessing has these in memory.
    report_s, count = cpu_seconds(lambda: update_report(study, jobs=1)), len(Inventory(study).subjects)
    size_kb = sum(path.stat().st_size for path in study.report_dir.glob("subjects/*")) / 1000
    print(f"Report: {report_s:.2f} of {run_s:.1f} CPU s ({report_s / run_s:.1%}), {size_kb / count:.0f} kB a subject")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        if sys.argv[1] == "share":
            share(sys.argv[2], Path(scratch))
        else:
            for subjects in sys.argv[2:] or (200, 2000):
                scale(int(subjects), Path(scratch))
