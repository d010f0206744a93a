"""Train the guided pix2pix.

    python -m guided_pix2pix.train --data=PATH --workdir=DIR [--flagfile=FILE] [flags]

Running the same command again resumes from the workdir's checkpoint.
"""

from dehazing.training import command
from guided_pix2pix.config import Config

if __name__ == "__main__":
    command.run(Config, "guided_pix2pix.steps:train", __doc__)
