import inspect
from collections.abc import Iterator

import pytest

from docs import write_api

NO_RESULT = (None, Iterator[None])
PUBLIC = dict(write_api.public_objects())


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_gives_each_parameter_and_the_result(name):
    value = PUBLIC[name]
    doc = write_api.docstring_of(value)
    inherited = value.__mro__[:-1] if inspect.isclass(value) else [value]
    parts = [part for each in inherited for part in write_api.docstring_of(each).params]
    described = {word.strip("* \\") for part in parts for word in part.arg_name.split(",")}
    assert doc.short_description
    if write_api.is_member(value):
        return
    assert {parameter.name for parameter in write_api.parameters_of(value)} <= described
    if not inspect.isclass(value) and inspect.signature(value).return_annotation not in NO_RESULT:
        assert doc.many_returns


def test_the_reference_is_that_of_the_docstrings():
    is_current = write_api.PAGE.read_text(encoding="utf-8") == write_api.page()
    assert is_current, "Run: python docs/write_api.py"
