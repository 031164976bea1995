// Gather, scatter and slicing ops.
"use strict";

const { INT32_INDICES, excludeComplex } = require("../limits");

const MASKS = ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"];

module.exports = (tf) => ({
  gather: {
    kernels: ["GatherV2"],
    unsupported: { ...INT32_INDICES, ...excludeComplex("GatherV2") },
    run: ({ axis, batch_dims }, x, indices) => tf.gather(x, indices, axis, batch_dims),
  },
  gather_nd: {
    kernels: ["GatherNd"],
    unsupported: {
      ...INT32_INDICES,
      ...excludeComplex("GatherNd"),
      "tf.gatherND selects nothing from an empty input": { empty_input: true },
    },
    run: (_, x, indices) => tf.gatherND(x, indices),
  },
  scatter_nd: {
    kernels: ["ScatterNd"],
    unsupported: {
      ...INT32_INDICES,
      ...excludeComplex("ScatterNd"),
      "tf.scatterND reads indices of rank 1 as a list of vectors": { indices_rank: 1 },
    },
    run: ({ shape }, indices, updates) => tf.scatterND(indices, updates, shape),
  },
  strided_slice: {
    kernels: ["StridedSlice"],
    unsupported: excludeComplex("StridedSlice"),
    run: ({ begin, end, strides, ...masks }, x) =>
      tf.stridedSlice(x, begin, end, strides, ...MASKS.map((name) => masks[name])),
  },
});
