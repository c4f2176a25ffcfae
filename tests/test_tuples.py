"""agentpack's quick named tuple behaves as the standard one, which is what the type checker assumes."""

import copy
import pickle
import typing

import pytest

from agentpack.core import tuples


class Standard(typing.NamedTuple):
    name: str
    size: int
    link: str | None = None
    tags: tuple[str, ...] = ()


class Quick(tuples.NamedTuple):
    name: str
    size: int
    link: str | None = None
    tags: tuple[str, ...] = ()


USES = [
    lambda kind: kind("a", 1),
    lambda kind: kind("a", 1, "b", ("c",)),
    lambda kind: kind(tags=("c",), size=1, name="a"),
    lambda kind: kind("a"),
    lambda kind: kind(size=1, link="b", tags=()),
    lambda kind: kind("a", 1, None, (), "more"),
    lambda kind: kind("a", 1, name="twice"),
    lambda kind: kind("a", 1, unknown=2),
    lambda kind: kind("a", 1)._replace(link="b", name="c"),
    lambda kind: kind("a", 1)._asdict(),
    lambda kind: (kind._fields, kind._field_defaults),
    lambda kind: [getattr(kind("a", 1, "b"), field) for field in kind._fields],
    lambda kind: setattr(kind("a", 1), "size", 2),
    lambda kind: setattr(kind("a", 1), "unknown", 2),
    lambda kind: pickle.loads(pickle.dumps(kind("a", 1, "b"))),
    lambda kind: copy.deepcopy(kind("a", 1, "b")),
    lambda kind: (hash(kind("a", 1)), kind("a", 1) < kind("a", 2), kind("a", 1) == ("a", 1, None, ())),
    lambda kind: type("Sub", (kind,), {})("a", 1)._replace(size=2),
]


def outcome(use, kind):
    try:
        return repr(use(kind)).replace(kind.__name__, "Kind")
    except (TypeError, AttributeError) as failure:
        return type(failure)


@pytest.mark.parametrize("use", USES, ids=range(len(USES)))
def test_both_give_the_same_result_or_error(use):
    assert outcome(use, Quick) == outcome(use, Standard)


def test_an_unknown_field_cannot_be_replaced():
    with pytest.raises(TypeError, match="Quick takes the fields name, size"):
        Quick("a", 1)._replace(unknown=2)
