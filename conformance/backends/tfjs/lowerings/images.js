// Ops that sample images.
"use strict";

const { INT32_INDICES } = require("../limits");

module.exports = (tf) => {
  /** NNAPI, too, turns a scale into a size before any kernel runs. */
  const computeTargetSize = (image, scale) =>
    scale.map((factor, i) => Math.floor(Math.fround(image.shape[1 + i] * Math.fround(factor))));

  const makeResizeLowering = (kernel, name) => ({
    kernels: [kernel, "Transpose"],
    composed: "NCHW adds transpose",
    // Its API also takes a single image of rank 3.
    validates: ["empty_image", "both_flags", "size_length", "size_not_positive"],
    run({ size, scale, layout, align_corners, half_pixel_centers }, x) {
      const image = layout === "NCHW" ? tf.transpose(x, [0, 2, 3, 1]) : x;
      const target = size ?? computeTargetSize(image, scale);
      const resized = tf.image[name](image, target, align_corners, half_pixel_centers);
      return layout === "NCHW" ? tf.transpose(resized, [0, 3, 1, 2]) : resized;
    },
  });

  return {
    resize_bilinear: makeResizeLowering("ResizeBilinear", "resizeBilinear"),
    resize_nearest: makeResizeLowering("ResizeNearestNeighbor", "resizeNearestNeighbor"),
    transform: {
      kernels: ["Transform"],
      validates: [
        ...["rank", "transforms_shape", "size_length", "size_not_positive"],
        ...["interpolation", "fill_mode"],
      ],
      unsupported: { "tf.image.transform takes only float32": { dtype: { not: ["float32"] } } },
      run: ({ interpolation, fill_mode, fill_value, output_shape }, x, transforms) =>
        tf.image.transform(x, transforms, interpolation, fill_mode, fill_value, output_shape),
    },
    crop_and_resize: {
      kernels: ["CropAndResize"],
      validates: [
        ...["rank", "empty_image", "boxes_dtype", "boxes_shape", "boxes_not_finite", "index_dtype"],
        ...["box_indices_shape", "index_out_of_range", "size_length", "size_not_positive", "method"],
      ],
      unsupported: INT32_INDICES,
      run: ({ crop_size, method, extrapolation_value }, x, boxes, indices) =>
        tf.image.cropAndResize(x, boxes, indices, crop_size, method, extrapolation_value),
    },
  };
};
