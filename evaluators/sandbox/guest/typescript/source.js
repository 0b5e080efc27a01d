// Turns TypeScript source into scripts whose lines keep their numbers.
import { stripTypeScriptTypes } from "node:module";
import vm from "node:vm";

export const FILENAME = "evaluator.ts";
const ENTRY_POINTS = { evaluate: ["evaluate"], perform_eval: ["perform_eval", "performEval"] };
export const NO_IMPORTS =
  'Evaluators cannot import modules other than the shared ones, as in import { x } from "./lib/NAME.ts". ' +
  "They have JavaScript's built-in objects, URL, URLSearchParams, " +
  "TextEncoder, TextDecoder, Buffer, atob, btoa, crypto, structuredClone and the timers.";

// With any of these, source could notice a frozen realm, get past it, hide an error from it or outlive its item.
const NEEDS_OWN_REALM = new RegExp([
  /\b(eval|Function|Reflect|Temporal|Atomics|WebAssembly|import|isFrozen|isSealed|isExtensible)\s*[.(]/,
  /definePropert|setPrototypeOf|OwnPropertyDescriptor|__(proto|define[GS]etter|lookup[GS]etter)__|FinalizationRegistry/,
  /\.\s*(then|catch|compile|subtle)\b|allSettled|Promise\s*\.\s*(any|race)|\bfinally\s*\{/,
].map((pattern) => pattern.source).join("|"));

const WORD = String.raw`[\p{ID_Continue}$]+`;
const COMMENT = String.raw`//.*$|/\*(?:[^*]|\*(?!/))*\*/`;
const LIST = String.raw`\{(?:[^\{\}\/]|${COMMENT})*\}`;
const PATH = String.raw`["'][^"'\n]*["']`;
const MODULE_SYNTAX = new RegExp([
  String.raw`\bimport\s*(?:(?<imported>(?:${WORD}\s*(?:,\s*)?)?(?:\*\s*as\s+${WORD}|${LIST})?)\s*\bfrom\s*)?(?<path>${PATH})`,
  String.raw`\bexport\s*(?<exported>${LIST}|\*(?:\s*as\s+${WORD})?)(?:\s*from\s*(?<origin>${PATH}))?`,
  String.raw`\bexport\s+(?<isDefault>default\s+)?(?=(?:(?:async\s+)?function\b[\s*]*|class\s+(?!extends\b))(?<declared>${WORD}))`,
  String.raw`\bexport\s+(?:(?<unnamed>default)|(?<keyword>const|let|var))\b`,
].join("|"), "gmu");

export class SourceError extends Error {
  constructor(message, line, prefix = "SyntaxError: ") {
    super(message);
    Object.assign(this, { line, prefix });
  }
}

const lineAt = (text, index) => text.slice(0, index).split("\n").length;

export const declares = (text, keywords, name) =>
  Boolean(name) && new RegExp(`\\b(?:${keywords})[\\s*]+${name.replaceAll("$", "\\$")}(?![\\w$])`).test(text);

// The stripper and `vm` give no position for a syntax error; Deno's module loader does. The code never runs.
async function locateSyntaxError(type, code) {
  const thrown = await import(`data:application/${type},${encodeURIComponent(`throw 0;${code}`)}`).catch((e) => e);
  const line = thrown?.stack?.match(/data:\S*:(\d+):\d+/)?.[1];
  if (!line) return null;
  const message = thrown.message.split("\n")[0].replace(/ at data:.*/, "").replace(/^SyntaxError: /, "");
  return new SourceError(message, Number(line));
}

async function stripTypes(source) {
  try {
    return stripTypeScriptTypes(source);
  } catch (error) {
    const [, message, line] = error.message.match(/^(.*) at file:.*:(\d+):\d+$/s) ?? [];
    if (line) throw new SourceError(message.replace(" in strip-only mode", ": use erasable syntax only"), Number(line));
    const located = await locateSyntaxError("typescript", source);
    if (located) throw located;
    // The loader accepts decorators, and the stripper does not.
    const decorator = source.match(/(?<=^[ \t]*|[{(,;] *|export +)@[\p{L}_$]/mu);
    if (!decorator) throw new SourceError(error.message);
    const refusal = "TypeScript decorators are not supported: use erasable syntax only";
    throw new SourceError(refusal, lineAt(source, decorator.index));
  }
}

// The source is the body of an inner function, so that it may declare any name.
// The function returns the entry point, the exported variables, and in strict mode a way to read the top level's names.
function compile(code, isStrict, { filename, imports, exported, hasLiveImports, entryPoint }) {
  const entry = ENTRY_POINTS[entryPoint].map((name) => `typeof ${name} === "function" ? ${name} : `).join("");
  const [start, reader] = isStrict ? ['"use strict";', "($$name) => eval($$name)"] : ["", "null"];
  const getters = exported.map((name) => `["${name}"]: () => ${name}`);
  const body = `${start}${code}\n;return { entry: ${entry}null, read: ${reader}, getters: {${getters}} }`;
  // `with` slows every look-up, so it is only for imports that their module may assign again.
  const scope = hasLiveImports ? "with ($$imported)" : `const [${imports}] = $$imported;`;
  return new vm.Script(`(function ($$caught, $$imported) { ${scope} return async function () {${body}} })`, { filename });
}

export function compiles(code, isStrict = false) {
  try {
    return Boolean(compile(code, isStrict, { imports: [], exported: [], entryPoint: "evaluate" }));
  } catch {
    return false;
  }
}

// A function body cannot hold `export` or `import`, so these matches go. `keyword` replaces that of exported variables.
function without(code, matches, keyword) {
  const dropped = new Map(matches.map(({ index, groups }) => [index, groups]));
  return code.replace(MODULE_SYNTAX, (found, ...rest) => {
    const groups = dropped.get(rest.at(-3));
    if (!groups) return found;
    const kept = groups.unnamed ? "const $default =" : groups.keyword ? keyword ?? groups.keyword : "";
    return found.replace(/[^\n]/g, " ") + kept;
  });
}

// A match is inside a string or comment if the code compiles with it.
function moduleStatements(code) {
  const matches = compiles(code) ? [] : [...code.matchAll(MODULE_SYNTAX)];
  if (!compiles(without(code, matches))) return matches;
  return matches.filter((match) => !compiles(without(code, matches.filter((other) => other !== match))));
}

// The names that `var` and `function` declare at the top level. They are hoisted before the `throw`, and nothing runs.
function hoistedNames(code) {
  const context = vm.createContext(vm.constants.DONT_CONTEXTIFY);
  const before = new Set(Object.keys(context));
  try {
    vm.runInContext(`throw 0;${code.replace(/\bfor\s+await\b/g, "for").replace(/\bawait\b/g, "void")}`, context);
  } catch {
    // If it was a syntax error, compiling the file reports it.
  }
  return new Set(Object.keys(context)).difference(before);
}

// Turns `a, { b, c as d }` into pairs of the name in the module and the name that it is given.
function namePairs(clause = "") {
  const [outside, inside = ""] = clause.replace(new RegExp(COMMENT, "gm"), " ").split(/[{}]/);
  const pairs = (text) => text.split(",").map((part) => part.match(/\*|[^\s*]+/g)).filter(Boolean);
  return [
    ...pairs(outside).map((words) => [words.length > 1 ? "*" : "default", words.at(-1)]),
    ...pairs(inside).map((words) => [words[0], words.at(-1)]),
  ];
}

// Has each `catch` show its error to the runner. Returns null if one of them cannot be made to.
function reportingErrors(code) {
  let isComplete = true;
  const clauses = /\bcatch\b(\s*(?:\(\s*([\w$]+)\s*\)\s*)?\{)?/g;
  const reporting = code.replace(clauses, (found, head, name, index) => {
    const isInText = compiles(`${code.slice(0, index)}@${code.slice(index + 1)}`);
    if (isInText) return found;
    isComplete &&= Boolean(head);
    return name ? `${found}$$caught(${name});` : `catch ($$error)${head}$$caught($$error);`;
  });
  return isComplete && compiles(reporting, true) ? reporting : null;
}

export async function readFile(filename, source) {
  return new File(filename, await stripTypes(source.replace(/^\ufeff?(#!.*)?/, "")));
}

// The evaluator or a shared module. `linking.js` fills its imports from its requests, and then has it compiled.
class File {
  requests = [];
  imports = new Map();
  exports = new Map();

  constructor(filename, stripped) {
    const statements = moduleStatements(stripped);
    Object.assign(this, { filename, code: without(stripped, statements) });
    const offer = (local, name = local) => this.exports.set(name, { file: this, local });
    const isConstant = (name) => declares(stripped, "const|function|class", name) && !declares(stripped, "let|var", name);
    for (const { groups, index } of statements) {
      const { imported, exported, declared, isDefault, unnamed, path = groups.origin } = groups;
      const names = exported === "*" ? [] : namePairs(imported ?? exported);
      const line = lineAt(stripped, index);
      if (path) this.requests.push({ path: path.slice(1, -1), names, line, isExport: Boolean(exported), isAll: exported === "*" });
      else if (exported) for (const pair of names) offer(...pair);
      else if (declared || unnamed) offer(declared ?? "$default", isDefault || unnamed ? "default" : declared);
      const mayBeVariable = exported && !path && !names.every(([local]) => isConstant(local));
      this.hasLiveExports ||= mayBeVariable || groups.keyword === "let" || groups.keyword === "var";
    }
    if (filename !== FILENAME && statements.some(({ groups }) => groups.keyword)) {
      const [all, others] = ["var", "let"].map((keyword) => hoistedNames(without(stripped, statements, keyword)));
      for (const name of all.difference(others)) offer(name);
    }
  }

  // Makes the script for a realm of the item's own, and if the source allows it, the code and script for a frozen one.
  async compile(entryPoint) {
    const exported = [...this.exports.values()].filter(({ file }) => file === this).map(({ local }) => local);
    const frame = { ...this, imports: [...this.imports.keys()], exported, entryPoint };
    try {
      this.script = compile(this.code, false, frame);
    } catch (error) {
      throw (await locateSyntaxError("javascript", this.code)) ?? new SourceError(error.message);
    }
    this.strictCode = NEEDS_OWN_REALM.test(this.code) ? null : reportingErrors(this.code);
    this.strictScript = this.strictCode === null ? null : compile(this.strictCode, true, frame);
  }
}
