import { createRequire } from "node:module";

const { Sandbox } = createRequire(`${process.argv[2]}/`)("@e2b/code-interpreter");
const sandbox = await Sandbox.create("base", { metadata: { by: "node" } });
await sandbox.files.write([{ path: "a/one", data: "1" }, { path: "a/two", data: new Blob(["2"]) }]);
const { promise: changed, resolve } = Promise.withResolvers();
const watcher = await sandbox.files.watchDir("a", resolve);
const command = await sandbox.commands.run("cat a/*; touch a/three");
const seen = {
  stdout: command.stdout,
  changed: (await changed).name,
  listed: (await sandbox.files.list("a")).length,
  value: (await sandbox.runCode("6 * 7", { language: "js" })).text,
  signed: await (await fetch(await sandbox.downloadUrl("a/one"))).text(),
  found: (await Sandbox.list({ query: { metadata: { by: "node" } } }).nextItems()).length,
};
await watcher.stop();
await sandbox.kill();
console.log(JSON.stringify({ ...seen, running: await sandbox.isRunning() }));
