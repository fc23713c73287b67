"""Each page's place in the site's sidebar."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from execnb.nbio import read_nb


def title(notebook: Path) -> str:
    """The heading in a notebook's first cell."""
    return read_nb(notebook).cells[0].source.splitlines()[0].removeprefix("# ")


def link(stage: Path, page: str) -> dict[str, str]:
    """A link in the sidebar. A chapter shows the number that its file's name starts with."""
    if number := re.match(r"\d+[a-z]?", page):
        return {"href": page, "text": f"[{number[0]}]{{.file-number}} {title(stage / page)}"}
    return {"href": page}


def expand(items: list[Any], stage: Path, pages: list[str]) -> Iterator[dict[str, Any]]:
    """The sidebar's items without patterns. Each page is listed once, and added to `pages`."""
    for item in items:
        if isinstance(item, str):
            for path in sorted(stage.glob(item)):
                name = path.relative_to(stage).as_posix()
                if path.is_dir():
                    section = {"section": path.name, "contents": [f"{name}/index.*", f"{name}/*"]}
                    yield from expand([section], stage, pages)
                elif path.suffix in (".ipynb", ".qmd") and name not in pages:
                    yield from expand([link(stage, name)], stage, pages)
        elif "section" not in item:
            pages += [item["href"]] if "href" in item else []
            yield item
        elif contents := list(expand(item["contents"], stage, pages)):
            yield item | {"contents": contents}


def configure(stage: Path) -> list[str]:
    """Expand the sidebar's patterns in the copy of _quarto.yml, and return the pages in order."""
    config = yaml.safe_load((stage / "_quarto.yml").read_text(encoding="utf-8"))
    sidebar, pages = config["website"]["sidebar"], []
    sidebar["contents"] = list(expand(sidebar["contents"], stage, pages))
    for path in (*stage.rglob("*.ipynb"), *stage.rglob("*.qmd")):
        if (name := path.relative_to(stage).as_posix()) not in pages:
            sys.exit(f"nbs/{name} has no place in the sidebar: add it to nbs/_quarto.yml.")
    (stage / "_quarto.yml").write_text(yaml.safe_dump(config), encoding="utf-8")
    return pages
