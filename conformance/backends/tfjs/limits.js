// Limits that several lowerings declare, each as a reason and the cases that it excludes.
"use strict";

const excludeComplex = (kernel) => ({ [`the ${kernel} kernel takes no complex64`]: { dtype: "complex64" } });
const INT32_INDICES = { "TensorFlow.js takes int32 indices": { index_dtype: { not: ["int32"] } } };

module.exports = { INT32_INDICES, excludeComplex };
