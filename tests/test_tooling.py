"""The lock file, the workflows, and the commands that an nbdev user runs by habit."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from configparser import ConfigParser
from importlib.metadata import distributions
from pathlib import Path

import api_reference
import check_docs
import pytest
import refresh
import site_address
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parent.parent


def pins(python):
    """The locked version of each package, on this version of Python."""
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    environment = {"python_full_version": python, "python_version": python.rpartition(".")[0]}
    return {
        canonicalize_name(pin.name): str(pin.specifier).removeprefix("==")
        for pin in (Requirement(line) for line in lines if line and not line.startswith("#"))
        if pin.marker is None or pin.marker.evaluate(environment)
    }


def test_every_requirement_has_a_floor_and_is_locked_within_its_range():
    settings, locked = ConfigParser(), pins("3.12.0")
    settings.read(ROOT / "settings.ini", encoding="utf-8")
    for extra in ("", "book_", "teach_", "parquet_", "ctranslate2_", "pretrained_"):
        for wanted in map(Requirement, settings["DEFAULT"][f"{extra}requirements"].split()):
            assert locked[canonicalize_name(wanted.name)] in wanted.specifier
            assert ">=" in str(wanted.specifier), wanted.name


@pytest.mark.parametrize(
    ("python", "unbuilt"),
    [
        ("3.11.0", {"soupsieve"}),
        ("3.11.4", {"soupsieve"}),
        ("3.11.5", set()),
        ("3.14.1", {"networkx"}),
        ("3.15.0", {"torch", "numpy", "contourpy"}),
    ],
)
def test_the_lock_holds_only_what_a_python_can_install(python, unbuilt):
    locked = pins(python)
    assert pins("3.12.0").keys() - locked.keys() == unbuilt
    for installed in distributions():
        about = installed.metadata
        if locked.get(canonicalize_name(about["Name"])) == about["Version"]:
            assert python in SpecifierSet(about.get("Requires-Python", "")), about["Name"]


def test_every_name_on_the_api_page_exists_and_is_described():
    page = api_reference.fill((ROOT / "nbs/manual/api.qmd").read_text("utf-8"), defaultdict(str))
    assert "<!-- api" not in page and "Translator.translate(" in page
    described = re.findall(r"^### (\w+) .*?\n```\n\n(.?)", page, re.M | re.S)
    assert [name for name, first in described if not first.strip()] == []


@pytest.mark.parametrize(
    ("given", "site", "colab"),
    [
        (["https://github.com/Owner/book.git"], "https://owner.github.io/book", True),
        (["https://github.com/Owner/book/", "https://example.org"], "https://example.org/", True),
        (["https://example.org/Owner/book"], "/", False),
    ],
)
def test_an_address_reaches_the_settings_the_cell_and_the_link(given, site, colab, monkeypatch):
    from transformer_scratch.practice import workbooks

    parser = ConfigParser()
    parser.read_string(site_address.with_address(site_address.SETTINGS.read_text(), *given))
    settings = parser["DEFAULT"]
    assert settings["doc_host"] + settings["doc_baseurl"] == site
    monkeypatch.setitem(workbooks.book.SETTINGS, "git_url", "")
    assert site_address.colab_link("a.ipynb", workbooks.setup_code({})) == ""
    monkeypatch.setitem(workbooks.book.SETTINGS, "git_url", settings["git_url"])
    link = site_address.colab_link("further/a.ipynb", workbooks.setup_code({}))
    assert ("/github/Owner/book/blob/main/docs/further/a.ipynb" in link) == colab == bool(link)


@pytest.mark.parametrize("address", ["", "git@github.com:owner/book", 'https://a.org/"'])
def test_only_an_https_address_is_taken(address):
    with pytest.raises(SystemExit, match="REPOSITORY=https"):
        site_address.with_address("git_url =", address)


def test_nbdev_clean_would_change_no_notebook():
    notebooks = [p for p in (ROOT / "nbs").rglob("*.ipynb") if ".ipynb_checkpoints" not in p.parts]
    texts = {str(path): path.read_text(encoding="utf-8") for path in notebooks}
    unclean = [name for name, text in texts.items() if refresh.cleaned(text) != text]
    assert texts and not unclean, "Run `make export`."


def test_nbdevs_habits_leave_a_clean_checkout_clean(tmp_path):
    """On a project with our settings, one notebook, and a README that is older than it."""

    def run(*command):
        path = os.pathsep.join([str(Path(sys.executable).parent), *quarto, os.environ["PATH"]])
        done = subprocess.run(
            command, cwd=project, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    project, quarto = tmp_path / "project", [str(tmp_path)]
    (project / "nbs").mkdir(parents=True)
    for name in ("settings.ini", ".gitignore", "README.md", "nbs/_quarto.yml"):
        shutil.copy(ROOT / name, project / name)
    os.utime(project / "README.md", (0, 0))
    # A stand-in for Quarto, which puts what it is asked to render where nbdev collects it.
    (tmp_path / "quarto").write_text('#!/bin/sh\nmkdir -p docs && cp "$2" docs/README.md\n')
    (tmp_path / "quarto").chmod(0o755)
    shown = {"output_type": "stream", "name": "stdout", "text": ["<object at 0x7f00>\n"]}
    cell = {"cell_type": "code", "id": "a", "metadata": {"tags": []}, "execution_count": 1}
    notebook = {
        "cells": [cell | {"source": ["print(object())"], "outputs": [shown]}],
        "metadata": {"kernelspec": refresh.KERNEL},
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    (project / "nbs" / "index.ipynb").write_text(refresh.cleaned(json.dumps(notebook)))
    run("nbdev_export")
    run("git", "init", "--quiet")
    run("git", "add", "--all")
    staged, site = run("git", "status", "--porcelain"), check_docs.fingerprint(project)
    for habit in ("nbdev_prepare", "nbdev_readme"):  # the first runs nbdev_clean too
        run(habit)
        assert run("git", "status", "--porcelain") == staged, habit
    assert check_docs.fingerprint(project) == site
