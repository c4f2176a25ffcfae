"""Codex's command rules. They are Starlark, and only a plain list of `prefix_rule` calls is understood."""

import ast
import json
from collections import defaultdict

from agentpack.core.digests import digest_of
from agentpack.core.jsondata import JsonObject
from agentpack.frameworks.effects import allow_list, any_change, deny_list
from agentpack.frameworks.members import permission
from agentpack.frameworks.readers import Reading

# The strictest matching rule wins, so order does not matter. An example that fails can stop the file from loading.
_JUDGES = {"allow": allow_list, "prompt": deny_list, "forbidden": deny_list, "examples": any_change}
_ARGUMENTS = ("pattern", "decision", "justification", "match", "not_match")
_LARGEST = 65536


def read_rules(reading: Reading) -> None:
    text = reading.text(frozenset(("permission",)))
    if text is None:
        return
    reading.files.charge(8 * len(text), reading.path)
    try:
        lists = _by_decision(text)
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        top = reading.top(digest_of(text.encode(errors="replace")))
        top.unreadable("these rules are more than plain prefix_rule calls", ["permission"])
        return
    for member in reading.top(lists).children():
        permission(_JUDGES[member.key])(member)


def _by_decision(text: str) -> dict[str, list[str]]:
    # Python and Starlark differ in their escapes.
    if len(text) > _LARGEST or "\\" in text:
        raise ValueError
    lists = defaultdict(list)
    for statement in ast.parse(text).body:
        rule = _arguments(statement)
        decision = rule.get("decision", "allow")
        pattern = rule.get("pattern")
        if decision not in ("allow", "prompt", "forbidden") or not isinstance(pattern, list) or not pattern:
            raise ValueError
        lists[decision].append(json.dumps(pattern))
        lists["examples"] += [f"{key} {json.dumps(rule[key])}" for key in ("match", "not_match") if key in rule]
    return {name: items for name, items in lists.items() if items}


def _arguments(statement: ast.stmt) -> JsonObject:
    match statement:
        case ast.Expr(ast.Call(ast.Name("prefix_rule"), [], keywords)):
            arguments = {str(keyword.arg): _literal(keyword.value) for keyword in keywords}
            if len(arguments) == len(keywords) and all(name in _ARGUMENTS for name in arguments):
                return arguments
    raise ValueError


def _literal(node: ast.expr) -> object:
    match node:
        case ast.Constant(str(text)) if text.strip():
            return text
        case ast.List(items) if items:
            return [_literal(item) for item in items]
    raise ValueError
