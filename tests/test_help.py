"""`help()` tells a newcomer what each public name takes and gives. The examples themselves run as doctests."""

import dataclasses
import inspect
import re
from functools import cached_property

import pytest

import hopmatch as hm

PUBLIC = {name: getattr(hm, name) for name in hm.__all__ if callable(getattr(hm, name))}
CLASSES = {name: kind for name, kind in PUBLIC.items() if inspect.isclass(kind)}
FUNCTIONS = {name: function for name, function in PUBLIC.items() if name not in CLASSES}
CONSTRUCTORS = {
    f"{name}.{member}": getattr(kind, member)
    for name, kind in CLASSES.items()
    for member in vars(kind)
    if member.startswith("from_")
}
CALLS = FUNCTIONS | CONSTRUCTORS


def is_any(annotation):
    """Whether it is `Any`, or a union or container of it. The dtype of a NumPy array may be."""
    text = re.sub(r"tuple\[typing\.Any, \.\.\.\]|dtype\[[^]]*\]|NDArray\[Any\]", "", str(annotation))
    return re.search(r"\bAny\b", text) is not None


@pytest.mark.parametrize("name", CALLS)
def test_a_call_gives_its_arguments_result_errors_and_an_example(name):
    text = inspect.getdoc(CALLS[name])
    signature = inspect.signature(CALLS[name])
    assert [argument for argument in signature.parameters if f"\n    {argument}:" not in text] == []
    assert "\nReturns:" in text or signature.return_annotation is None
    assert "\nRaises:" in text
    assert ">>> " in text
    assert [argument for argument in signature.parameters.values() if is_any(argument.annotation)] == []
    assert not is_any(signature.return_annotation)


@pytest.mark.parametrize("name", [name for name, kind in CLASSES.items() if dataclasses.is_dataclass(kind)])
def test_a_class_gives_its_attributes(name):
    kind = CLASSES[name]
    text = "\n".join(inspect.getdoc(base) or "" for base in kind.__mro__)
    fields = [field for field in dataclasses.fields(kind) if not field.name.startswith("_")]
    assert [field.name for field in fields if f"\n    {field.name}:" not in text] == []
    assert [field.name for field in fields if is_any(field.type)] == []


@pytest.mark.parametrize("name", CLASSES)
def test_properties_have_a_type_and_a_sentence(name):
    for member, value in inspect.getmembers_static(CLASSES[name]):
        if isinstance(value, property | cached_property) and not member.startswith("_"):
            function = value.fget if isinstance(value, property) else value.func
            assert inspect.getdoc(value), member
            assert not is_any(inspect.signature(function).return_annotation), member
