"""Train DR-Net: its dehazing stage and, given --refine_hazy and --refine_clear, its refinement.

    python -m drnet.train --data=PATH --workdir=DIR [--flagfile=FILE] [flags]

Running the same command again resumes from the workdir's checkpoint.
"""

from dehazing.training import command
from drnet.config import Config

if __name__ == "__main__":
    command.run(Config, "drnet.stages:train_stages", __doc__)
