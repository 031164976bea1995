"""Converts small models with random weights into the given directory, for the tests of `audit`."""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers


def build_segmenter(shape):
    image = keras.Input(shape)
    x = layers.Conv2D(4, 3, strides=2)(layers.ZeroPadding2D(1)(image))
    x = layers.Concatenate()([layers.UpSampling2D(2)(x), image])
    x = layers.UpSampling2D(3, interpolation="bilinear")(layers.Cropping2D(1)(x))
    model = keras.Model(image, layers.Resizing(9, 31, interpolation="nearest")(x))
    return tf.lite.TFLiteConverter.from_keras_model(model)


class Flow(tf.Module):
    @tf.function(input_signature=[tf.TensorSpec([None, 8, 6, 4])])
    def loop(self, x):
        def run_iteration(i, y):
            return i + 5e3, tf.pad(y, [[0, 0], [1, 1], [2, 0], [0, 0]], "REFLECT")[:, 2:, :-2]

        _, y = tf.while_loop(lambda i, y: tf.reduce_sum(y) + i < 1e4, run_iteration, (0.0, x))
        return tf.cond(
            tf.reduce_sum(y) > 0,
            lambda: tf.nn.depth_to_space(y, 2),
            lambda: tf.image.resize(y, tf.shape(y)[1:3] * 2)[..., :1],
        )

    @tf.function(input_signature=[tf.TensorSpec([None, 5]), tf.TensorSpec([3, 1], tf.int32)])
    def index(self, x, indices):
        rows = tf.transpose(x)
        return tf.scatter_nd(indices, tf.gather_nd(rows, indices), tf.shape(rows))


def main(directory):
    keras.utils.set_random_seed(0)
    int8 = build_segmenter((32, 32, 3))
    int8.optimizations = [tf.lite.Optimize.DEFAULT]
    int8.representative_dataset = lambda: [[np.random.rand(1, 32, 32, 3).astype("float32")]]
    int8.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    flow = Flow()
    tf.saved_model.save(flow, directory / "flow", {"loop": flow.loop, "index": flow.index})
    converters = {
        "int8": int8,
        "any_size": build_segmenter((None, None, 3)),
        "flow": tf.lite.TFLiteConverter.from_saved_model(str(directory / "flow")),
    }
    for name, converter in converters.items():
        (directory / f"{name}.tflite").write_bytes(converter.convert())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
