// Matrix products.
"use strict";

module.exports = (tf, backend) => ({
  matmul: {
    kernels: ["BatchMatMul"],
    validates: ["rank", "depth_mismatch", "axis_mismatch"],
    unsupported:
      backend === "wasm" ? { "the wasm kernel takes only float32": { dtype: "int32" } } : {},
    run: ({ transpose_x, transpose_y }, x, y) => tf.matMul(x, y, transpose_x, transpose_y),
  },
});
