"""`python -I -S __main__.py DIRECTORY`, with the agent's socket as standard input."""

import importlib
import os
import sys

if __name__ == "__main__":
    # Under -S no installed package can be found, so this folder is imported as a top-level one.
    sys.path.append(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    importlib.import_module("keeper.server").main(sys.argv[1])
