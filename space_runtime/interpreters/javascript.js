// JavaScript and TypeScript cells. V8's inspector runs them, which gives top-level await and a way to stop any loop.
"use strict";
// Named here, since a cell may declare globals of the same names.
const { Buffer, process, setImmediate } = globalThis;
const fs = require("fs");
const inspector = require("inspector");
const Module = require("module");
const net = require("net");
const path = require("path");
const readline = require("readline");
const { pathToFileURL } = require("url");
const util = require("util");
const { Worker } = require("worker_threads");
const { asScript } = require("./javascript_source.js");
const { describe, describeError } = require("./javascript_values.js");

const [REQUESTS, EVENTS, STOPS] = [3, 4, 5];
const MAX_RESULT_BYTES = 8 * 1024 * 1024;
const { stringify, parse } = JSON;

function send(event) {
  const line = Buffer.from(`${stringify(event)}\n`);
  if (line.length > MAX_RESULT_BYTES) {
    const note = `A result of ${line.length} bytes was left out. Write it to a file instead.`;
    return send({ type: "result", main: event.main, data: { "text/plain": note } });
  }
  for (let sent = 0; sent < line.length; ) sent += fs.writeSync(EVENTS, line, sent);
}

// Looks for packages from the working folder, and then among those of `npm install -g`.
const place = () => path.join(process.cwd(), "cell.js");
const requireHere = (name) => Module.createRequire(place())(name);

async function importHere(name, options) {
  const importer = new Module(place());
  importer._compile("module.exports = (name, options) => import(name, options)", place());
  try {
    return await importer.exports(name, options);
  } catch (error) {
    let found;
    try {
      found = Module.createRequire(place()).resolve(name);
    } catch {
      throw error;
    }
    if (error.code !== "ERR_MODULE_NOT_FOUND") throw error;
    return importer.exports(pathToFileURL(found).href, options);
  }
}

// V8's generator can't be seeded again, so forks would all draw the same numbers.
const pool = new Uint32Array(16384);
let drawn = pool.length;
Math.random = function random() {
  if (drawn === pool.length) {
    const source = fs.openSync("/dev/urandom");
    fs.readSync(source, pool);
    fs.closeSync(source);
    drawn = 0;
  }
  return ((pool[drawn++] >>> 5) * 2 ** 26 + (pool[drawn++] >>> 6)) / 2 ** 53;
};

const session = new inspector.Session();
session.connect();
let untold = "";
let held;
let cell = null;
let count = 0;

Object.defineProperties(globalThis, {
  __import: { value: importHere },
  __hold: { value: (value) => void (held = value) },
  __stopped: { value: () => setImmediate(finish, cell, new Error("The cell was stopped.")) },
  require: { value: Object.assign(requireHere, { resolve: (name) => Module.createRequire(place()).resolve(name) }), writable: true },
  display: {
    value: (value, type) => send({ type: "result", main: false, data: describe(value, type) }),
    writable: true,
  },
});

let globalId;
session.post("Runtime.evaluate", { expression: "globalThis" }, (_, { result }) => (globalId = result.objectId));

/** The value that one of the inspector's handles stands for. */
function valueOf({ objectId, value, unserializableValue }) {
  const call = { objectId: globalId, functionDeclaration: "(value) => __hold(value)" };
  session.post("Runtime.callFunctionOn", { ...call, arguments: [{ objectId, value, unserializableValue }] });
  return held;
}

function setVariables(values) {
  for (const [name, value] of Object.entries(values)) {
    if (value === null) delete process.env[name];
    else process.env[name] = value;
  }
}

function finish(which, ...thrown) {
  if (!cell || which !== cell) return;
  if (thrown.length) send({ type: "error", ...describeError(thrown[0]) });
  setVariables(cell.usual);
  cell = held = null;
  session.post("Runtime.releaseObjectGroup", { objectGroup: "cell" });
  send({ type: "done" });
}

/** What an earlier cell left running must not fail this one. Async hooks would tell exactly, but crash when a loop is stopped. */
function uncaught(error) {
  const { traceback, message } = describeError(error);
  if (cell && (traceback.includes(`cell-${count}:`) || !/cell-\d+:/.test(traceback))) return finish(cell, error);
  untold = `Uncaught, from an earlier cell: ${traceback || message}\n`;
  if (cell) tellUntold();
}

function tellUntold() {
  if (untold) process.stderr.write(untold);
  untold = "";
}

async function conclude(which, failure, reply, showsValue) {
  if (which !== cell) return;
  if (failure) throw new Error(failure.message);
  if (reply.exceptionDetails) throw valueOf(reply.exceptionDetails.exception ?? reply.result);
  let value = valueOf(reply.result);
  if (util.types.isPromise(value) && showsValue) value = await value;
  if (value !== undefined && showsValue && which === cell) send({ type: "result", main: true, data: describe(value) });
}

function run(request) {
  if ("SPACE_SESSION_ID" in request.changed_env) drawn = pool.length;
  setVariables(request.changed_env);
  const which = (cell = { usual: Object.fromEntries(Object.keys(request.env).map((name) => [name, process.env[name] ?? null])) });
  setVariables(request.env);
  tellUntold();
  try {
    const { script, showsValue } = asScript(request.code, request.typescript, requireHere);
    const expression = `${script}\n//# sourceURL=cell-${++count}`;
    session.post("Runtime.evaluate", { expression, replMode: true, awaitPromise: true, objectGroup: "cell" }, (failure, reply) =>
      conclude(which, failure, reply, showsValue).then(
        () => setImmediate(finish, which),
        (error) => finish(which, error),
      ),
    );
  } catch (error) {
    finish(which, error);
  }
}

// A thread of its own hears the order to stop, since this one may be in an endless loop.
const WATCHER = `
  const session = new (require("inspector").Session)();
  const { parentPort } = require("worker_threads");
  session.connectToMainThread();
  new (require("net").Socket)({ fd: ${STOPS}, writable: false }).on("data", () =>
    session.post("Runtime.terminateExecution", () => session.post("Runtime.evaluate", { expression: "void __stopped()" })),
  );
  parentPort.postMessage("ready");
`;

for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking?.(true);
process.on("SIGINT", () => {});
process.on("uncaughtException", uncaught);
process.on("unhandledRejection", uncaught);
process.execArgv.length = 0; // Programs that a cell forks must not get our flags.
new Worker(WATCHER, { eval: true }).once("message", () => {
  const requests = new net.Socket({ fd: REQUESTS, writable: false });
  readline.createInterface({ input: requests }).on("line", (line) => setImmediate(run, parse(line))).on("close", process.exit);
  send({ type: "ready" });
});
