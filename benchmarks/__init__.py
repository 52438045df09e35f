"""Speed, memory and accuracy beside peers. Run one as ``python -m benchmarks.NAME``."""

import os
from pathlib import Path

#: The real recordings; docs/contributing.md gives the layout.
DATA = Path(os.environ.get("BCIBROAD_DATA", Path(__file__).parents[2] / "shared" / "data"))
