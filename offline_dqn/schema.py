"""The base of every checked record, and one-line messages for what fails the check."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from offline_dqn.errors import UserError, nearest, unknown


class Checked(BaseModel):
    """Immutable, typed, and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    always_hashed: ClassVar[frozenset[str]] = frozenset()
    """Format 1's fields. Never add to it: a new field needs a default that means "as before"."""

    def identity(self) -> dict[str, Any]:
        """What a hash covers. A field that is added later changes no hash while at its default."""
        kept = self.always_hashed | self.model_dump(exclude_defaults=True).keys()
        return self.model_dump(mode="json", include=set(kept))

    @classmethod
    def check(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """Build one from a user's values, or raise a `UserError` that names the first bad key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
        key = prefix + ".".join(str(part) for part in problem["loc"] if part != "constrained-int")
        given, context = problem["input"], problem.get("ctx", {})
        match problem["type"]:
            case "extra_forbidden":
                raise UserError(
                    f"unknown key {key!r}; did you mean "
                    f"{prefix + nearest(key.removeprefix(prefix), cls.model_fields)!r}?"
                )
            case "literal_error" if "'" in context["expected"]:
                raise unknown(key, given, context["expected"].split("'")[1::2])
            case "missing":
                raise UserError(f"{key} is required")
            case "value_error":
                raise UserError(f"{key}={given}: {context['error']}" if key else context["error"])
        reason = problem["msg"].replace("Input should", "it must")
        raise UserError(f"{key}={given} is not possible: {reason}")


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in values.items():
        nested = isinstance(value, Mapping)
        flat.update(flattened(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value})
    return flat
