"""The base of every checked record, and one-line messages for what fails the check."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from offline_dqn.errors import UserError, nearest, unknown


class Checked(BaseModel):
    """Immutable, typed, and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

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
