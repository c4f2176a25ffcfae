"""A command: a prompt that the user calls by name."""

from dataclasses import dataclass

from agentpack.frameworks.conversion.source import markdown
from agentpack.frameworks.conversion.templates import Spelling, Template, write
from agentpack.frameworks.parts import SKILL_FILE

_LONGEST_DESCRIPTION = 1024


@dataclass(frozen=True)
class Prompt:
    description: str
    template: Template
    argument_hint: str = ""
    # The model may not call it by itself.
    is_users_only: bool = True


def as_skill(name: str, prompt: Prompt, spelling: Spelling) -> dict[str, str]:
    """The files of a skill that stands for the command, in a tool that calls skills by name."""
    header = {
        "name": name,
        "description": prompt.description[:_LONGEST_DESCRIPTION] or f"The {name} command",
        "argument-hint": prompt.argument_hint,
        "disable-model-invocation": prompt.is_users_only or None,
    }
    return {SKILL_FILE: markdown(header, write(prompt.template, spelling))}
