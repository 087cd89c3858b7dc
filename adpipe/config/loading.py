"""Settings from presets, files and the command line. Each overrides only the keys it names."""

import json
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from functools import cache, reduce
from operator import getitem
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic import BaseModel, ValidationError

from adpipe.config import Config
from adpipe.config.yaml_text import parse_yaml
from adpipe.configs import presets
from adpipe.errors import InputError

IMAGING_SECTIONS = ("segmentation", "longitudinal")
"""The settings that shape the maps."""

KEPT_SECTIONS = ("seed", "cohort", *IMAGING_SECTIONS)
"""The settings that a study keeps for later commands."""

MAX_FILE_BYTES = 1_000_000  # All the settings with their help take about 10 kB.


class _Given(NamedTuple):
    value: Any
    origin: str


def _keys(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from _keys(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, field.annotation


KEY_TYPES = dict(_keys(Config))
_SECTIONS = {key.rsplit(".", depth)[0] for key in KEY_TYPES for depth in range(1, key.count(".") + 1)}


def _nearest(key: str) -> str:
    def likeness(known: str) -> float:
        pairs = (key, known), (key.rpartition(".")[2], known.rpartition(".")[2])
        return sum(SequenceMatcher(None, given.lower(), valid).ratio() for given, valid in pairs)

    return max(KEY_TYPES, key=likeness)


def _tidied(value: Any, annotation: Any) -> Any:
    """A list needs no brackets, and a choice may be in any letter case."""
    kind, arguments = get_origin(annotation), get_args(annotation)
    if kind in (tuple, list) and isinstance(value, str | list):
        items = [item.strip() for item in value.split(",")] if isinstance(value, str) else value
        return [_tidied(item, arguments[0]) for item in items]
    if kind is Literal and isinstance(value, str):
        return next((choice for choice in arguments if str(choice).casefold() == value.casefold()), value)
    return value


def _flatten(key: str, value: Any, origin: str, problems: list[str]) -> Iterator[tuple[str, _Given]]:
    """The settings at or below ``key``, by dotted name."""
    if key in KEY_TYPES:
        yield key, _Given(_tidied(value, KEY_TYPES[key]), origin)
    elif isinstance(value, dict) and key.count(".") < 4:
        for name, inner in value.items():
            yield from _flatten(f"{key}.{name}" if key else str(name), inner, origin, problems)
    elif key and key not in _SECTIONS:
        problems.append(f"{origin}: there is no setting {key}. Did you mean {_nearest(key)}?")
    elif value is not None:
        problems.append(
            f"{origin}: {key or 'the file'} must hold settings, each as `key: value` with a space after the colon. "
            "`adpipe config` prints them all."
        )


def _read(source: str | Path) -> Any:
    path = Path(source).expanduser()
    if not path.exists() or path.is_dir():
        path = presets().get(str(source).removesuffix(".yaml").removeprefix("configs/"), path)
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"{source} is neither a preset ({', '.join(presets())}) nor a file that can be read ({error.strerror})."
        ) from error
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{source} is past the limit of 1 MB for settings. Give a YAML file or a preset.")
    return parse_yaml(content, str(source))


def _assignment(text: str) -> dict[str, Any]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set {text}: write it as key.path=value, such as validation.repeats=10.")
    return {key.strip(): parse_yaml(value, f"--set {text}")}


def _nested(given: dict[str, _Given]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, setting in given.items():
        *sections, name = key.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[name] = setting.value
    return tree


def _explain(error: ValidationError, given: dict[str, _Given]) -> Iterator[str]:
    for problem in error.errors():
        place = ".".join(map(str, problem["loc"]))
        cause = problem["msg"].removeprefix("Value error, ").replace("Input", "it").rstrip(".")
        key = next((key for key in given if f"{place}.".startswith(f"{key}.")), None)
        if key is None:
            yield f"The settings of {place or 'adpipe'} do not fit together: {cause}."
        else:
            value = problem["input"]
            shown = repr(value) if isinstance(value, str) else "empty" if value is None else "what is given"
            yield f"{given[key].origin}: {key} cannot be {shown}: {cause}."


@cache
def settings_of(config: Config, sections: tuple[str, ...]) -> dict[str, Any]:
    """Pick the settings at or below some dotted names, as JSON values by dotted key."""
    settings = {}
    for key in (key for key in KEY_TYPES if any(f"{key}.".startswith(f"{section}.") for section in sections)):
        settings[key] = reduce(getitem, key.split("."), config.model_dump(mode="json", include={key.split(".")[0]}))
    return settings


def as_overrides(settings: Mapping[str, Any]) -> list[str]:
    """Write settings by dotted key in the form that ``--set`` takes."""
    return [
        f"{key}={value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for key, value in settings.items()
    ]


def differences(config: Config, base: Config, sections: tuple[str, ...]) -> list[str]:
    """List the overrides that take ``base`` to ``config``, within some sections."""
    usual = settings_of(base, sections)
    return as_overrides({key: value for key, value in settings_of(config, sections).items() if value != usual[key]})


def load_config(
    sources: Sequence[str | Path] = (), overrides: Sequence[str] = (), *, base: Sequence[str] = ()
) -> Config:
    """Build the settings from the defaults, presets, files and single values. Later ones win.

    Parameters
    ----------
    sources : sequence of str or Path
        Names of presets, such as ``"fast"``, or YAML files.
    overrides : sequence of str
        Single settings, each as ``"key.path=value"``.
    base : sequence of str
        Single settings that lie beneath ``sources``.

    Returns
    -------
    Config

    Raises
    ------
    InputError
        With every problem found.
    """
    given: dict[str, _Given] = {}
    problems: list[str] = []
    layers: list[tuple[Any, Any, str]] = [(_assignment, text, "adpipe") for text in base]
    layers += [(_read, source, str(source)) for source in sources]
    layers += [(_assignment, text, "--set") for text in overrides]
    for read, source, origin in layers:
        try:
            given.update(_flatten("", read(source), origin, problems))
        except InputError as error:
            problems += error.args
    try:
        config = Config.model_validate(_nested(given))
    except ValidationError as error:
        problems += _explain(error, given)
    if problems:
        raise InputError(*problems)
    return config
