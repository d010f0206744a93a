import tensorflow as tf

from dehazing.training.synthesis.batch import TrainingBatch, concatenate_batches


def test_concatenation_aligns_density_with_its_images():
    pairs = TrainingBatch(hazy=tf.constant([1]), target=tf.constant([2]))
    scenes = TrainingBatch(hazy=tf.constant([3]), target=tf.constant([4]), density=tf.constant([5]))
    batch = concatenate_batches([pairs, scenes])
    assert batch.hazy.numpy().tolist() == [3, 1]
    assert batch.target.numpy().tolist() == [4, 2]
    assert batch.density.numpy().tolist() == [5]
    assert concatenate_batches([pairs]).density is None
