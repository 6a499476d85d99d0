"""One parsed Python file: its nodes, their places, and which names stand for the same variable."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, TypeVar, cast

import libcst as cst
from libcst import metadata

Node = cst.CSTNode
_Kind = TypeVar("_Kind", bound=Node)


class Variable(NamedTuple):
    """A name such as ``u``, or a chain of attributes such as ``self.u``."""

    text: str
    owner: Node  # the function or module that the name belongs to; for ``self.u``, the class


class Script:
    """`host_arguments` holds the line and position of each kernel argument that a run has shown to be a host array."""

    def __init__(self, content: bytes, host_arguments: frozenset[tuple[int, int]] = frozenset()) -> None:
        wrapper = metadata.MetadataWrapper(cst.parse_module(content), unsafe_skip_copy=True)
        self.module, self.host_arguments = wrapper.module, host_arguments
        self._positions = wrapper.resolve(metadata.PositionProvider)
        self._scopes = wrapper.resolve(metadata.ScopeProvider)
        self._nodes: list[Node] = []
        self._spans: dict[Node, range] = {}
        self._parents: dict[Node, Node] = {}
        self._index(self.module)
        self._variables: dict[Node, Variable] = {
            node: variable
            for node in self.find((cst.Name, cst.Attribute))
            if (variable := self._variable_at(node)) is not None
        }
        self._mentions: dict[Variable, list[cst.BaseExpression]] = defaultdict(list)
        for node, variable in self._variables.items():
            self._mentions[variable].append(cast(cst.BaseExpression, node))

    def _index(self, node: Node) -> None:
        first = len(self._nodes)
        self._nodes.append(node)
        for child in node.children:
            self._parents[child] = node
            self._index(child)
        self._spans[node] = range(first, len(self._nodes))

    def find(self, kind: type[_Kind] | tuple[type[_Kind], ...], within: Node | None = None) -> list[_Kind]:
        """The nodes of a kind in the order of the text, `within` itself included."""
        span = self._spans[within or self.module]
        return [node for node in self._nodes[span.start : span.stop] if isinstance(node, kind)]

    def contains(self, outer: Node, node: Node) -> bool:
        return self._spans[node].start in self._spans[outer]

    def precedes(self, first: Node, second: Node) -> bool:
        """Whether `first` ends in the text before `second` begins."""
        return self._spans[first].stop <= self._spans[second].start

    def parent(self, node: Node) -> Node:
        return self._parents.get(node, self.module)

    def ancestors(self, node: Node) -> Iterator[Node]:
        while node is not self.module:
            node = self.parent(node)
            yield node

    def function(self, node: Node) -> Node:
        """The function, lambda or class that the node is in, or else the module."""
        bodies = (cst.FunctionDef, cst.Lambda, cst.ClassDef)
        return next((one for one in self.ancestors(node) if isinstance(one, bodies)), self.module)

    def statement(self, node: Node) -> cst.BaseStatement:
        """The statement around the node that begins a line of its own, so that another can go before or after it."""
        around = (node, *self.ancestors(node))
        blocks = (cst.IndentedBlock, cst.Module)
        return next(
            one for one in around if isinstance(one, cst.BaseStatement) and isinstance(self.parent(one), blocks)
        )

    def line(self, node: Node) -> int:
        return self._positions[node].start.line

    def lines(self, *nodes: Node) -> frozenset[int]:
        places = [self._positions[node] for node in nodes]
        return frozenset(line for place in places for line in range(place.start.line, place.end.line + 1))

    def code(self, node: Node) -> str:
        return self.module.code_for_node(node)

    def full_name(self, node: Node) -> str:
        """What an imported or built-in name stands for, such as ``numpy.zeros`` for ``np.zeros``. Otherwise empty."""
        scope = self._scopes.get(node)
        if scope is None or not _is_dotted(node):
            return ""
        names = [
            found.name
            for found in scope.get_qualified_names_for(node)
            if found.source is not metadata.QualifiedNameSource.LOCAL
        ]
        return min(names, default="")

    def called(self, node: Node) -> str:
        """The full name of the function that the node calls, or empty."""
        return self.full_name(node.func) if isinstance(node, cst.Call) else ""

    def spelling(self, full_name: str) -> str | None:
        """How the file writes a module throughout, such as ``cp`` for ``cupy``."""
        for node, variable in self._variables.items():
            if variable.owner is self.module and self.full_name(node) == full_name:
                return variable.text
        return None

    def says(self, pattern: str) -> bool:
        """Whether a name in the code matches the pattern as a whole. Comments and strings do not count."""
        return any(re.fullmatch(pattern, name.value) for name in self.find(cst.Name))

    def unused_name(self, wanted: str) -> str:
        taken = {name.value for name in self.find(cst.Name)}
        return next(name for name in (wanted, *(f"{wanted}{n}" for n in range(2, len(taken) + 3))) if name not in taken)

    def variable(self, node: Node) -> Variable | None:
        return self._variables.get(node)

    def mentions(self, variable: Variable | None, within: Node | None = None) -> list[cst.BaseExpression]:
        """Every place that reads or binds the variable."""
        nodes = self._mentions.get(variable, []) if variable else []
        return [node for node in nodes if self.contains(within or self.module, node)]

    def variables(self, within: Node) -> set[Variable]:
        return {self._variables[node] for node in self.find(Node, within) if node in self._variables}

    def _variable_at(self, node: Node) -> Variable | None:
        parent = self.parent(node)
        is_a_label = node is getattr(parent, "attr", None) or node is getattr(parent, "keyword", None)
        scope = self._scopes.get(node)
        if is_a_label or scope is None or not _is_dotted(node):
            return None
        text = _dotted(node)
        root = text.partition(".")[0]
        if root == "self" and text != root:
            classes = (one for one in self.ancestors(node) if isinstance(one, cst.ClassDef))
            return Variable(text, next(classes, self.module))
        owners = (getattr(assignment.scope, "node", self.module) for assignment in scope[root])
        return Variable(text, next(owners, self.module))


def _is_dotted(node: Node) -> bool:
    return isinstance(node, cst.Name) or (isinstance(node, cst.Attribute) and _is_dotted(node.value))


def _dotted(node: Node) -> str:
    if isinstance(node, cst.Attribute):
        return f"{_dotted(node.value)}.{node.attr.value}"
    return cst.ensure_type(node, cst.Name).value
