import sys

from space_portal.cli import main

sys.exit(main())
