"""The one place where text that people type, and YAML, are read."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from jointseg.errors import InputError


def read_text(path: Path) -> str:
    """A UTF-8 file's text, without any byte-order mark, and with every line ending as a newline."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise _unreadable(path, error) from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: it is not UTF-8 text (see byte {error.start}); save it as UTF-8") from None


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Put the file's name before any InputError from the block, so that parsers need only give cause and fix."""
    try:
        yield
    except OSError as error:
        raise _unreadable(path, error) from None
    except InputError as error:
        raise error if str(error).startswith(str(path)) else InputError(f"{path}: {error}") from None


def _unreadable(path: Path | str, error: OSError) -> InputError:
    return InputError(f"{path}: cannot read it ({error.strerror or error}); check the path and its permissions")


def read_yaml(path: Path) -> Any:
    """A YAML file as plain dicts, lists and scalars; None if it is empty."""
    return parse_yaml(read_text(path), path)


def parse_yaml(text: str, path: Path) -> Any:
    """`read_yaml`, for text that has already been read from `path`."""
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: {error.problem}; correct the YAML there (indent with spaces)") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: it is not YAML ({str(error).splitlines()[0]}); save it as UTF-8 YAML") from None


class _Loader(yaml.SafeLoader):
    """Safe YAML that refuses a repeated key, of which PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        seen = set()
        for key_node, _ in node.value:
            if isinstance(key_node, yaml.ScalarNode) and not key_node.tag.endswith(":merge"):
                if (key := self.construct_object(key_node)) in seen:
                    problem = f"the key {key!r} is given twice (a duplicate)"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key_node.start_mark)
                seen.add(key)
        return super().construct_mapping(node, deep)


# PyYAML takes 1e-3 and 1.5e3 for text, as YAML 1.1 did; people and other tools mean numbers.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)
