"""What every class of settings shares: sizes and modes are static, rates and weights are traced."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal, get_args, get_origin

from jaxtyping import Array, Float

Scalar = Float[Array, ""] | float
# Called with a stage's name, how much of it is done and the most there can be.
Progress = Callable[[str, int, int], None]


def silent(*_: object) -> None:
    """The `Progress` that nobody watches."""


def static(default: Any, least: int = 1) -> Any:
    """A dataclass field that is part of the compiled program and not one of its arguments."""
    return dataclasses.field(default=default, metadata={"static": True, "least": least})


def check_static(config: Any) -> None:
    """Refuse sizes that leave nothing to compute, and modes that do not exist."""
    for field in dataclasses.fields(config):
        value = getattr(config, field.name)
        if dataclasses.is_dataclass(value):
            check_static(value)
        elif field.type is int and not (isinstance(value, int) and value >= field.metadata["least"]):
            raise ValueError(f"{field.name} must be an integer of at least {field.metadata['least']}, not {value!r}")
        elif get_origin(field.type) is Literal and value not in get_args(field.type):
            raise ValueError(f"{field.name} must be one of {get_args(field.type)}, not {value!r}")
