"""Writes api.md from the docstrings of the public names: `python docs/write_api.py`."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from docstring_parser import DocstringParam, DocstringStyle, parse

import volseg
import volseg.methods
import volseg.viewer

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """# Python reference

Made from the docstrings by `python docs/write_api.py`. Arrays are indexed z, y, x, and medical
world coordinates are x, y, z in LPS millimetres. `None` means automatic.
Bad input raises `InputError`.
"""


def public_objects() -> Iterator[tuple[str, Any]]:
    """Each public function and class by its full name, followed by the methods and properties of a class."""
    for package in (volseg, volseg.methods, volseg.viewer):
        for name in package.__all__:
            value = getattr(package, name)
            if inspect.ismodule(value) or (package is not volseg and name in volseg.__all__):
                continue
            yield f"{package.__name__}.{name}", value
            members = vars(value) if inspect.isclass(value) else {}
            for member in (member for member in members if not member.startswith("_")):
                found = getattr(value, member)
                if inspect.isroutine(found) or isinstance(found, property):
                    yield f"{package.__name__}.{name}.{member}", found


def parameters_of(value: Any) -> list[inspect.Parameter]:
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return []
    parameters = inspect.signature(value).parameters.values()
    return [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]


def is_member(value: Any) -> bool:
    return not inspect.isclass(value) and "." in getattr(value, "__qualname__", ".")


def docstring_of(value: Any) -> Any:
    return parse(inspect.getdoc(value) or "", DocstringStyle.NUMPYDOC)


def _row(*cells: str | None) -> str:
    return "| " + " | ".join(" ".join((cell or "").replace("|", r"\|").split()) for cell in cells) + " |"


def _entry(name: str, value: Any) -> str:
    doc = docstring_of(value)
    shown = name.split(".")[-2:] if is_member(value) else [name]
    call = ".".join(shown) + (str(inspect.Signature(parameters_of(value))) if callable(value) else "")
    rows, prose = [], [doc.short_description, doc.long_description]
    for part in doc.meta:
        if isinstance(part, DocstringParam):
            rows.append(_row(f"`{part.arg_name}`", part.type_name, part.description))
        elif hasattr(part, "type_name"):
            rows.append(_row(part.args[0].capitalize(), part.type_name, part.description))
        else:
            prose.append(part.description)
    table = "\n".join([_row("", "Type", "Meaning"), "|---|---|---|", *rows]) if rows else None
    if is_member(value):
        return "\n\n".join(filter(None, [f"**`{call}`** {prose[0] or ''}", *prose[1:], table]))
    return "\n\n".join(filter(None, [f"## {name}", f"`{call}`", *prose, table]))


def page() -> str:
    return "\n".join([INTRODUCTION, *(_entry(*item) + "\n" for item in public_objects())])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
