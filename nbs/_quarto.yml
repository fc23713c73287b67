# The site's settings. Build it with `make docs`, which runs scripts/build_docs.py.
project:
  type: website
  resources: [site/katex/**, site/fonts/**]

website:
  title: transformer-scratch
  favicon: site/icon.svg
  page-navigation: true
  bread-crumbs: true
  search: {location: sidebar, type: overlay}
  sidebar:
    style: docked
    collapse-level: 1 # every section is folded, so the course stands outside them
    contents: # Patterns, so that a new page finds its own place. A folder becomes a section.
      - {text: Home, href: index.ipynb}
      - tour.ipynb
      - text: The course
      - "[0-9]*.ipynb"
      - section: Further
        contents:
          - further/debugging.ipynb
          - further/lstm.ipynb
          - further/optimizers.ipynb
          - further/significance.ipynb
          - further/cache.ipynb
          - further/speed.ipynb
          - further/compression.ipynb
          - further/scale.ipynb
          - further/modern.ipynb
          - further/language_model.ipynb
          - further/pretrained.ipynb
          - further/*
      - section: Manual
        contents:
          - manual/running.*
          - manual/practice.*
          - manual/teaching.*
          - manual/glossary.*
          - manual/bibliography.*
          - manual/python.*
          - manual/change-the-model.*
          - manual/commands.*
          - manual/pasted-text.*
          - manual/published-models.*
          - manual/recipes.*
          - manual/own-data.*
          - manual/corpora.*
          - manual/formats.*
          - manual/bundled-model.*
          - manual/live-page.*
          - manual/performance.*
          - manual/api.*
          - manual/contributing.*
          - manual/*
      - section: Toolkit
        contents:
          - toolkit/index.ipynb
          - toolkit/corpora
          - toolkit/translator
          - toolkit/runs
          - toolkit/figures
          - toolkit/practice
          - toolkit/*

execute:
  enabled: false # pages show the outputs stored in the notebooks

lang: en-GB

format:
  html:
    theme: [default, site/theme.scss]
    css: site/fonts/fonts.css
    syntax-highlighting: github
    html-math-method: {method: katex, url: /site/katex/}
    html-table-processing: none
    toc: true
    toc-depth: 2
    code-overflow: scroll
    grid: {sidebar-width: 270px, body-width: 900px, margin-width: 190px, gutter-width: 1.4rem}
