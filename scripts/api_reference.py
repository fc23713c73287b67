"""Fill the API page's marks, such as `<!-- api masks: causal_mask -->`, from the source."""

import ast
import inspect
import re
from collections.abc import Iterator, Mapping
from importlib import import_module

PACKAGE = "transformer_scratch"
MARK = re.compile(r"<!-- api ([\w.]+):([\w\s]+)-->")
WIDTH = 96


def decorated(function: ast.FunctionDef, decorator: str) -> bool:
    """Whether the name of one of the function's decorators ends in `decorator`."""
    return any(ast.unparse(used).endswith(decorator) for used in function.decorator_list)


def signature(function: ast.FunctionDef, name: str) -> str:
    """`name(arguments) -> result`, without `self`, and one argument a line if it is long."""
    given = function.args

    def spell(argument: ast.arg, default: ast.expr | None = None) -> str:
        return ast.unparse(argument) + (f" = {ast.unparse(default)}" if default else "")

    positional = given.posonlyargs + given.args
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults
    parts = [part for part in map(spell, positional, defaults) if part not in ("self", "cls")]
    if given.vararg or given.kwonlyargs:
        parts.append("*" + (spell(given.vararg) if given.vararg else ""))
    parts += map(spell, given.kwonlyargs, given.kw_defaults)
    if given.kwarg:
        parts.append("**" + spell(given.kwarg))
    result = f" -> {ast.unparse(function.returns)}" if function.returns else ""
    result = "" if function.name == "__init__" else result
    if decorated(function, "property"):
        return name + result.replace(" ->", ":", 1)
    line = f"{name}({', '.join(parts)}){result}"
    lines = "".join(f"    {part},\n" for part in parts)
    return line if len(line) <= WIDTH else f"{name}(\n{lines}){result}"


def entry(code: str, node: ast.AST | None = None) -> str:
    """A block of code, then the docstring, in which `<s>` is text and not a tag."""
    text = (ast.get_docstring(node) if node else None) or ""
    pieces = text.split("`")
    pieces[::2] = [piece.replace("<", r"\<").replace("$", r"\$") for piece in pieces[::2]]
    return f"```python\n{code}\n```\n\n{'`'.join(pieces)}"


def class_entries(node: ast.ClassDef) -> Iterator[str]:
    """A class with its fields, then its public methods."""
    bases = f"({', '.join(map(ast.unparse, node.bases))})" if node.bases else ""
    fields = [ast.unparse(item) for item in node.body if isinstance(item, ast.AnnAssign)]
    fields = [field.removesuffix(" = field(repr=False)") for field in fields]
    body = "".join(f"\n    {field}" for field in fields if not field.startswith("_"))
    yield entry(f"class {node.name}{bases}{body and ':'}{body}", node)
    for method in node.body:
        if isinstance(method, ast.FunctionDef) and not decorated(method, "overload"):
            if method.name == "__init__":
                yield entry(signature(method, node.name), method)
            elif method.name == "__call__" or not method.name.startswith("_"):
                yield entry(signature(method, f"{node.name}.{method.name}"), method)


def entries(module: str, names: list[str], pages: Mapping[str, str]) -> Iterator[str]:
    """Each name's heading, where to import it from, its page, its signature and its docstring."""
    path = module if module == PACKAGE else f"{PACKAGE}.{module}"
    for name in names:
        thing = getattr(import_module(path), name)
        (node,) = ast.parse(inspect.getsource(thing)).body
        yield f"### {name} {{#{module}.{name}}}"
        yield f"In `{path}`, and explained in {pages[thing.__module__]}."
        if isinstance(node, ast.ClassDef):
            yield from class_entries(node)
        else:
            yield entry(signature(node, name), node)


def fill(text: str, pages: Mapping[str, str]) -> str:
    """Replace each mark by its entries. `pages` has a link to the notebook of each module."""
    return MARK.sub(lambda mark: "\n\n".join(entries(mark[1], mark[2].split(), pages)), text)
