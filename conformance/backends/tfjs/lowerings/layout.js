// Ops that repeat or rearrange whole axes.
"use strict";

const { excludeComplex } = require("../limits");

module.exports = (tf) => ({
  broadcast_to: {
    kernels: ["Tile", "Reshape"],
    validates: ["negative_size", "rank_too_low", "axis_mismatch"],
    unsupported: excludeComplex("Tile"),
    run: ({ shape }, x) => tf.broadcastTo(x, shape),
  },
  tile: {
    kernels: ["Tile"],
    unsupported: excludeComplex("Tile"),
    run: ({ multiples }, x) => tf.tile(x, multiples),
  },
  concat: {
    kernels: ["Concat"],
    unsupported: {
      "by design, tf.concat returns a lone input whatever the axis": {
        input_count: 1,
        invalid: "axis_out_of_range",
      },
    },
    run: ({ axis }, ...xs) => tf.concat(xs, axis),
  },
  transpose: {
    kernels: ["Transpose"],
    unsupported: { "tf.transpose takes no negative axis": { negative_axis: true } },
    run: ({ permutation }, x) => tf.transpose(x, permutation),
  },
  reverse: {
    kernels: ["Reverse"],
    unsupported: {
      ...excludeComplex("Reverse"),
      "by design, tf.reverse requires only that each axis is in range": { invalid: "repeated_axis" },
    },
    // The wasm kernel moves four bytes per element, which must not corrupt later cases.
    overruns: (x) => x.dtype === "bool",
    run: ({ axes }, x) => tf.reverse(x, axes),
  },
  depth_to_space: {
    kernels: ["DepthToSpace"],
    unsupported: { "tf.depthToSpace takes only float32": { dtype: { not: ["float32"] } } },
    run: ({ block_size }, x) => tf.depthToSpace(x, block_size),
  },
});
