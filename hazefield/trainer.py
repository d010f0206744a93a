"""hazefield's training step, on a batch that mixes several sources."""

import functools
from typing import NamedTuple

import keras
import tensorflow as tf

from dehazing.imaging.pixels import lerp
from dehazing.training import loop
from dehazing.training.checkpoints import Values, Variables
from dehazing.training.data import transforms
from dehazing.training.data.config import split_list
from dehazing.training.data.mixture import Mixture, supervised_kinds
from dehazing.training.data.source import Source
from dehazing.training.data.sources import PhotoSource
from dehazing.training.nn.filters import compute_channel_mean
from dehazing.training.nn.optimizer import minimize
from dehazing.training.nn.tensors import Tensors
from dehazing.training.synthesis.batch import TrainingBatch
from dehazing.training.synthesis.degradations import degrade_images
from dehazing.training.synthesis.overlays import add_border, add_caption
from dehazing.training.synthesis.rng import StatelessRng
from dehazing.training.trainer import Trainer
from hazefield import consistency, gate
from hazefield.backbone_weights import load_imagenet_weights
from hazefield.config import Config
from hazefield.losses import compute_strength_loss, compute_supervised_losses
from hazefield.migrations import add_missing_values
from hazefield.networks import FINAL_HEAD_NAME, build_network, build_training_network
from hazefield.prior_inputs import PriorInputs
from hazefield.priors import compute_prior_losses
from hazefield.sources import GRAPHICS_NAME, HazeFreeSource, RealHazeSource

MIN_CROP_FRACTION = 0.5  # Of each side.
# For a stride of n, every nth image of the source also gets a small copy.
SMALL_COPY_STRIDES: dict[type[Source], int] = {PhotoSource: 4, RealHazeSource: 1}
# Synthetic haze fills most of a batch, but real photos should determine the gate's threshold.
GATE_SOURCE_WEIGHTS: dict[type[Source], float] = {RealHazeSource: 6.0, HazeFreeSource: 6.0}
STRENGTH_LOSS_WEIGHT = 0.005
SMALL_COPY_PREFIX = "small_"
CROPPED_GROUP = "cropped"


class StepInputs(NamedTuple):
    """One step's samples, and the groups of images that the network receives.

    Each source has a group under its name, and may have one of small copies under that name with
    `SMALL_COPY_PREFIX`. `CROPPED_GROUP` holds the crops of the real hazy photos.
    """

    samples: dict[type[Source], TrainingBatch]
    label_weights: dict[type[Source], tf.Tensor]  # N×1×1×1, from `gate.label_haze`.
    images: Tensors  # N×S×S×3 in [0, 1], by group.
    labels: Tensors  # N×1×1×1, by group: 1 for hazy images and 0 for clear ones.
    crop: consistency.RandomCrop | None  # None without real hazy photos.


class FieldTrainer(Trainer[Config]):
    """Trains the field and the gate on synthetic haze, real pairs, and photos without a target."""

    name = "hazefield"

    def __init__(self, config: Config) -> None:
        transform = transforms.make_resized_crop_transform(config.size, MIN_CROP_FRACTION)
        source_specs = supervised_kinds(config)
        source_specs[RealHazeSource] = (split_list(config.unpaired), config.unpaired_weight)
        haze_free_names = [GRAPHICS_NAME, *split_list(config.haze_free)]
        source_specs[HazeFreeSource] = (haze_free_names, config.haze_free_weight)
        super().__init__(config, Mixture(config, transform, source_specs))
        self._training_network = build_training_network(self.network)

    def build_network(self) -> keras.Model:
        """Build the network of the current file format."""
        return build_network(self.config)

    def initialize_weights(self) -> None:
        """Load the backbone's ImageNet weights."""
        load_imagenet_weights(self.network.get_layer("backbone"), self.config.backbone_weights)

    def migrate_values(self, values: Values, version: int, variables: Variables) -> Values:
        """Return `values`, with those of `variables` that format `version` lacks."""
        return add_missing_values(values, version, variables)

    def interface(self) -> dict[str, object]:
        """Return the model file's `interface`."""
        return {"kind": "field", "size": self.config.size}

    def step(self, batch: Tensors, rng: StatelessRng, step_index: tf.Tensor) -> Tensors:
        """Update the network on one batch, and return the scalar loss terms.

        Each term is prefixed with its source's name, and weighted by its fraction of the batch.
        """
        inputs = self._prepare_inputs(batch, rng)
        batch_size = sum(self.data.counts.values())
        terms: Tensors = {}
        with tf.GradientTape() as tape:
            outputs = self._predict_groups(inputs.images, inputs.labels)
            for source in inputs.samples:
                source_terms = {
                    **self._compute_field_losses(inputs.samples[source], outputs[source.name]),
                    **self._compute_gate_losses(source, inputs, outputs[source.name]),
                    **self._compute_consistency_losses(source, inputs, outputs),
                }
                batch_fraction = self.data.counts[source] / batch_size
                for name, value in source_terms.items():
                    terms[f"{source.name}_{name}"] = batch_fraction * value
            terms["total"] = tf.add_n(list(terms.values()))
        return terms | minimize(self.optimizer, self.network, tape, terms["total"])

    def _prepare_inputs(self, batch: Tensors, rng: StatelessRng) -> StepInputs:
        """Synthesize, augment and label the samples, and add their small copies and crops."""
        samples_by_source = {}
        label_weights = {}
        images = {}
        labels = {}
        for source, samples in self.data.synthesize(batch, rng).items():
            source_rng = rng.fork(self.data.counts[source])
            samples = self._desaturate_randomly(samples, source_rng)
            samples_by_source[source] = samples
            images[source.name] = self._distort_images(source, samples.hazy, source_rng)
            labels[source.name], label_weights[source] = gate.label_haze(samples)
            if source in SMALL_COPY_STRIDES:
                stride = SMALL_COPY_STRIDES[source]
                group = SMALL_COPY_PREFIX + source.name
                images[group] = consistency.make_small_copies(images[source.name][::stride], rng)
                labels[group] = labels[source.name][::stride]
        crop = None
        if RealHazeSource in samples_by_source:
            crop = consistency.RandomCrop(samples_by_source[RealHazeSource].hazy, rng)
            images[CROPPED_GROUP] = crop(images[RealHazeSource.name])
            labels[CROPPED_GROUP] = labels[RealHazeSource.name]
        return StepInputs(samples_by_source, label_weights, images, labels, crop)

    def _desaturate_randomly(self, samples: TrainingBatch, rng: StatelessRng) -> TrainingBatch:
        """Convert each sample and its target to monochrome, with `monochrome_probability`."""
        selection_mask = rng.bernoulli(self.config.monochrome_probability)

        def desaturate_selected(images: tf.Tensor) -> tf.Tensor:
            return lerp(images, compute_channel_mean(images), selection_mask)

        hazy = desaturate_selected(samples.hazy)
        target = None if samples.target is None else desaturate_selected(samples.target)
        return samples._replace(hazy=hazy, target=target)

    def _distort_images(
        self, source: type[Source], images: tf.Tensor, rng: StatelessRng
    ) -> tf.Tensor:
        """Distort the network's input. The losses apply its field to the undistorted images."""
        if source is RealHazeSource:
            return degrade_images(images, rng, self.config)
        if source in (PhotoSource, HazeFreeSource):
            bordered = add_border(images, self.config.border_share, rng)
            return add_caption(bordered, self.config.caption_share, rng)
        return images

    def _predict_groups(self, images: Tensors, labels: Tensors) -> dict[str, Tensors]:
        """Compute each group's outputs in one batch, with the gate open where `labels` are 1."""
        all_images = tf.concat(list(images.values()), axis=0)
        all_labels = tf.concat([labels[group] for group in images], axis=0)
        outputs = self._training_network(all_images, training=True)
        outputs["gate_output"] = tf.cast(outputs["gate_output"], tf.float32)
        outputs |= self.network.get_layer(FINAL_HEAD_NAME).call(
            outputs.pop("detail"),
            outputs.pop("local_logits"),
            outputs["overall_logits"],
            gate.force_gate_open(outputs["gate_output"], all_labels),
        )

        group_sizes = [group_images.shape[0] for group_images in images.values()]
        outputs_by_group: dict[str, Tensors] = {group: {} for group in images}
        for name, output in outputs.items():
            for group, group_output in zip(images, tf.split(output, group_sizes), strict=True):
                outputs_by_group[group][name] = group_output
        return outputs_by_group

    def _compute_field_losses(self, samples: TrainingBatch, outputs: Tensors) -> Tensors:
        """Compute the supervised losses, or the priors if the samples have no target."""
        if samples.target is not None:
            return compute_supervised_losses(samples, outputs, self.config)
        terms = compute_prior_losses(PriorInputs(samples.hazy, outputs, samples.far_ground))
        return {name: self.config.prior_weight * value for name, value in terms.items()}

    def _compute_gate_losses(
        self, source: type[Source], inputs: StepInputs, outputs: Tensors
    ) -> Tensors:
        """Compute the losses on the two factors of the whole field: the gate and the strength."""
        labels = inputs.labels[source.name]
        label_weights = inputs.label_weights[source]
        gate_weight = self.config.gate_weight * GATE_SOURCE_WEIGHTS.get(source, 1.0)
        gate_loss = gate.compute_gate_loss(outputs["gate_output"], labels, label_weights)
        strength_loss = compute_strength_loss(outputs["overall_logits"], labels * label_weights)
        return {"gate": gate_weight * gate_loss, "strength": STRENGTH_LOSS_WEIGHT * strength_loss}

    def _compute_consistency_losses(
        self, source: type[Source], inputs: StepInputs, outputs_by_group: dict[str, Tensors]
    ) -> Tensors:
        """Compare the source's fields with those of its small copies and crops, if it has any."""
        samples = inputs.samples[source]
        field = outputs_by_group[source.name]
        terms = {}
        if source in SMALL_COPY_STRIDES:
            small_copy_field = outputs_by_group[SMALL_COPY_PREFIX + source.name]
            scale_loss = consistency.compute_scale_consistency_loss(
                samples, field, small_copy_field, SMALL_COPY_STRIDES[source]
            )
            terms["scale_consistency"] = self.config.size_weight * scale_loss
        if source is RealHazeSource and inputs.crop is not None:
            framing_loss = consistency.compute_framing_consistency_loss(
                samples.hazy, field, outputs_by_group[CROPPED_GROUP], inputs.crop
            )
            terms["framing_consistency"] = self.config.framing_weight * framing_loss
        return terms


train = functools.partial(loop.train, FieldTrainer)
