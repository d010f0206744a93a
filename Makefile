PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
COMMA := ,
# These files record that the packages are installed.
INSTALL_MARKER := .venv/.installed
DETECTOR_MARKER := .venv/.detector
HAS_GPU := $(shell nvidia-smi --list-gpus 2>/dev/null | grep ^GPU)
EXTRAS := train,geo,ray,dev$(if $(HAS_GPU),$(COMMA)gpu)
TRAINERS := train-drnet train-pix2pix train-hazefield
EXPERIMENTS := results table1 transmission-ablation keypoints detection picture challenges \
	pix2pix-tables pix2pix-ablation
DATA_FLAG := $(if $(DATA),--data="$(DATA)")

.PHONY: install demo test lint bench tensorboard $(TRAINERS) $(EXPERIMENTS)

install: $(INSTALL_MARKER)

$(INSTALL_MARKER): setup.cfg pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$(EXTRAS)]'
	touch $@

$(DETECTOR_MARKER): $(INSTALL_MARKER)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[detection]'
	touch $@

demo: install
	$(BIN)/python -m dehazing.cli.demo

test: install
	$(BIN)/pytest --numprocesses=2 --dist=worksteal $(FLAGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: install
	$(BIN)/python experiments/benchmarks/bench_inference.py
	$(BIN)/python experiments/benchmarks/bench_files.py
	$(BIN)/python experiments/benchmarks/bench_scaling.py
	$(BIN)/python experiments/benchmarks/bench_raster.py
	$(BIN)/python experiments/benchmarks/bench_web_ui.py
	$(BIN)/python experiments/benchmarks/bench_preview_error.py
	$(BIN)/python experiments/benchmarks/bench_training.py
	$(BIN)/python experiments/benchmarks/bench_live.py

tensorboard: install
	TF_CPP_MIN_LOG_LEVEL=3 $(BIN)/tensorboard --logdir="$(or $(WORKDIR),runs)"

$(TRAINERS): train-%: install
	$(BIN)/python -m $(subst pix2pix,guided_pix2pix,$*).train $(DATA_FLAG) --workdir="$(or $(WORKDIR),runs/$*)" $(FLAGS)

# Each experiment runs its command with experiments/TARGET.flags.
table1: EXPERIMENT_COMMAND := $(BIN)/dehaze-eval
results pix2pix-tables: EXPERIMENT_COMMAND := $(BIN)/python experiments/score.py
transmission-ablation pix2pix-ablation: EXPERIMENT_COMMAND := $(BIN)/python experiments/ablation.py
keypoints: EXPERIMENT_COMMAND := $(BIN)/python experiments/keypoints.py
picture: EXPERIMENT_COMMAND := $(BIN)/python experiments/picture.py
detection: EXPERIMENT_COMMAND := $(BIN)/python experiments/detection.py
challenges: EXPERIMENT_COMMAND := $(BIN)/python experiments/challenges.py

detection: $(DETECTOR_MARKER)

# These scripts have no --data flag.
keypoints detection picture: DATA_FLAG :=

$(EXPERIMENTS): install
	$(EXPERIMENT_COMMAND) --flagfile=experiments/$@.flags $(DATA_FLAG) $(FLAGS)
