"""The API reference as Markdown, read from the package's source without importing it."""

import ast
import sys
import textwrap
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).resolve().parent.parent / "transformer_scratch"
WIDTH = 96
Definition = tuple[str, ast.stmt]  # a module, and the statement in it that defines a name


@cache
def statements(module: str) -> list[ast.stmt]:
    """The source of a module such as "runs.records", of a sub-package, or of the top level, ""."""
    path = PACKAGE.joinpath(*module.split("."))
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return ast.parse(file.read_text(encoding="utf-8")).body


def defined_by(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.Assign | ast.AnnAssign):
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        return {name.id for name in ast.walk(target) if isinstance(name, ast.Name)}
    return {node.name} if isinstance(node, ast.FunctionDef | ast.ClassDef) else set()


def lenders(module: str, name: str) -> Iterator[str]:
    """Our modules from which `module` may take `name`: by an import, or through `lazily`."""
    package = module if PACKAGE.joinpath(*module.split(".")).is_dir() else module.rpartition(".")[0]
    for node in statements(module):
        if isinstance(node, ast.ImportFrom) and name in (alias.name for alias in node.names):
            relative = "." * node.level + (node.module or "")
            full = resolve_name(relative, full_name(package))
            if full.startswith(PACKAGE.name):
                yield full.removeprefix(PACKAGE.name).lstrip(".")
        elif isinstance(node, ast.Assign) and "__getattr__" in defined_by(node):
            yield from map(ast.literal_eval, node.value.args[0].keys)


def definition(module: str, name: str) -> Definition | None:
    """Where a name that `module` offers is written."""
    own = [(module, node) for node in statements(module) if name in defined_by(node)]
    lent = (definition(lender, name) for lender in lenders(module, name))
    return own[-1] if own else next(filter(None, lent), None)


def constant(module: str, name: str) -> Any:
    return ast.literal_eval(definition(module, name)[1].value)


def full_name(module: str) -> str:
    return f"{PACKAGE.name}.{module}".rstrip(".")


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


def anchors(module: str, name: str, taken: set[str]) -> str:
    """Anchors for a name under the earlier paths of its module, to which pages elsewhere link."""
    earlier = [old for old, new in constant("", "_MOVED").items() if f".{module}" in new]
    free = [anchor for old in earlier if (anchor := f"{old}.{name}") not in taken]
    taken.update(free)
    return "".join(f"[]{{#{anchor}}}" for anchor in free)


def module_entries(module: str, chapters: dict[str, str], taken: set[str]) -> Iterator[str]:
    """One module's section, with links to the notebooks that explain it."""
    public = {name: definition(module, name) for name in constant(module, "__all__")}
    if missing := [name for name, found in public.items() if not found]:
        sys.exit(f"{full_name(module)} offers {missing[0]}, whose source was not found.")
    title = module or PACKAGE.name
    homes = ", ".join(dict.fromkeys(chapters[home] for home, _ in public.values()))
    yield f"## {title} {{#{title}}}"
    yield f"`{full_name(module)}` is written and explained in {homes}."
    values = [node for _, node in public.values() if isinstance(node, ast.Assign | ast.AnnAssign)]
    if values:
        lines = (ast.unparse(node) for node in dict.fromkeys(values))
        yield "".join(f"[]{{#{title}.{name}}}" for name in public if public[name][1] in values)
        yield entry("\n".join(textwrap.shorten(line, WIDTH, placeholder=" ...") for line in lines))
    for name, (_, node) in public.items():
        if node not in values:
            yield anchors(module, name, taken)
            yield f"### {name} {{#{title}.{name}}}"
        if isinstance(node, ast.ClassDef):
            yield from class_entries(node)
        elif isinstance(node, ast.FunctionDef):
            yield entry(signature(node, name), node)


def reference(chapters: dict[str, str]) -> str:
    """The whole reference. `chapters` maps each module, in order, to a link to its notebook."""
    public = [module for module in chapters if "._" not in f".{module}"]
    public = sorted((module for module in public if constant(module, "__all__")), key=bool)
    titles = [module or PACKAGE.name for module in public]
    taken: set[str] = set()
    sections = [text for module in public for text in module_entries(module, chapters, taken)]
    return "\n\n".join(["", " · ".join(f"[{t}](#{t})" for t in titles), *sections]) + "\n"
