"""Makes a module's mutants, and puts one into the running program."""

import ast
import gc
import importlib
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from types import FunctionType

import libcst
from mutmut.mutation.file_mutation import create_mutations, deep_replace

from tests.mutation.wording import without_wording


@dataclass(frozen=True)
class Mutant:
    path: Path
    # Such as `agentpack.bundle.reader.Tarball.compare`.
    name: str
    function: FunctionType
    function_lines: range
    changed_lines: range
    source: str
    # The changed line as `ast.unparse` writes it, so that formatting and comments do not matter.
    before: str
    after: str

    def activate(self) -> None:
        """Changes the function in place, which reaches every module that has imported it."""
        made: dict[str, object] = {}
        # Inside a class, so that `super()` compiles as it does in a method.
        exec(f"class Holder:\n{textwrap.indent(self.source, '    ')}", self.function.__globals__, made)
        mutated = vars(made["Holder"])[self.function.__code__.co_name]
        self.function.__code__ = mutated.__code__
        self.function.__defaults__ = mutated.__defaults__
        self.function.__kwdefaults__ = mutated.__kwdefaults__


def mutants_of(path: Path, only: str) -> Iterator[Mutant]:
    """The mutants of this file's functions that have `only` in their names."""
    module_name = ".".join(path.with_suffix("").parts).removesuffix(".__init__")
    functions = _live_functions(importlib.import_module(module_name).__file__)
    source = path.read_text()
    definitions = dict(_definitions(ast.parse(source)))
    if not any(only in f"{module_name}.{name}" for name in definitions):
        return
    module, mutations, *_ = create_mutations(str(path), _without_decorators(source))
    for mutation in mutations:
        original = mutation.contained_by_top_level_function
        if not isinstance(original, libcst.FunctionDef):
            continue
        changed = range(mutation.source_span.start_line, mutation.source_span.end_line + 1)
        name = next(name for name, lines in definitions.items() if changed.start in lines)
        if only not in f"{module_name}.{name}":
            continue
        old = _plain(module.code_for_node(original))
        new = _plain(module.code_for_node(deep_replace(original, mutation.original_node, mutation.mutated_node)))
        if without_wording(old) == without_wording(new):
            continue
        pairs = zip_longest(old.splitlines(), new.splitlines(), fillvalue="")
        before, after = next((left.strip(), right.strip()) for left, right in pairs if left != right)
        yield Mutant(path, f"{module_name}.{name}", functions[name], definitions[name], changed, new, before, after)


def _plain(function_source: str) -> str:
    """Without comments or formatting, and without annotations, which may name what exists only for mypy."""
    tree = ast.parse(function_source)
    function = tree.body[0]
    function.returns = None
    for node in ast.walk(function.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    return ast.unparse(tree)


def _definitions(parent: ast.Module | ast.ClassDef, prefix: str = "") -> Iterator[tuple[str, range]]:
    for node in parent.body:
        if isinstance(node, ast.FunctionDef):
            yield prefix + node.name, range(node.lineno, node.end_lineno + 1)
        elif isinstance(node, ast.ClassDef):
            yield from _definitions(node, f"{prefix}{node.name}.")


def _live_functions(file_name: str) -> dict[str, FunctionType]:
    """By asking the garbage collector, which also finds a function that a decorator has wrapped."""
    functions = (item for item in gc.get_objects() if type(item) is FunctionType)
    return {item.__code__.co_qualname: item for item in functions if item.__code__.co_filename == file_name}


def _without_decorators(source: str) -> str:
    """mutmut skips a decorated function, such as a property or a context manager. Line numbers stay."""
    lines = source.split("\n")
    for node in ast.walk(ast.parse(source)):
        for decorator in getattr(node, "decorator_list", ()):
            for number in range(decorator.lineno, decorator.end_lineno + 1):
                lines[number - 1] = ""
    return "\n".join(lines)
