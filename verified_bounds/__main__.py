"""`python -m verified_bounds`."""

import sys

from verified_bounds.cli import main

sys.exit(main())
