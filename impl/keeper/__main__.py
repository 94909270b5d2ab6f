"""`python -I -S __main__.py DIRECTORY` is the keeper, with the agent's socket as standard input.

Without a directory it is the keeper's forker, and with `--exec` the parent of an `alloc exec`.
"""

import importlib
import os
import sys

if __name__ == "__main__":
    # Under -S no installed package can be found, so this folder is imported as a top-level one.
    sys.path.append(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    if sys.argv[1:] == ["--exec"]:
        importlib.import_module("keeper.exec_parent").main()
    elif len(sys.argv) > 1:
        importlib.import_module("keeper.server").main(sys.argv[1])
    else:
        importlib.import_module("keeper.forker").main()
