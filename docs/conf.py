"""Builds the manual as a site. ``scripts/test -s reference`` writes its generated parts."""

import importlib.metadata

project = "saltext-ec2xacct"
release = importlib.metadata.version(project)
extensions = ["myst_parser"]
myst_heading_anchors = 3
html_theme = "furo"
html_show_copyright = False
