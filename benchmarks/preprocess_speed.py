"""The whole `adpipe preprocess` command beside its peers, each on one core.

python benchmarks/preprocess_speed.py STRIPPED_T1W [--samseg VENV/bin/run_samseg]
python benchmarks/preprocess_speed.py BASELINE FOLLOWUP
"""

import argparse
import sys
import tempfile
from pathlib import Path

from measure import ADPIPE, measure

STOCK = (sys.executable, Path(__file__).with_name("stock_ants.py"))

# The command, ended when a subject's process opens the scan.
_UNTIL_FIRST_VOXEL = """
import os, signal, sys
scan, command = sys.argv.pop(1), os.getpid()

def watch(event, arguments):
    if event == "open" and str(arguments[0]) == scan:
        os.kill(command, signal.SIGUSR1)

signal.signal(signal.SIGUSR1, lambda *_: os._exit(0))
os.register_at_fork(after_in_child=lambda: sys.addaudithook(watch))
from adpipe.cli import main
main()
"""


def preprocess(folder, study, scans, *options, program=ADPIPE):
    manifest = folder / "manifest.tsv"
    manifest.write_text("subject\tdays\tt1w\n" + "".join(f"a\t{365 * n}\t{scan}\n" for n, scan in enumerate(scans)))
    return measure(*program, "preprocess", manifest, folder / study, "--jobs", 1, *options, one_core=True)


def start_up_seconds(folder, scan):
    program = (sys.executable, "-c", _UNTIL_FIRST_VOXEL, scan)
    return preprocess(folder, "start-up", [scan], program=program).seconds


def report(name, cost, peers):
    ratios = ", ".join(f"{peer.seconds / cost.seconds:.1f}x {peer_name}" for peer_name, peer in peers.items())
    print(f"{name:14} {cost.seconds:6.1f} s {cost.peak_gb:5.2f} GB  {ratios}".rstrip())


def measure_peers(folder, scans, *, ants, samseg):
    commands = {}
    if ants and len(scans) == 1:
        commands["stock ANTsPy"] = (*STOCK, "anatomy", *scans)
    elif ants:
        commands["stock ANTsPy"] = (*STOCK, "change", *scans, next(folder.glob("compile/**/*_desc-brain_mask.nii.gz")))
    if samseg:
        commands["SAMSEG"] = (samseg, "--threads", 1, "--input", *scans, "--output")
    return {name: measure(*words, folder / "peer", one_core=True) for name, words in commands.items()}


def main(folder, scans, **wanted):
    preprocess(folder, "compile", scans, "--config", "fast")  # Only the first run after installing compiles.
    print(f"{'start-up':14} {start_up_seconds(folder, scans[0]):6.2f} s")
    peers = measure_peers(folder, scans, **wanted)
    for name, cost in peers.items():
        report(name, cost, {})
    if len(scans) == 1:
        report("adpipe", preprocess(folder, "study", scans), peers)
        return
    for method in ("ants", "gauss-newton"):  # The cost of adding the follow-up to a finished baseline.
        preprocess(folder, method, scans[:1], "--set", f"longitudinal.method={method}")
        report(method, preprocess(folder, method, scans), peers)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scans", nargs="+", type=lambda name: Path(name).resolve())
    parser.add_argument("--samseg", metavar="RUN_SAMSEG", help="time this too; stock_samseg.py says how to install it")
    parser.add_argument("--no-ants", dest="ants", action="store_false", help="leave out stock ANTsPy")
    arguments = parser.parse_args()
    if arguments.samseg and len(arguments.scans) > 1:
        parser.error("--samseg takes one scan")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), **vars(arguments))
