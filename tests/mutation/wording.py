"""The rule for mutants that are left out: those that change only the words of a message or a hint."""

import ast
import re

# These take a finding's code and then its message.
_FINDING_MAKERS = {"of", "error", "warning", "info"}
_WORDING_NAMES = {"message", "hint"}
_PROSE = re.compile(r"[A-Za-z][,:;]? [a-z]")


def without_wording(source: str) -> str:
    """The code with every message, hint and string of prose blanked."""
    return ast.dump(_Blanker().visit(ast.parse(source)))


class _Blanker(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        node.keywords = [keyword for keyword in node.keywords if keyword.arg not in _WORDING_NAMES]
        name = ast.unparse(node.func).rpartition(".")[2]
        if name in _FINDING_MAKERS and len(node.args) >= 2:
            node.args[1] = ast.Constant("")
        return self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        if ast.unparse(node.targets[0]) in _WORDING_NAMES:
            node.value = ast.Constant("")
        return self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if isinstance(node.value, str) and _PROSE.search(node.value):
            return ast.Constant("")
        return node
