"""Trust policies to test with."""

from agentpack.trust import system_policy
from agentpack.trust.policy import user_policy_path


def key_table(name, signer, applications="*", **members):
    lines = [f"[keys.{name}]", f'applications = ["{applications}"]', *(f'{k} = "{v}"' for k, v in members.items())]
    return "\n".join([*lines, f'public_key = """\n{signer.pub.read_text()}"""\n'])


def write_policy(file, *parts):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("\n".join(parts) + "\n")
    return file


def set_system(*parts):
    """The machine's own file, which every test has moved into a folder of its own."""
    return write_policy(system_policy.system_policy_path(), *parts)


def set_user(*parts):
    return write_policy(user_policy_path(), *parts)


def place_of(file, text):
    """The file's name, and the number of the first line that starts with `text`."""
    lines = file.read_text().splitlines()
    return str(file), next(number for number, line in enumerate(lines, 1) if line.startswith(text))
