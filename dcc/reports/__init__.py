"""What people read: HTML pages, charts, findings files and exports."""

import os

# Here, and without pathlib, because `dcc --help` needs the list and should import little.
TRANSLATIONS = os.path.join(os.path.dirname(__file__), "translations")
_FILES = map(os.path.splitext, sorted(os.listdir(TRANSLATIONS)))
LANGUAGES = ("en", *(code for code, suffix in _FILES if suffix == ".toml"))
