"""One factor of a formula, such as `log(x)`, as compiled code and the names that it reads."""

import ast
import dataclasses
import functools
import re
from collections.abc import Collection
from types import CodeType
from typing import NamedTuple, Self

from formulaic.transforms import TRANSFORMS

from jaxreg.tables.names import spelt_alike

SUMMARIES = ("mean", "median", "min", "max", "sum", "std", "sd", "var")
NUMBER = "__number__"
SUMMARY = "__summary__"
# A missing value passes through any expression, as in R, unless it calls one of these.
_SEEING_MISSING = {"lag", "fillna", "nan_to_num", "isna", "isnull", "notna", "notnull"}
_SEEING_MISSING |= {"isnan", "isfinite"}
_CHOOSING = ("np.where", "ifelse")
_QUOTED = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]*)`""")
_NOT_COLUMNS = {"np", "contr", "Treatment", "Sum", "Helmert", "Diff", "Poly", "int", "float", "str"}
_NOT_COLUMNS |= {"TRUE", "FALSE"}


class Compiled(NamedTuple):
    code: CodeType
    values: dict[str, str]
    """Names in the code, and the columns or variables that they stand for, which may be dotted."""
    functions: frozenset[str]
    strict: frozenset[str]
    """The values that make a row missing where they are."""
    outer: str | None
    """The function that is called last."""
    labelled: str | None
    """The column that `C(...)` makes a factor of."""


def _dotted(node: ast.AST) -> str | None:
    if isinstance(node, ast.Attribute):
        owner = _dotted(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


class _Rewriter(ast.NodeTransformer):
    """Gives each value a name of its own, and routes summaries through `SUMMARY`."""

    def __init__(self, tree: ast.AST) -> None:
        self.values: dict[str, str] = {}
        self.functions: set[str] = set()
        self.methods: set[str] = set()
        self.strict: set[str] = set()
        self._in_branch = False
        nodes = list(ast.walk(tree))
        self.bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
        names = (node for node in nodes if isinstance(node, ast.Name))
        self.bound |= {name.id for name in names if isinstance(name.ctx, ast.Store)}

    def _value(self, name: str) -> ast.Name:
        if not self._in_branch:
            self.strict.add(name)
        return ast.Name(self.values.setdefault(name, f"__value{len(self.values)}__"), ast.Load())

    def visit_Name(self, node: ast.Name | ast.Attribute) -> ast.AST:
        name = _dotted(node)
        if name is None or name.split(".")[0] in self.bound:
            return self.generic_visit(node)
        return self._value(name)

    visit_Attribute = visit_Name

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        """As in R, arithmetic counts truth values. NumPy would take their sum to mean "or"."""
        self.generic_visit(node)
        if not isinstance(node.op, ast.BitAnd | ast.BitOr | ast.BitXor):
            self.functions.add(NUMBER)
            node.left = ast.Call(ast.Name(NUMBER, ast.Load()), [node.left], [])
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name, function = _dotted(node.func), node.func
        if name == "Q" and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
            return self._value(str(node.args[0].value))
        within = self._in_branch
        for position, argument in enumerate(node.args):
            # A branch that is not chosen may be missing.
            self._in_branch = within or (name in _CHOOSING and position > 0)
            node.args[position] = self.visit(argument)
        self._in_branch = within
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        last = function.attr if isinstance(function, ast.Attribute) else name or ""
        self.methods.add(last)
        summary = last.removeprefix("nan")
        if summary in SUMMARIES and not node.keywords:
            # The methods of pandas and polars, like R, divide by n − 1; NumPy divides by n.
            if len(node.args) == 1 and name in (last, f"np.{last}"):
                return self._summary(summary, node.args[0], ddof=int(name == last))
            if not node.args and isinstance(function, ast.Attribute):
                return self._summary(summary, self.visit(function.value), ddof=1)
        if isinstance(function, ast.Attribute):
            function.value = self.visit(function.value)
        elif isinstance(function, ast.Name):
            self.functions |= {function.id} - self.bound
        else:
            node.func = self.visit(function)
        return node

    def _summary(self, name: str, argument: ast.expr, ddof: int) -> ast.Call:
        self.functions.add(SUMMARY)
        arguments = [argument, ast.Constant(name.replace("sd", "std")), ast.Constant(ddof)]
        return ast.Call(ast.Name(SUMMARY, ast.Load()), arguments, [])


def _parse(text: str) -> ast.Expression:
    source = _QUOTED.sub(lambda found: found[1] or f" Q({found[2]!r}) ", text).strip()
    try:
        return ast.parse(source, mode="eval")
    except SyntaxError as error:
        raise ValueError(f"cannot read {text}: {error.msg}") from None


@functools.lru_cache(1024)
def _compile(text: str) -> Compiled:
    tree = _parse(text)
    rewriter = _Rewriter(tree)
    tree = ast.fix_missing_locations(rewriter.visit(tree))
    values = {alias: name for name, alias in rewriter.values.items()}
    outer = labelled = None
    if isinstance(tree.body, ast.Call):
        outer = _dotted(tree.body.func)
        if outer in ("C", "factor") and tree.body.args:
            labelled = values.get(_dotted(tree.body.args[0]) or "")
    code = compile(tree, "<formula>", "eval")
    strict = frozenset(() if rewriter.methods & _SEEING_MISSING else rewriter.strict)
    aliases = frozenset(rewriter.values[name] for name in strict)
    return Compiled(code, values, frozenset(rewriter.functions), aliases, outer, labelled)


@dataclasses.dataclass(frozen=True)
class Expression:
    text: str
    is_name: bool
    """Whether `text` is a column's name, and not code."""

    @classmethod
    def of_option(cls, text: str, available: Collection[str] = ()) -> Self:
        """`weights=` and `offset=` name a column, or call a function, as in `log(area)`."""
        call = re.fullmatch(r"([\w.]+)\(.*\)", text.strip())
        known = call and call[1].split(".")[0] in {*TRANSFORMS, "sqrt"}
        if (
            available
            and not known
            and spelt_alike(text, available) is None
            and re.search(r"[*/+]", text)
        ):
            raise ValueError(f"there is no column {text!r}; for arithmetic, write I({text})")
        return cls(text, text in available or not known)

    @property
    def quoted(self) -> str:
        """As it is written inside a call."""
        return f"`{self.text}`" if self.is_name and not self.text.isidentifier() else self.text

    def as_labels(self) -> Self:
        """The same values as a factor, whatever their type."""
        return type(self)(f"C(Q({self.text!r}))" if self.is_name else f"C({self.text})", False)

    @property
    def compiled(self) -> Compiled:
        try:
            return _compile(self.text)
        except SyntaxError as error:
            raise ValueError(f"cannot read {self.text}: {error.msg}") from None

    def tree(self) -> ast.Expression:
        """The code as it was written, with `Q("name")` for a name in backticks."""
        return _parse(self.text)

    @property
    def function(self) -> str | None:
        return None if self.is_name else self.compiled.outer

    @property
    def factor_column(self) -> str | None:
        return None if self.is_name else self.compiled.labelled

    def columns(self) -> list[str]:
        """The columns that it reads, where no variable of the caller's is in reach."""
        if self.is_name:
            return [self.text]
        names = self.compiled.values.values()
        stems = (re.sub(r"\.(dt|str|cat)(\..*)?$", "", name) for name in names)
        return [name for name in stems if name.split(".")[0] not in _NOT_COLUMNS]
