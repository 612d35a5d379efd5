"""Sphinx's settings for the site that `make docs` builds from `docs/` and the docstrings."""

import os
import sys
from pathlib import Path

# Every public function is the same without the extension, so the site needs no compiler.
os.environ["LUCID_NATIVE"] = "0"
sys.path.insert(0, str(Path(__file__).parent))

from lucid import __version__

project = "Lucid"
version = release = __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx_copybutton", "reference"]

myst_heading_anchors = 3
smartquotes = False
highlight_language = "pycon"

add_module_names = False
autodoc_inherit_docstrings = False
autodoc_typehints = "none"
autodoc_use_type_comments = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"Lucid {version}"
html_static_path = ["style.css"]
html_css_files = ["style.css"]
html_copy_source = False
html_show_copyright = False
copybutton_prompt_text = r">>> |\.\.\. ?"
copybutton_prompt_is_regexp = True


def collapse_sidebar(app, page, template, context, doctree):
    """Open only the current page's branch. Copying all of them for each page doubles the build."""
    whole = context["toctree"]
    context["toctree"] = lambda **options: whole(**options | {"collapse": True})


def setup(app):
    app.connect("html-page-context", collapse_sidebar, priority=400)  # before the theme
