// The worker of tfjs-cpu and tfjs-wasm: node worker.js cpu|wasm DIRECTORY_WITH_NODE_MODULES
"use strict";

const fs = require("node:fs");
const { createRequire } = require("node:module");
const path = require("node:path");

const { PROTOCOL, createTensor, readRequest, sendMessage, sendOutput } = require("./wire");

const [backend, directory] = process.argv.slice(2);
const DTYPES = ["float32", "int32", "bool", "complex64"];
const NO_SUCH_DTYPE = "TensorFlow.js has no such dtype";

async function loadRuntime() {
  // Standard output carries the protocol.
  console.log = console.info = console.warn = console.error = (...parts) =>
    fs.writeFileSync(2, `${parts.join(" ")}\n`);
  // Older wasm builds take a global fetch to mean a browser, and give it a file's path.
  delete globalThis.fetch;
  const requireInstalled = createRequire(path.join(directory, "package.json"));
  const tf = requireInstalled("@tensorflow/tfjs-core");
  requireInstalled(`@tensorflow/tfjs-backend-${backend}`);
  if (!(await tf.setBackend(backend))) throw new Error(`the ${backend} backend did not load`);
  return tf;
}

function loadLowerings(tf) {
  const loweringsDirectory = path.join(__dirname, "lowerings");
  const files = fs.readdirSync(loweringsDirectory).filter((name) => name.endsWith(".js"));
  return Object.assign({}, ...files.map((name) => require(path.join(loweringsDirectory, name))(tf, backend)));
}

/** A release lacks an op if it has not registered every kernel that the lowering names. */
function buildHandshake(tf, lowerings) {
  const ops = {};
  const lacks = { dynamic_update_slice: "TensorFlow.js has no such op" };
  const dtypes = { [NO_SUCH_DTYPE]: { dtype: { not: DTYPES } } };
  if (!tf.getKernel("Complex", backend)) {
    dtypes[`the ${backend} backend has no complex tensors`] = { dtype: "complex64" };
  }
  for (const [op, { kernels, run, overruns, unsupported, ...support }] of Object.entries(lowerings)) {
    const missing = kernels.find((kernel) => !tf.getKernel(kernel, backend));
    if (missing) {
      lacks[op] = `this release has no ${missing} kernel`;
    } else {
      ops[op] = { ...support, unsupported: { ...dtypes, ...unsupported } };
    }
  }
  return { protocol: PROTOCOL, version: tf.version_core, ops, lacks };
}

function computeOutput(tf, lowering, { inputs, attrs }) {
  let output;
  // This frees every tensor of the case, also when it throws.
  tf.tidy(() => {
    const result = lowering.run(attrs, ...inputs.map((input) => createTensor(tf, input)));
    output = { dtype: result.dtype, shape: result.shape, values: result.dataSync() };
  });
  return output;
}

function truncateMiddle(text) {
  const kept = text.length > 4000 ? `${text.slice(0, 2000)} [...] ${text.slice(-2000)}` : text;
  return kept.toWellFormed();
}

function buildErrorReply(error) {
  // Emscripten's older abort() throws a string.
  if (error instanceof WebAssembly.RuntimeError || !(error instanceof Error)) {
    return { status: "crash", message: truncateMiddle(`trapped: ${error.message ?? error}`) };
  }
  const topFrame = error.stack.split("\n").find((line) => /^\s+at .*:\d+:\d+\)?$/.test(line));
  const status = topFrame?.includes(__dirname) ? "error" : "refused";
  return { status, message: truncateMiddle(`${error.name}: ${error.message}`) };
}

/** Answers a request, and returns whether the kernel may have written outside its output. */
function handleRequest(tf, lowering, request) {
  // No feature names the dtypes of all the operands of an invalid case.
  if (request.hasUnsupportedDtype && request.output === null) {
    sendMessage({ status: "unsupported", message: NO_SUCH_DTYPE });
    return false;
  }
  try {
    sendOutput(computeOutput(tf, lowering, request));
    return request.output === null || Boolean(lowering.overruns?.(...request.inputs));
  } catch (error) {
    const reply = buildErrorReply(error);
    sendMessage(reply);
    return reply.status === "crash" || Boolean(lowering.overruns?.(...request.inputs));
  }
}

/** Gives the wasm backend new memory, at a small part of the cost of a new process. */
async function reinstantiateBackend(tf) {
  const factory = tf.findBackendFactory(backend);
  // Its own cleanup would walk the damaged heap.
  tf.backend().dispose = () => {};
  tf.removeBackend(backend);
  // Each instance adds these, which would keep its memory alive.
  process.removeAllListeners("uncaughtException").removeAllListeners("unhandledRejection");
  tf.registerBackend(backend, factory);
  if (!(await tf.setBackend(backend))) throw new Error(`the ${backend} backend did not load again`);
}

async function main() {
  let tf;
  try {
    tf = await loadRuntime();
  } catch (error) {
    sendMessage({ protocol: PROTOCOL, error: String(error).split("\n")[0] });
    return;
  }
  let lowerings = loadLowerings(tf);
  sendMessage(buildHandshake(tf, lowerings));
  for (let request; (request = readRequest()); ) {
    if (handleRequest(tf, lowerings[request.op], request) && backend === "wasm") {
      await reinstantiateBackend(tf);
      lowerings = loadLowerings(tf);
    }
  }
}

main();
