"""Sphinx configuration: sphinx-build -W docs docs/_build"""

import re

from docutils.utils import get_source_line

import sklearn_rational

project = "sklearn-rational"
release = sklearn_rational.__version__
copyright = "The sklearn-rational developers"
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build"]
templates_path = ["_templates"]
html_theme = "furo"
default_role = "literal"
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "filename_pattern": ".",
    "abort_on_example_error": True,
    "download_all_examples": False,
}


def escape_fitted_names(app, what, name, obj, options, lines):
    """Keep the fitted attribute in a shape such as (n_chains_, 2) from being read as a link."""
    if name.startswith("sklearn_rational"):
        lines[:] = [re.sub(r"(?<![.`\w])(n_\w+)_(?=[,)])", r"\1\\_", line) for line in lines]


def unlink_scikit_learn(app, env, node, text):
    """Inherited docstrings link to labels in scikit-learn's own manual; show those as text."""
    return text if "docstring of sklearn." in (get_source_line(node)[0] or "") else None


def setup(app):
    app.connect("autodoc-process-docstring", escape_fitted_names, priority=900)
    app.connect("missing-reference", unlink_scikit_learn)
