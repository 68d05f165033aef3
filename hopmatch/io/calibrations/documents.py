"""A calibration file as nested fields, from YAML, XML, JSON, `.npz`, or lines of `name=numbers`."""

import json
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias
from xml.etree import ElementTree

import numpy as np

from hopmatch._arrays import Floats

Fields: TypeAlias = dict[str, Any]  # By `plain_name`. A value is text, a number, a list or further fields.

_MOST_BYTES = 64 * 2**20  # Room for the rectification maps that some files hold.
_MIDDLEBURY = re.compile(r"^\s*(cam0|baseline|doffs|ndisp)\s*=", re.IGNORECASE | re.MULTILINE)
_KITTI = re.compile(r"^\s*(P\d|P_rect_\d+|K_\d+)\s*:[ \t]*[-+\d]", re.IGNORECASE | re.MULTILINE)
_YAML = re.compile(r"^%YAML|^[\w.]+ *: *(\[|!!|(#.*)?\n[ \t]+\w+ *:)", re.MULTILINE)
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//.*|/\*[\s\S]*?\*/')


def read_fields(path: Path) -> Fields | None:
    """The file's fields, or None if it has no names, as a table has not. Its content decides, whatever its suffix."""
    if path.stat().st_size > _MOST_BYTES:
        raise ValueError(f"it has over {_MOST_BYTES // 2**20} MB")
    if path.suffix.lower() == ".npy":
        return None
    if path.suffix.lower() == ".npz":
        with np.load(path) as arrays:
            return fields_of(dict(arrays))
    data = path.read_bytes()
    text = unicodedata.normalize("NFKC", data.decode(json.detect_encoding(data), "replace"))
    text = "\n".join(text.splitlines()).rstrip("\x1a")
    if "\0" in text:
        raise ValueError("it is not text")
    if text.lstrip().startswith("<"):
        return fields_of(_from_xml(ElementTree.fromstring(text.lstrip())))
    if text.lstrip().startswith("{"):  # OpenCV writes comments into it.
        return fields_of(json.loads(_STRING_OR_COMMENT.sub(lambda found: found[1] or "", text)))
    if _MIDDLEBURY.search(text):
        return _from_lines(text, "=")
    if _KITTI.search(text):
        return _from_lines(text, ":")
    if _YAML.search(text) or path.suffix.lower() in (".yml", ".yaml"):
        return _from_yaml(text)
    return None


def plain_name(name: Any) -> str:
    """In lower case and without punctuation, so that cameraMatrix1 is camera_matrix_1."""
    return re.sub(r"[\W_]", "", str(name)).lower()


def fields_of(value: Any) -> Fields:
    """The entries of a mapping by their plain names. Anything else has none."""
    return {plain_name(name): entry for name, entry in value.items()} if isinstance(value, dict) else {}


def numbers(value: Any, name: str) -> Floats:
    """The numbers, row by row, of a list, of text, or of a matrix with `data` as OpenCV and ROS write it."""
    words = list(_words(value))
    for word in words:
        try:
            float(word)
        except (TypeError, ValueError):
            raise ValueError(f"{name} has {str(word)[:30]!r} where a number with a decimal point should be") from None
    return np.array(words, float)


def _words(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        yield from _words(fields_of(value).get("data", "no data"))
    elif isinstance(value, str):
        yield from re.findall(r"[^\s;\[\]]+", re.sub(r",\s", " ", value))
    elif isinstance(value, np.ndarray):
        yield from value.flat
    elif isinstance(value, list):
        for item in value:
            yield from _words(item)
    else:
        yield value


def _from_lines(text: str, separator: str) -> Fields:
    lines = (line.partition("#")[0].partition(separator) for line in text.split("\n"))
    return fields_of({name: value for name, found, value in lines if found})


def _from_xml(element: ElementTree.Element) -> Any:
    if not len(element):
        return (element.text or "").strip().strip('"')
    if element[0].tag == "_":  # OpenCV's name for the items of a list.
        return [_from_xml(child) for child in element]
    return {child.tag: _from_xml(child) for child in element}


def _from_yaml(text: str) -> Fields:
    """OpenCV's dialect has a directive of its own, and needs no space after a colon. Appending to it adds documents."""
    import yaml

    text = re.sub(r"^%YAML.*", "", text.expandtabs(), flags=re.MULTILINE)
    text = re.sub(r"^( *[\w.]+):(?=\S)", r"\1: ", text, flags=re.MULTILINE)
    fields: Fields = {}
    try:
        # The base loader builds only text, lists and mappings, whatever the tags say.
        for document in yaml.load_all(text, yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader):
            fields |= fields_of(document)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise ValueError(f"line {line} is not YAML: {error.problem}") from None
    return fields
