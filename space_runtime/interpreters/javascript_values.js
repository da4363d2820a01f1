// Values and errors as results.
"use strict";
const { Buffer } = require("buffer");
const util = require("util");

const MAX_TEXT = 100_000;

function asJson(value) {
  const plain = Array.isArray(value) || (value && Object.getPrototypeOf(value) === Object.prototype);
  try {
    const text = plain && JSON.stringify(value);
    return text && text.length <= MAX_TEXT ? { "application/json": JSON.parse(text) } : {};
  } catch {
    return {};
  }
}

/** With a MIME `type`, the value is its content: text, bytes or, for JSON, anything. */
exports.describe = (value, type) => {
  if (!type) return { "text/plain": util.inspect(value, { depth: 4, maxStringLength: MAX_TEXT }), ...asJson(value) };
  const bytes = ArrayBuffer.isView(value) && Buffer.from(value.buffer, value.byteOffset, value.byteLength);
  return { "text/plain": `<${type}>`, [type]: bytes ? bytes.toString(/^text|xml$/.test(type) ? "utf8" : "base64") : value };
};

exports.describeError = (error) => {
  if (!(error instanceof Error || util.types.isNativeError(error))) {
    return { name: "Error", message: util.format(error).slice(0, MAX_TEXT), traceback: "" };
  }
  const ours = (line) => /^\s+at /.test(line) && (line.includes(__dirname) || line.includes("node:"));
  const traceback = String(error.stack ?? "").split("\n").filter((line) => !ours(line)).join("\n");
  return {
    name: String(error.name).slice(0, 200),
    message: String(error.message).slice(0, MAX_TEXT),
    traceback: traceback.slice(0, MAX_TEXT),
  };
};
