"""Typed YAML files: scenarios and profiles."""

from pathlib import Path
from typing import Any, TypeVar

import pydantic

from mufora.errors import InputError

S = TypeVar("S", bound="Schema")


class Schema(pydantic.BaseModel):
    """Refuses unknown keys, since a misspelt requirement must not be skipped."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _any_case(cls, content: Any) -> Any:
        if not isinstance(content, dict):
            return content
        return {key.lower().replace("-", "_").replace(" ", "_"): v for key, v in content.items()}

    @classmethod
    def read(cls: type[S], content: dict[str, Any], path: Path) -> S:
        try:
            return cls.model_validate(content)
        except pydantic.ValidationError as error:
            first = min(error.errors(), key=lambda e: e["type"] != "extra_forbidden")
            where = " ".join(str(p + 1) if isinstance(p, int) else p for p in first["loc"])
            cause = first["msg"].removeprefix("Value error, ")
            cause = {
                "extra_forbidden": "no such key; check its spelling",
                "missing": "missing; add it",
            }.get(first["type"], cause)
            raise InputError(f"{path}: {where}: {cause}") from error
