"""The same as `chipqa train`."""

import sys

from service.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
