"""Checks JSON against a pydantic model, and says where it fails."""

from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from volseg.errors import InputError

Model = TypeVar("Model", bound=BaseModel)
Coordinate = Annotated[float, Field(ge=-1e9, le=1e9)]
Length = Annotated[float, Field(ge=0, le=1e9)]


def validated(model: type[Model], content: Any, path: Path, remedy: str) -> Model:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"])
        problem = "this key is not known" if first["type"] == "extra_forbidden" else first["msg"]
        raise InputError(f"{path}, at {steps.lstrip('.') or 'the top'}: {problem}. {remedy}") from error
