"""YAML in, as plain text values for the model to type, and YAML out, with each setting's help."""

import textwrap
from collections.abc import Collection
from typing import Any

import yaml
from pydantic import BaseModel

from adpipe.errors import InputError


class _TextLoader(yaml.SafeLoader):
    """A loader that leaves typing to the model: YAML 1.1 would read 010 as 8, 1:30 as 90 and 1e-3 as text."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        tag = super().resolve(kind, value, implicit)
        return tag if tag.endswith((":null", ":merge", ":seq", ":map")) else self.DEFAULT_SCALAR_TAG

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        names = [name.value for name, _ in node.value]
        for index, (name, _) in enumerate(node.value):
            if name.value in names[:index]:
                raise yaml.MarkedYAMLError(problem=f"{name.value} is given twice", problem_mark=name.start_mark)
        return super().construct_mapping(node, deep)


def parse_yaml(content: bytes | str, origin: str) -> Any:
    try:
        return yaml.load(content, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(
            f"{origin}{line}: {error.problem}. Write each setting once, as `key: value`, with plain spaces and no tabs."
        ) from error
    except yaml.YAMLError as error:
        raise InputError(f"{origin} is not text in UTF-8 or UTF-16. Save it again as UTF-8.") from error


def commented_yaml(section: BaseModel, only: Collection[str] | None = None) -> str:
    """Write every setting, or ``only`` the named ones, as YAML under its help."""
    blocks = []
    for name, field in type(section).model_fields.items():
        if only is not None and name not in only:
            continue
        value = getattr(section, name)
        if isinstance(value, BaseModel):
            help_text, body = value.__doc__, f"{name}:\n{textwrap.indent(commented_yaml(value), '  ')}"
        else:
            plain = section.model_dump(mode="json", include={name})
            flow = None if isinstance(plain[name], list | dict) else False
            help_text = field.description
            body = yaml.safe_dump(plain, default_flow_style=flow, allow_unicode=True, sort_keys=False, width=114)
        comment = textwrap.wrap(" ".join((help_text or "").split()), 116, initial_indent="# ", subsequent_indent="# ")
        blocks.append("\n".join([*comment, body]))
    return "\n".join(blocks)
