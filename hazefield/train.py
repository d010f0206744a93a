"""Train hazefield.

    python -m hazefield.train --data=PATH --workdir=DIR [--flagfile=FILE] [flags]

Running the same command again resumes from the workdir's checkpoint.
"""

from dehazing.training import command
from hazefield.config import Config

if __name__ == "__main__":
    command.run(Config, "hazefield.trainer:train", __doc__)
