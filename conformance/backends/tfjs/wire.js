// The worker's end of the protocol: one line of JSON, then as many raw bytes as its `bytes` says.
"use strict";

const fs = require("node:fs");

const PROTOCOL = 1;
const ARRAY_TYPES = { float32: Float32Array, int32: Int32Array, bool: Uint8Array, complex64: Float32Array };
const READ_BYTES = 1 << 16;

const countElements = (shape) => shape.reduce((product, size) => product * size, 1);
const countValues = ({ dtype, shape }) => countElements(shape) * (dtype === "complex64" ? 2 : 1);

let pending = Buffer.alloc(0);

/** The next line, or null at the end of the input. */
function readLine() {
  let end;
  while ((end = pending.indexOf("\n")) < 0) {
    const chunk = Buffer.allocUnsafe(READ_BYTES);
    const count = fs.readSync(0, chunk);
    if (count === 0) return null;
    pending = Buffer.concat([pending, chunk.subarray(0, count)]);
  }
  const line = pending.toString("utf8", 0, end);
  pending = pending.subarray(end + 1);
  return line;
}

function readInto(values) {
  const bytes = new Uint8Array(values.buffer);
  let filled = pending.copy(bytes);
  pending = pending.subarray(filled);
  while (filled < bytes.length) {
    const count = fs.readSync(0, bytes, filled, bytes.length - filled, null);
    if (count === 0) throw new Error("the input ended inside a request");
    filled += count;
  }
  return values;
}

/** Strict JSON loses NaN, infinities and -0, so they come as strings that `Number` reads. */
function decodeAttribute(value) {
  if (Array.isArray(value)) return value.map(decodeAttribute);
  return ["NaN", "Infinity", "-Infinity", "-0.0"].includes(value) ? Number(value) : value;
}

/** The next request, or null at the end. Its inputs have `values` unless `hasUnsupportedDtype`. */
function readRequest() {
  const line = readLine();
  if (line === null) return null;
  const request = JSON.parse(line);
  request.hasUnsupportedDtype = request.inputs.some(({ dtype }) => !(dtype in ARRAY_TYPES));
  if (request.hasUnsupportedDtype) {
    readInto(new Uint8Array(request.bytes));
    return request;
  }
  for (const input of request.inputs) {
    input.values = readInto(new ARRAY_TYPES[input.dtype](countValues(input)));
  }
  for (const name in request.attrs) request.attrs[name] = decodeAttribute(request.attrs[name]);
  return request;
}

function sendMessage(header, payload = new Uint8Array()) {
  const line = Buffer.from(`${JSON.stringify({ ...header, bytes: payload.length })}\n`);
  fs.writeFileSync(1, Buffer.concat([line, payload]));
}

function sendOutput({ dtype, shape, values }) {
  if (!shape.every((size) => Number.isInteger(size) && size >= 0)) {
    sendMessage({ status: "negative-shape", message: `returned the shape [${shape.join(", ")}]` });
  } else if (values.length !== countValues({ dtype, shape })) {
    const message = `returned a tensor whose data does not fit its shape: ${values.length} values`;
    sendMessage({ status: "error", message: `${message} for [${shape.join(", ")}]` });
  } else {
    // Some kernels keep an int32 result in a Float32Array.
    sendMessage({ status: "ok", dtype, shape }, new Uint8Array(new ARRAY_TYPES[dtype](values).buffer));
  }
}

/** Converts an input of a request. A complex one has interleaved real and imaginary parts. */
function createTensor(tf, { dtype, shape, values }) {
  if (dtype !== "complex64") return tf.tensor(values, shape, dtype);
  const createPart = (parity) => tf.tensor(values.filter((_, i) => i % 2 === parity), shape);
  return tf.complex(createPart(0), createPart(1));
}

module.exports = { PROTOCOL, countElements, createTensor, readRequest, sendMessage, sendOutput };
