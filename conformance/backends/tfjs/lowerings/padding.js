// The three paddings. TensorFlow.js pads only edges, with a value that is a JavaScript number.
"use strict";

const { excludeComplex } = require("../limits");
const { countElements } = require("../wire");

/** Returns the slice (`first`, `count`) of an axis of length `n` that is kept, and its padding. */
function resolveCrop(n, low, high, step) {
  const size = low + Math.max((n - 1) * step + 1, 0) + high;
  const countBefore = (position) => Math.min(Math.max(Math.ceil((position - low) / step), 0), n);
  const [first, count] = [countBefore(0), countBefore(size) - countBefore(0)];
  if (count === 0) return { first: 0, count, edges: [size, 0] };
  const start = low + first * step;
  return { first, count, edges: [start, size - 1 - start - (count - 1) * step] };
}

module.exports = (tf, backend) => {
  // The wasm kernel caches an operator per padding value, and NaN and -0 find another value's.
  // After a first ordinary pad, they always do, and no case's result depends on those before it.
  if (backend === "wasm") tf.tidy(() => void tf.pad(tf.tensor([1]), [[1, 0]], 0));

  const readScalar = (tensor) => tensor.dataSync()[0];

  function dilate(x, value, dilations) {
    const shape = [...x.shape];
    dilations.forEach((factor, axis) => {
      const size = shape[axis];
      if (factor === 1 || size <= 1) return;
      const [outer, inner] = [countElements(shape.slice(0, axis)), countElements(shape.slice(axis + 1))];
      const gap = (factor - 1) * inner;
      const padded = tf.pad(tf.reshape(x, [outer * size, inner]), [[0, 0], [0, gap]], value);
      const length = size * factor * inner;
      shape[axis] = (size - 1) * factor + 1;
      const rows = tf.slice(tf.reshape(padded, [outer, length]), [0, 0], [outer, length - gap]);
      x = tf.reshape(rows, [...shape]);
    });
    return x;
  }

  /** Cropping last could take a tensor many times larger than the input or the result. */
  function pad(x, value, { low, high, interior }) {
    const steps = interior.map((gap) => gap + 1);
    const axes = x.shape.map((n, axis) => resolveCrop(n, low[axis], high[axis], steps[axis]));
    if (Math.min(...low, ...high) < 0) {
      x = tf.slice(x, axes.map(({ first }) => first), axes.map(({ count }) => count));
    }
    return tf.pad(dilate(x, value, steps), axes.map(({ edges }) => edges), value);
  }

  const shared = {
    kernels: ["PadV2", "Reshape", "Slice"],
    validates: [],
    unsupported: {
      "tf.pad takes no scalar": { rank: 0 },
      "tf.pad takes a real padding value": { dtype: "complex64" },
    },
  };
  return {
    pad: {
      ...shared,
      composed: "interior padding and cropping take reshape, pad and slice",
      run: (attrs, x, value) => pad(x, readScalar(value), attrs),
    },
    dilate: {
      ...shared,
      how: "composed",
      composed: "reshape, pad and slice for each dilated axis",
      run: ({ dilations }, x, value) => dilate(x, readScalar(value), dilations),
    },
    mirror_pad: {
      kernels: ["MirrorPad"],
      unsupported: { "tf.mirrorPad takes no scalar": { rank: 0 }, ...excludeComplex("MirrorPad") },
      run: ({ low, high, mode }, x) =>
        tf.mirrorPad(x, low.map((before, axis) => [before, high[axis]]), mode),
    },
  };
};
