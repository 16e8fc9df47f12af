"""Reads the YAML that users write: grids, flags and notebook parameters."""

import re
from collections.abc import Collection, Hashable
from typing import Any, ClassVar

import yaml

from cotlab.errors import InputError, first_line

_TAG = "tag:yaml.org,2002:"
_NUMBERS = {
    "int": r"[-+]?(\d[\d_]*|0x[0-9a-fA-F]+)$",
    "float": r"[-+]?((\d[\d_]*\.?[\d_]*|\.\d[\d_]*)([eE][-+]?\d+)?|\.(inf|Inf|INF|nan|NaN|NAN))$",
}


class _Loader(yaml.SafeLoader):
    """PyYAML follows YAML 1.1, where `1e-2` is text, `010` is 8, `1:30` is 90 and `2026-01-02` is a date."""

    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        first: [(tag, form) for tag, form in forms if tag.removeprefix(_TAG) in ("null", "bool", "merge")]
        for first, forms in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }
    texts: Collection[str] = ()

    def construct_integer(self, node: yaml.ScalarNode) -> int:
        return int(node.value.replace("_", ""), 16 if "x" in node.value else 10)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        names = [key.value for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if key.value in names[:position]:  # YAML would keep the last, and half a grid would vanish
                raise InputError(f"line {key.start_mark.line + 1} repeats the key {key.value!r}. Keep one.")
        self.flatten_mapping(node)
        items = [(key, _as_text(value) if str(key.value) in self.texts else value) for key, value in node.value]
        return super().construct_mapping(yaml.MappingNode(node.tag, items), deep)


for _name, _form in _NUMBERS.items():
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(_form), list("-+.0123456789"))
_Loader.add_constructor(_TAG + "int", _Loader.construct_integer)


def _as_text(node: yaml.Node) -> yaml.Node:
    if isinstance(node, yaml.SequenceNode):
        return yaml.SequenceNode(node.tag, [_as_text(item) for item in node.value])
    is_bare = node.tag.removeprefix(_TAG) in ("bool", *_NUMBERS)
    return yaml.ScalarNode(_TAG + "str", node.value) if is_bare else node


def read_yaml(text: str | bytes, texts: Collection[str] = ()) -> Any:
    """Numbers are read as Python reads them, and dates and times stay text.

    Under a key that `texts` names, `no`, `on` and `010` stay as written too. Elsewhere they are False, True and 10.
    """
    try:
        loader = _Loader(text)
        loader.texts = texts
        return loader.get_single_data()
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or first_line(error)
        raise InputError(
            f"{f'the text, at line {mark.line + 1},' if mark else 'the text'} is not valid YAML: {cause}."
        ) from None
