"""`python -m explainer` is the `explainer` command."""

import sys

from explainer.cli import main

if __name__ == "__main__":
    sys.exit(main())
