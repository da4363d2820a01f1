// Turns a cell, which may be a module or TypeScript, into a script whose names outlive it. Lines keep their numbers.
"use strict";
const acorn = require("internal/deps/acorn/acorn/dist/acorn");

const OPTIONS = {
  ecmaVersion: "latest",
  allowAwaitOutsideFunction: true,
  allowImportExportEverywhere: true,
  allowHashBang: true,
};

/** The session's own compiler if it has one that can do this, or else the template's. */
function compiler(requireHere) {
  for (const name of ["typescript", "/usr/share/nodejs/typescript"]) {
    try {
      const found = requireHere(name);
      if (found.transpileModule) return found;
    } catch {}
  }
  return null;
}

function withoutTypes(code, typescript) {
  const keepImports = parseInt(typescript.version) >= 5 ? { verbatimModuleSyntax: true } : { preserveValueImports: true };
  const compilerOptions = { target: "esnext", module: "esnext", alwaysStrict: false, ...keepImports };
  const { outputText, diagnostics } = typescript.transpileModule(code, { compilerOptions, reportDiagnostics: true });
  const fault = diagnostics.find((each) => each.file);
  if (!fault) return outputText.replace(/^"use strict";\s*/, "").replace(/^export \{\};\s*$/m, "");
  const { line, character } = fault.file.getLineAndCharacterOfPosition(fault.start);
  throw new SyntaxError(`${typescript.flattenDiagnosticMessageText(fault.messageText, " ")} (${line + 1}:${character})`);
}

function importAsDeclaration(node, code) {
  const attributes = /\b(with|assert)\s*(\{[^}]*\})/.exec(code.slice(node.source.end, node.end));
  const module = `await __import(${node.source.raw}${attributes ? `, { ${attributes[1]}: ${attributes[2]} }` : ""})`;
  const bindings = node.specifiers.map(({ type, local, imported }) => {
    if (type === "ImportNamespaceSpecifier") return `${local.name} = ${module}`;
    return `{ ${JSON.stringify(imported?.name ?? imported?.value ?? "default")}: ${local.name} } = ${module}`;
  });
  return bindings.length ? `var ${bindings.join(", ")};` : `${module};`;
}

function* importCalls(root) {
  for (const waiting = [root]; waiting.length; ) {
    const node = waiting.pop();
    if (node.type === "ImportExpression") yield node;
    for (const child of Object.values(node).flat()) if (child?.type) waiting.push(child);
  }
}

function* edits(program, code) {
  for (let node of program.body) {
    if (node.type === "ImportDeclaration") {
      yield [node.start, node.end, importAsDeclaration(node, code)];
    } else if (node.type.startsWith("Export")) {
      yield [node.start, node.declaration?.start ?? node.end, ";"];
      node = node.declaration ?? node;
    }
    // So that a cell can be corrected and run again.
    if (node.type === "ClassDeclaration" && node.id) {
      yield [node.start, node.start, `var ${node.id.name} = `];
      yield [node.end, node.end, ";"];
    }
    if (node.type === "VariableDeclaration" && ["let", "const"].includes(node.kind)) {
      yield [node.start, node.start + node.kind.length, "var".padEnd(node.kind.length)];
      for (const { init, end } of node.declarations) if (!init) yield [end, end, " = undefined"];
    }
  }
  for (const node of importCalls(program)) yield [node.start, node.start + "import".length, "__import"];
}

function parse(code, isTypeScript, requireHere) {
  let failure = new SyntaxError("This template has no TypeScript compiler. Install it with `npm install typescript@5`.");
  try {
    if (!isTypeScript) return [code, acorn.parse(code, OPTIONS)];
  } catch (error) {
    failure = new SyntaxError(error.message);
  }
  const typescript = compiler(requireHere);
  if (!typescript) throw failure;
  const plain = withoutTypes(code, typescript);
  return [plain, acorn.parse(plain, OPTIONS)];
}

exports.asScript = (source, isTypeScript, requireHere) => {
  const [code, program] = parse(source, isTypeScript, requireHere);
  let script = "";
  let position = 0;
  for (const [start, end, text] of [...edits(program, code)].sort((a, b) => a[0] - b[0])) {
    script += code.slice(position, start) + text.replaceAll("\n", " ") + code.slice(start, end).replace(/[^\n]/g, "");
    position = end;
  }
  const last = program.body.findLast((node) => node.type !== "EmptyStatement");
  return { script: script + code.slice(position), showsValue: last?.type === "ExpressionStatement" };
};
