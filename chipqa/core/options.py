"""What all sets of options share: pydantic checks them, and a mistake is an InputError."""

from collections.abc import Callable, Collection, Iterable
from numbers import Real
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, ValidationError, model_validator

from chipqa.core.errors import InputError, parameter


def between_commas(given: object) -> str | None:
    """One value, or a list of them, as text."""
    if isinstance(given, Collection) and not isinstance(given, str):
        return ", ".join(map(str, given)) or None
    return None if given is None else str(given)


def _as_names(given: Any) -> list[str]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [] if given is None else [str(given)]
    return list(map(str, given))


def _as_one(given: object) -> object:
    return str(given) if isinstance(given, Real) else given


# In Python a bin or a position is naturally a number, and one test a string.
Text = Annotated[str | None, BeforeValidator(_as_one)]
Values = Annotated[str | None, BeforeValidator(between_commas)]
Names = Annotated[list[str], BeforeValidator(_as_names)]


def unknown_option(name: str, known: Collection[str]) -> InputError:
    return InputError(f"there is no {parameter(name)} here; there are {', '.join(known)}")


class Checked:
    """The base of a pydantic dataclass of options. A field's description says what it must be."""

    __pydantic_config__ = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="wrap")
    @classmethod
    def _name_the_mistake(cls: Any, given: Any, check: Callable[[Any], Any]) -> Any:
        try:
            return check(given)
        except ValidationError as error:
            fault = error.errors()[0]
            name, fields = str(fault["loc"][0]), cls.__pydantic_fields__
            if name not in fields:
                raise unknown_option(name, fields) from None
            wanted = fields[name].description or fault["msg"].removeprefix("Input should be ")
            raise InputError(f"{parameter(name)} must be {wanted}, not {fault['input']}") from None
