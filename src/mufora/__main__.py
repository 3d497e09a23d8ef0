import sys

from mufora.cli import main

sys.exit(main())
