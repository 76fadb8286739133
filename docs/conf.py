"""Sphinx configuration: sphinx-build -W docs docs/_build"""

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
