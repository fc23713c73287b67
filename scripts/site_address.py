"""The repository's address. `make address` runs this, to write it into settings.ini:

python scripts/site_address.py REPOSITORY [SITE]
"""

import re
import sys
from configparser import ConfigParser
from html import escape
from urllib.parse import urlsplit

from check_docs import ROOT

SETTINGS = ROOT / "settings.ini"
COLAB = "https://colab.research.google.com/github"
GITHUB = re.compile(r"https://github\.com/([\w.-]+)/([\w.-]+)")


def with_address(settings: str, repository: str, site: str = "") -> str:
    """The text of settings.ini with these addresses. On GitHub, the site's follows by itself."""
    for address in (repository, site or repository):
        if not re.fullmatch(r"https://[\w.:-]+(/[\w.~/-]*)?", address):
            sys.exit(f"{address!r} is no address like REPOSITORY=https://github.com/OWNER/NAME")
    repository = repository.rstrip("/").removesuffix(".git")
    if not site and (github := GITHUB.fullmatch(repository)):
        host = f"{github[1].lower()}.github.io"
        site = f"https://{host}/{github[2] * (github[2].lower() != host)}"
    parts = urlsplit(site)
    values = {
        "git_url": repository,
        "doc_host": site and f"https://{parts.netloc}",
        "doc_baseurl": parts.path.rstrip("/") or "/",
    }
    for key, value in values.items():
        settings = re.sub(rf"^{key} =.*", f"{key} = {value}".strip(), settings, flags=re.M)
    return settings


def colab_link(page: str, code: str) -> str:
    """A link that opens a page's notebook in Colab, if its set-up cell names a GitHub repository.

    Colab opens notebooks from no other host, and without the address the first cell would fail.
    """
    if not (found := re.search(rf'^REPOSITORY = "{GITHUB.pattern}"$', code, re.M)):
        return ""
    settings = ConfigParser()
    settings.read(SETTINGS, encoding="utf-8")
    place = f"{found[1]}/{found[2]}/blob/{settings['DEFAULT']['branch']}/docs/{page}"
    return f' (<a href="{COLAB}/{escape(place)}">Open in Colab</a>)'


if __name__ == "__main__":
    SETTINGS.write_text(with_address(SETTINGS.read_text("utf-8"), *sys.argv[1:]), "utf-8")
