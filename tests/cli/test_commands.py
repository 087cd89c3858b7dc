import json
import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner

from adpipe.cli import main
from adpipe.config.loading import load_config

VISIBLE = [name for name, command in main.commands.items() if not command.hidden]


@pytest.mark.parametrize("name", VISIBLE)
def test_the_examples_in_the_help_parse(adpipe, name):
    examples = [line.split(">")[0] for line in adpipe(name, "--help").splitlines() if line.startswith("    adpipe")]
    assert examples
    for example in examples:
        _, command, *words = shlex.split(example)
        main.commands[command].make_context(command, words)


def test_help_loads_no_numerical_library():
    code = (
        "import sys; from adpipe.cli import main; main(['run', '--help'], standalone_mode=False); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "adpipe.cli" in loaded
    assert not {"numpy", "pydantic", "nipype"} & set(loaded)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("pre", "preprocess"), ("run --config f", "fast"), ("run --set validation.rep", "validation.repeats=")],
)
def test_completion(adpipe, typed, offered):
    assert "_ADPIPE_COMPLETE" in adpipe("completion", "zsh")
    env = {"_ADPIPE_COMPLETE": "bash_complete", "COMP_WORDS": f"adpipe {typed}", "COMP_CWORD": str(len(typed.split()))}
    assert f"plain,{offered}" in CliRunner().invoke(main, env=env, prog_name="adpipe").output.split()


def test_config_prints_the_preset(adpipe, tmp_path):
    (tmp_path / "printed.yaml").write_text(adpipe("config", "fast", "--set", "seed=4"), encoding="utf-8")
    assert load_config([tmp_path / "printed.yaml"]) == load_config(["fast"], ["seed=4"])


@pytest.mark.parametrize(
    ("command", "words", "message"),
    [
        ("run", ["--task", "MCI-vs-CN"], "AD (1), CN (1)"),
        ("run", [], "too few"),
        ("preprocess", ["--set", "features.sets=gm+pet"], "cannot be 'gm+pet'"),
        ("run", ["--set", "validation.repeat=2"], "validation.repeats"),
        ("preprocess", ["--participant-label", "000", "999"], "no subject 999"),
        ("preprocess", ["--shard", "2/2"], "I/N"),
        ("preprocess", ["stray"], "extra arguments"),
    ],
)
def test_mistakes_are_refused_before_any_work(adpipe, inputs, study, command, words, message):
    inputs.maps(2)
    assert message in adpipe(command, inputs.manifest, study.root, *words, status=2)
    assert not study.root.exists()


def test_a_folder_of_the_users_own_is_not_overwritten(adpipe, inputs):
    inputs.maps(1)
    (inputs.folder / "subjects.tsv").write_text("mine")
    before = sorted(inputs.folder.iterdir())
    assert "subjects.tsv" in adpipe("preprocess", inputs.manifest, inputs.folder, status=2)
    for command in ("classify", "status"):
        assert "not an adpipe study" in adpipe(command, inputs.folder, status=2)
    assert sorted(inputs.folder.iterdir()) == before


def test_a_newer_study_is_refused(adpipe, inputs, study):
    inputs.maps(1)
    adpipe("preprocess", inputs.manifest, study.root)
    description = json.loads(study.description_file.read_text()) | {"AdpipeFormatVersion": 3}
    study.description_file.write_text(json.dumps(description))
    assert "format 3" in adpipe("preprocess", inputs.manifest, study.root, status=2)


def test_a_bug_gives_one_line_and_leaves_its_traceback_in_the_log(adpipe, inputs, study, monkeypatch):
    inputs.maps(1)
    monkeypatch.setattr("adpipe.api.commands.write_tables", lambda study: 1 / 0)
    assert "ZeroDivisionError" in adpipe("preprocess", inputs.manifest, study.root, status=2)
    assert "Traceback" in next(study.logs_dir.iterdir()).read_text(encoding="utf-8")
