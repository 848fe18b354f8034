"""Lists the generated files, and fills the marked blocks of the manual's pages."""

import pathlib
import re

from reference import entry_points
from reference import python_api
from reference import schemas
from reference import setting_tables

ROOT = pathlib.Path(__file__).parents[1]
SCHEMAS = entry_points.PACKAGE / "schemas"
COMMAND = "scripts/test -s reference"

#: What writes each block, by the name in its first marker.
BLOCKS = entry_points.BLOCKS | python_api.BLOCKS | setting_tables.BLOCKS
_BLOCK = re.compile(r"<!-- generated: ([\w -]+)\b.*?<!-- end generated -->", re.DOTALL)


def _filled(match: re.Match[str]) -> str:
    start = f"<!-- generated: {match[1]}. Do not edit; run {COMMAND} -->"
    return "\n\n".join([start, *BLOCKS[match[1]](), "<!-- end generated -->"])


def stale() -> dict[pathlib.Path, str]:
    """Give the right text of each file that does not have it."""
    wanted = {page: _BLOCK.sub(_filled, page.read_text()) for page in ROOT.glob("docs/*.md")}
    wanted |= {SCHEMAS / name: text for name, text in schemas.files().items()}
    return {p: text for p, text in wanted.items() if not p.exists() or p.read_text() != text}
