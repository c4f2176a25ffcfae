"""`typing.NamedTuple`, but quick to define.

The standard one compiles a constructor for each class, and `add` loads over a hundred of them. Type checkers see the
standard one, and a test holds the two together. `Entry` and `SourceFile` use the standard one, whose instances are
quicker to make, as a build makes one of each for every file.
"""

import inspect
from collections import namedtuple
from typing import TYPE_CHECKING, Any, ClassVar, Self

__all__ = ["NamedTuple"]

_MOST_FIELDS = 32
# The standard getters read any tuple, and are quicker than a property.
_Getters = namedtuple("_Getters", [f"at_{index}" for index in range(_MOST_FIELDS)])  # type: ignore[misc]


class _WithFields(type):
    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> type:
        made: Any = super().__new__(cls, name, bases, {"__slots__": (), **body})
        fields = tuple(field for field in inspect.get_annotations(made) if not field.startswith("_"))
        if fields:
            made._fields = fields
            made._field_defaults = {field: body[field] for field in fields if field in body}
            for index, field in enumerate(fields):
                setattr(made, field, getattr(_Getters, f"at_{index}"))
        return made  # type: ignore[no-any-return]


class _NamedTuple(tuple[Any, ...], metaclass=_WithFields):
    _fields: ClassVar[tuple[str, ...]] = ()
    _field_defaults: ClassVar[dict[str, Any]] = {}

    def __new__(cls, /, *values: object, **named: object) -> Self:
        if len(values) == len(cls._fields) and not named:
            return tuple.__new__(cls, values)
        for field in cls._fields[len(values) :]:
            if field in named:
                values += (named.pop(field),)
            elif field in cls._field_defaults:
                values += (cls._field_defaults[field],)
        if named or len(values) != len(cls._fields):
            raise TypeError(f"{cls.__name__} takes the fields {', '.join(cls._fields)}")
        return tuple.__new__(cls, values)

    def _replace(self, /, **changes: object) -> Self:
        values = tuple(map(changes.pop, self._fields, self))
        return type(self)(*values, **changes)

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{field}={value!r}' for field, value in self._asdict().items())})"


if TYPE_CHECKING:
    from typing import NamedTuple
else:
    NamedTuple = _NamedTuple
