"""`inerd coarse-tune` as a script, for python, deepspeed, torchrun or srun."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])  # Import from the checkout, and shadow no library.
    from inerd_train.cli import main

    main(["coarse-tune", *sys.argv[1:]])
