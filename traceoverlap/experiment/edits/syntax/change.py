"""Changing a file so that everything else in it, comments and layout included, stays byte for byte."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import libcst as cst

from traceoverlap.experiment.edits.syntax.script import Node, Script


def _statements(code: str) -> list[cst.BaseStatement]:
    module = cst.parse_module(code)
    first, *rest = module.body
    return [first.with_changes(leading_lines=module.header), *rest]


def with_keyword(call: cst.Call, keyword: str, value: str) -> cst.Call:
    """The call with one more argument. In a call with an argument to a line, it gets a line too."""
    new = cst.ensure_type(cst.parse_expression(f"f({keyword}={value})"), cst.Call).args[0]
    if not call.args:
        return call.with_changes(args=[new])
    *others, last = call.args
    separator = others[-1].comma if others else cst.Comma(whitespace_after=cst.SimpleWhitespace(" "))
    if isinstance(separator, cst.Comma) and isinstance(separator.whitespace_after, cst.ParenthesizedWhitespace):
        space = separator.whitespace_after.with_changes(first_line=cst.TrailingWhitespace(), empty_lines=[])
        separator = cst.Comma(whitespace_after=space)
    new = new.with_changes(comma=last.comma, whitespace_after_arg=last.whitespace_after_arg)
    if isinstance(last.value, cst.GeneratorExp) and not last.value.lpar:
        last = last.with_changes(value=last.value.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()]))
    last = last.with_changes(comma=separator, whitespace_after_arg=cst.SimpleWhitespace(""))
    return call.with_changes(args=[*others, last, new])


class Change:
    """Collects what an edit does. New code is written with four spaces, and takes the file's own indentation."""

    def __init__(self, script: Script) -> None:
        self._script = script
        self._replaced: dict[Node, Node] = {}
        self._before: dict[Node, list[cst.BaseStatement]] = defaultdict(list)
        self._after: dict[Node, list[cst.BaseStatement]] = defaultdict(list)
        self._removed: set[Node] = set()

    def replace(self, node: Node, new: str | Node) -> "Change":
        """Put an expression in the place of another, or any node in the place of one of its kind."""
        self._replaced[node] = cst.parse_expression(new) if isinstance(new, str) else new
        return self

    def rewrite(self, node: Node, code: str) -> "Change":
        """Replace the code of the line that holds the node, and keep its comments."""
        line = cst.ensure_type(self._script.statement(node), cst.SimpleStatementLine)
        return self.replace(line.body[0], cst.ensure_type(cst.parse_statement(code), cst.SimpleStatementLine).body[0])

    def before(self, node: Node, code: str) -> "Change":
        self._before[self._script.statement(node)] += _statements(code)
        return self

    def after(self, node: Node, code: str) -> "Change":
        self._after[self._script.statement(node)] += _statements(code)
        return self

    def remove(self, node: Node) -> "Change":
        """Remove the statement that holds the node. Comments above it stay."""
        self._removed.add(self._script.statement(node))
        return self

    def move(self, node: Node, *, before: Node | None = None, after: Node | None = None) -> "Change":
        """Move a line with the comments on it and directly above it."""
        line = cst.ensure_type(self._script.statement(node), cst.SimpleStatementLine)
        moved = line.with_changes(leading_lines=[one for one in line.leading_lines if one.comment])
        self._replaced[line] = line.with_changes(leading_lines=[])
        (self._before[before] if before else self._after[after or line]).append(moved)
        return self.remove(line)

    def add_keyword(self, call: cst.Call, keyword: str, value: str) -> "Change":
        return self.replace(call, with_keyword(call, keyword, value))

    def imported(self, module: str, statement: str, name: str, used_by: Node) -> str:
        """How to write `module` in new code. If the file does not import it, `statement` does so, as `name`."""
        if spelling := self._script.spelling(module):
            return spelling
        self._add_at_the_top(statement, used_by)
        return name

    def defined(self, name: str, code: str, used_by: Node) -> str:
        """The name of a helper function, which is added unless an earlier edit has done so.

        `code` has ``NAME`` in the place of the name.
        """
        docstring = cst.ensure_type(cst.parse_statement(code), cst.FunctionDef).get_docstring()
        for function in self._script.find(cst.FunctionDef):
            if function.get_docstring() == docstring and self._script.precedes(function, used_by):
                return function.name.value
        name = self._script.unused_name(name)
        self._add_at_the_top("\n\n" + code.replace("NAME", name), used_by)
        return name

    def _add_at_the_top(self, code: str, used_by: Node) -> None:
        """Add code after the last import that comes before the top-level statement in which it is used."""
        script = self._script
        earlier = [one for one in script.module.body if script.precedes(one, used_by)]
        imports = [
            one
            for one in earlier
            if not isinstance(one, cst.FunctionDef | cst.ClassDef) and script.find((cst.Import, cst.ImportFrom), one)
        ]
        if imports:
            self.after(imports[-1], code)
        else:
            self.before(script.module.body[len(earlier)], code)

    def content(self) -> bytes:
        """The whole file after the change."""
        return self._script.module.visit(_Applier(self)).bytes


class _Applier(cst.CSTTransformer):
    def __init__(self, change: Change) -> None:
        self._change = change

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        if isinstance(original_node, cst.IndentedBlock | cst.Module):
            body, left_over = self._block(original_node.body, updated_node.body)
            return updated_node.with_changes(body=body, footer=[*left_over, *updated_node.footer])
        return self._change._replaced.get(original_node, updated_node)

    def _block(self, old: Sequence[Node], new: Sequence[Any]) -> tuple[list[Node], list[cst.EmptyLine]]:
        """The new statements of a block, and the comments of removed ones that no later statement took over."""
        body: list[Node] = []
        carried: list[cst.EmptyLine] = []
        for original, statement in zip(old, new, strict=True):
            above, carried = [*carried, *statement.leading_lines], []
            if inserted := self._change._before.get(original):
                blanks = next((count for count, line in enumerate(above) if line.comment), len(above))
                first, *rest = inserted
                body += [first.with_changes(leading_lines=[*above[:blanks], *first.leading_lines]), *rest]  # type: ignore[attr-defined]
                above = above[blanks:]
            if original in self._change._removed:
                carried = above
            else:
                body.append(statement.with_changes(leading_lines=above))
            body += self._change._after.get(original, [])
        return body, carried
