"""The members of an Agent Descriptor, and its rule that it carries shapes only."""

import re
from collections.abc import Iterator
from dataclasses import replace

from agentpack.core.documents import Document
from agentpack.core.findings import Finding
from agentpack.core.jsondata import Pointer, dig, dotted, leaves, select, select_texts
from agentpack.core.schema import AMOUNT, FLAG, TEXT, check_schema, list_of, members, one_of, shaped
from agentpack.core.secrets import SECRET_MEMBER, secret_in

MEMBERS = (
    *("does", "agent_version", "subject", "offerings", "interaction", "refusals"),
    *("role", "interfaces", "shape", "hosted_in", "systems", "limits", "handling_ref", "price_ref"),
)

_KIND = shaped(
    r"text|identifier|url|document|[A-Za-z0-9][\w!#$&^.+-]*/(\*|[A-Za-z0-9][\w!#$&^.+-]*)( *;.+)?",
    "a media type such as text/csv, or one of text, identifier, url, document",
)
_OFFERING = members(
    id=TEXT,
    name=TEXT,
    does=TEXT,
    inputs=list_of(members(name=TEXT, kind=_KIND, required=FLAG, external=FLAG)),
    outputs=list_of(members(name=TEXT, kind=_KIND, when=one_of("per_task", "standing"))),
)
_SCHEMA = members(
    offerings=list_of(_OFFERING),
    interaction=one_of("interactive", "service"),
    refusals={"type": ["string", "array"], "items": TEXT},
    role=TEXT,
    interfaces=list_of(TEXT),
    shape=members(
        harness=TEXT,
        model=TEXT,
        steps=one_of("fixed", "chosen"),
        memory=one_of("keeps", "starts_clean"),
        tools_runtime=one_of("fixed", "discovered"),
        fleet=FLAG,
    ),
    hosted_in=list_of(TEXT),
    systems=list_of(members(name=TEXT, role=TEXT, access=TEXT)),
    limits=members(requests_per_hour=AMOUNT, model_budget_per_day=AMOUNT, past_them=TEXT),
    handling_ref=TEXT,
    price_ref=TEXT,
)
# Each list, and the members of which an item should state at least one.
_EXPECTED = (
    ("offerings.*", ("id",)),
    ("offerings.*", ("name",)),
    ("offerings.*.inputs.*", ("name",)),
    ("offerings.*.inputs.*", ("kind",)),
    ("offerings.*.outputs.*", ("name",)),
    ("offerings.*.outputs.*", ("kind",)),
    ("systems.*", ("name", "role")),
)

_HOST = r"(?<![\w.-])(?:[a-z0-9-]{1,63}\.){1,8}[a-z]{2,24}"
# `main.py:42` is a place in a file, and `1.4.3.1` a clause in a standard.
_ENDPOINT = (
    rf"(?i)\b[a-z][a-z0-9+.-]{{0,20}}://\S+|\barn:aws\S+"
    rf"|(?:{_HOST}|\blocalhost)(?<!\.(?:py|js|ts|md|sh|go|rs)):[0-9]{{2,5}}\b"
    r"|(?<![\w.])[0-9]{2,3}(?:\.[0-9]{1,3}){3}(?!\.?\w)"
)
_EMAIL = r"(?i)(?<![\w.+-])[\w.+-]{1,64}@(?:[a-z0-9-]{1,63}\.){1,8}[a-z]{2,24}\b"
_ENDPOINT_MEMBERS = {"hosted_in", "endpoint", "endpoints", "host", "address", "url"}
# A schema is named by a URL that nobody calls: in a member of its own, or in a parameter of a media type.
_SCHEMA_MEMBER = r"(?i).*schemas?|\$id|\$ref|@context"
_SCHEMA_PARAMETER = r"(?i); *(?:schema|profile)=[^;]*"
# These name a party, and a handle is spelt like an email address.
_HANDLE_MEMBERS = {"handle", "acts_for", "escalates"}


def check_members(document: Document) -> Iterator[Finding]:
    yield from check_schema(document, _SCHEMA, "descriptor-invalid")
    for pattern, names in _EXPECTED:
        for pointer, item in select(document.data, pattern):
            if isinstance(item, dict) and not item.keys() & names:
                yield document.warning("descriptor-incomplete", f'{dotted(pointer)} has no "{names[0]}"', *pointer)
    seen = set()
    for pointer, name in select_texts(document.data, "offerings.*.id"):
        if name in seen:
            yield document.error("duplicate-name", f'two offerings have the id "{name}"', *pointer)
        seen.add(name)
    for pointer, value in leaves(document.data):
        if isinstance(value, str):
            yield from _check_shape(document, pointer, value)


def without_addresses(text: str) -> str:
    return " ".join(re.sub(_EMAIL, "", re.sub(_ENDPOINT, "", text)).split())


def _check_shape(document: Document, pointer: Pointer, text: str) -> Iterator[Finding]:
    """Readers ignore a member that they do not know, so only a real secret is an error there."""
    member = next(key for key in reversed(pointer) if isinstance(key, str))
    what = secret_in(text)
    if what is None and re.search(r"://[^/@\s]*:[^/\s]*@", text):
        what = "a credential"
    is_secret = what is not None
    is_secrets_slot = re.fullmatch(SECRET_MEMBER, member) is not None
    if what is None:
        what = "a credential" if is_secrets_slot else _address_in(pointer, member, text)
    if what is None:
        return
    message = f"{dotted(pointer)} holds {what}; a descriptor carries shapes only"
    hint = "name the region, role or kind here, and give the real value at deployment"
    finding = document.error("descriptor-not-shape", message, *pointer, hint=hint)
    if is_secret or _is_known(pointer):
        yield finding
    elif is_secrets_slot:
        yield replace(finding, severity="warning")
    else:
        yield replace(finding, severity="info")


def _is_known(pointer: Pointer) -> bool:
    if pointer in (("does",), ("subject", "id"), ("subject", "handle")):
        return True
    schema: object = _SCHEMA
    for key in pointer:
        schema = dig(schema, "items") if isinstance(key, int) else dig(schema, "properties", key)
        if schema is None:
            return False
    return True


def _address_in(pointer: Pointer, member: str, text: str) -> str | None:
    if member.endswith("_ref") or re.fullmatch(_SCHEMA_MEMBER, member) or pointer[0] in ("agent_version", "signatures"):
        return None
    if member == "kind":
        text = re.sub(_SCHEMA_PARAMETER, "", text)
    if re.search(_ENDPOINT, text) or (member in _ENDPOINT_MEMBERS and re.search(_HOST, text)):
        return "an endpoint"
    return "an address" if _HANDLE_MEMBERS.isdisjoint(pointer) and re.search(_EMAIL, text) else None
