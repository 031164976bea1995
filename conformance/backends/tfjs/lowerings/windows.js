// Convolutions and pools.
"use strict";

const FLOAT32_ONLY = { "TensorFlow.js convolves and pools only float32": { dtype: { not: ["float32"] } } };

/** TensorFlow's SAME padding of one axis, as [low, high]. */
function computeSamePadding(size, window, stride, dilation) {
  const total = Math.max((window - 1) * dilation - ((size - 1) % stride), 0);
  return [Math.floor(total / 2), Math.ceil(total / 2)];
}

module.exports = (tf) => {
  const activations = {
    none: (x) => x,
    relu: (x) => tf.relu(x),
    relu6: (x) => tf.relu6(x),
    relu_n1_to_1: (x) => tf.clipByValue(x, -1, 1),
  };

  /** Returns "valid" or "same" if that mode gives `padding`, and else the explicit NHWC form. */
  function getPadding({ padding, strides, dilations }, x, filters) {
    const same = [0, 1].map((i) =>
      computeSamePadding(x.shape[1 + i], filters.shape[1 + i], strides[i], dilations[i]),
    );
    if (padding.flat().every((amount) => amount === 0)) return "valid";
    return String(padding) === String(same) ? "same" : [[0, 0], ...padding, [0, 0]];
  }

  function conv2d(attrs, x, filters, bias) {
    const { strides, dilations, groups, activation } = attrs;
    const pad = getPadding(attrs, x, filters);
    let filter = tf.transpose(filters, [1, 2, 3, 0]);
    if (groups > 1) filter = tf.reshape(filter, [...filter.shape.slice(0, 2), groups, -1]);
    // A converted model has the fused kernels for relu and relu6, which also add the bias.
    if (activation === "relu" || activation === "relu6") {
      const convolve = groups > 1 ? tf.fused.depthwiseConv2d : tf.fused.conv2d;
      return convolve({ x, filter, strides, pad, dilations, bias, activation });
    }
    const convolve = groups > 1 ? tf.depthwiseConv2d : tf.conv2d;
    return activations[activation](tf.add(convolve(x, filter, strides, pad, "NHWC", dilations), bias));
  }

  const makePoolLowering = (kernel, name) => ({
    kernels: [kernel],
    composed: "a fused activation is a separate clamp",
    // Its API also takes a lone image of rank 3, and attributes with more entries.
    validates: ["window_below_one", "strides_below_one"],
    unsupported: FLOAT32_ONLY,
    run: ({ window, strides, padding, activation }, x) =>
      activations[activation](tf[name](x, window, strides, padding)),
  });

  return {
    conv2d: {
      kernels: ["Conv2D", "DepthwiseConv2dNative", "FusedConv2D", "FusedDepthwiseConv2D"],
      composed: "the filters are transposed; without relu or relu6, the bias is a separate add",
      validates: ["filter_rank", "strides_below_one", "dilations_below_one"],
      unsupported: {
        ...FLOAT32_ONLY,
        "TensorFlow.js has no grouped convolution": { grouping: "grouped" },
        "TensorFlow.js does not dilate the input": { dilates_input: true },
        "TensorFlow.js does not crop": { crops: true },
        "TensorFlow.js refuses strides together with dilations": {
          largest_stride: { min: 2 },
          dilates_window: true,
        },
      },
      run: conv2d,
    },
    max_pool2d: makePoolLowering("MaxPool", "maxPool"),
    average_pool2d: makePoolLowering("AvgPool", "avgPool"),
  };
};
