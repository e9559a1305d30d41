"""`python -m jgalign`."""

import sys

from jgalign.cli.main import main

sys.exit(main())
