// Prints the part of a reproducer script that calls TensorFlow.js: the calls that a lowering makes for
// the one request on standard input. node program.js cpu|wasm DIRECTORY_WITH_NODE_MODULES
"use strict";

const fs = require("node:fs");
const { createRequire } = require("node:module");
const path = require("node:path");

const { createTensor, readRequest } = require("./wire");

const [backend, directory] = process.argv.slice(2);
console.log = console.info = console.warn = console.error = () => {};
delete globalThis.fetch;
const requireInstalled = createRequire(path.join(directory, "package.json"));
const tf = requireInstalled("@tensorflow/tfjs-core");
requireInstalled(`@tensorflow/tfjs-backend-${backend}`);

const names = new Map();
let lines = [];

function formatValue(value) {
  if (names.has(value)) return names.get(value);
  if (Array.isArray(value) || ArrayBuffer.isView(value)) {
    return `[${Array.from(value, formatValue).join(", ")}]`;
  }
  // An unrecorded call created it, so no equivalent script can be written.
  if (value instanceof tf.Tensor) process.exit(1);
  if (typeof value === "number") return Object.is(value, -0) ? "-0" : String(value);
  if (value?.constructor === Object) {
    const fields = Object.entries(value).map(([key, field]) => `${key}: ${formatValue(field)}`);
    return `{ ${fields.join(", ")} }`;
  }
  return String(JSON.stringify(value));
}

/** Returns a proxy of `namespace` that records each call without a callback argument. */
function makeRecordingProxy(namespace, prefix) {
  const get = (_, key) => {
    const member = namespace[key];
    if (member && typeof member === "object") return makeRecordingProxy(member, `${prefix}.${key}`);
    if (typeof member !== "function") return member;
    return (...args) => {
      if (args.some((value) => typeof value === "function")) return member(...args);
      const name = `t${lines.length + 1}`;
      lines.push(`const ${name} = ${prefix}.${key}(${args.map(formatValue).join(", ")});`);
      const result = member(...args);
      if (result instanceof tf.Tensor) names.set(result, name);
      return result;
    };
  };
  return new Proxy({}, { get });
}

/** The calls with which a file of lowerings prepares the backend are part of the script. */
function loadLowering(recorded, op) {
  const loweringsDirectory = path.join(__dirname, "lowerings");
  for (const name of fs.readdirSync(loweringsDirectory).filter((name) => name.endsWith(".js"))) {
    lines = [];
    const lowering = require(path.join(loweringsDirectory, name))(recorded, backend)[op];
    if (lowering) return lowering;
  }
}

tf.setBackend(backend).then(() => {
  const recorded = makeRecordingProxy(tf, "tf");
  const { op, inputs, attrs } = readRequest();
  const lowering = loadLowering(recorded, op);
  let result;
  try {
    result = formatValue(lowering.run(attrs, ...inputs.map((input) => createTensor(recorded, input))));
  } catch {
    // The script ends with the call that throws.
    result = `t${lines.length}`;
  }
  const packages = ["core", `backend-${backend}`].map((name) => `@tensorflow/tfjs-${name}`);
  const script = [
    `// npm install ${packages.map((name) => `${name}@${tf.version_core}`).join(" ")}`,
    ...(backend === "wasm" ? ["delete globalThis.fetch; // Older builds take it for a browser."] : []),
    `const tf = require("${packages[0]}");`,
    `require("${packages[1]}");`,
    `const ready = tf.setBackend("${backend}");`,
    "",
    "function run() {",
    ...[...lines, `return ${result};`].map((line) => `  ${line}`),
    "}",
  ];
  fs.writeFileSync(1, `${script.join("\n")}\n`);
});
