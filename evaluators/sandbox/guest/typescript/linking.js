// Loads an evaluator with the shared modules that it imports, and runs them as one top level.
import { declares, FILENAME, NO_IMPORTS, readFile, SourceError } from "./source.js";

// The host's `modules.py` knows a module by the same paths.
const FROM_EVALUATOR = /^(?:\.\/|(?:\.\.\/)+)lib\/([^/.]+)(?:\.ts)?$/;
const FROM_MODULE = /^(?:\.\/|\.\.?\/lib\/)([^/.]+)(?:\.ts)?$/;

export const inModule = (filename, line) => (line ? ` (in ${filename}, line ${line})` : ` (in ${filename})`);

// Returns the files in the order in which they run, the evaluator last.
// A line that is reported is one of `main_file`, so each file has the `importLine` there that leads to it.
export async function load({ source, modules = {}, entry_point: entryPoint, main_file: main = FILENAME }) {
  const files = new Map();
  const isType = (name) => Object.values(modules).some((text) => declares(text, "type|interface", name));

  async function add(filename, text, importLine, importers) {
    if (files.has(filename)) return files.get(filename);
    try {
      const file = await readFile(filename, text);
      for (const request of file.requests) {
        const name = request.path.match(filename === FILENAME ? FROM_EVALUATOR : FROM_MODULE)?.[1];
        if (!name || !Object.hasOwn(modules, name)) throw new SourceError(NO_IMPORTS, request.line, "");
        const [target, chain] = [`lib/${name}.ts`, [...importers, filename]];
        if (chain.includes(target)) {
          const circle = [...chain.slice(chain.indexOf(target)), target].join(" → ");
          const advice = "Move what they share into another module, or use `import type` for types.";
          throw new SourceError(`Modules cannot import each other in a circle: ${circle}. ${advice}`, request.line, "");
        }
        link(file, request, await add(target, modules[name], filename === main ? request.line : importLine, chain), isType);
      }
      // A type that is named without `type` has no value to hand on.
      for (const [name, { file: owner, local }] of file.exports) {
        if (owner !== file || file.imports.has(local) || !isType(local)) continue;
        if (!declares(file.code, "const|let|var|function|class", local)) file.exports.delete(name);
      }
      await file.compile(entryPoint);
      files.set(filename, Object.assign(file, { importLine }));
      return file;
    } catch (error) {
      if (!error.isPlaced && filename !== main) {
        Object.assign(error, { message: error.message + inModule(filename, error.line), line: importLine });
      }
      throw Object.assign(error, { isPlaced: true });
    }
  }

  await add(FILENAME, source, undefined, []);
  return [...files.values()];
}

// A binding is a file and one of its variables. Without a variable, it is the file's namespace.
function link(file, { names, isExport, isAll, line }, target, isType) {
  const bindings = isExport ? file.exports : file.imports;
  file.hasLiveImports ||= target.hasLiveExports || target.hasLiveImports;
  for (const [name, binding] of isAll ? target.exports : []) {
    if (name !== "default" && !bindings.has(name)) bindings.set(name, binding);
  }
  for (const [theirs, ours] of names) {
    const binding = theirs === "*" ? { file: target } : target.exports.get(theirs);
    if (binding) bindings.set(ours, binding);
    else if (!isType(theirs)) {
      const exported = [...target.exports.keys()].join(", ") || "nothing";
      throw new SourceError(`${target.filename} does not export “${theirs}”. It exports ${exported}.`, line);
    }
  }
}

// Returns the function that runs the files in a realm. It gives the entry point, and what `keep` needs.
export function topLevelIn(realm, files, scriptName) {
  const starters = files.map((file) => file[scriptName].runInContext(realm.context));
  return async (caught) => {
    const [made, namespaces] = [new Map(), new Map()];
    const valueOf = ({ file, local }) => {
      if (local) return made.get(file).getters[local]();
      return namespaces.get(file) ?? namespaces.set(file, viewOf(file.exports)).get(file);
    };
    const viewOf = (bindings) => {
      const view = Object.create(null);
      for (const [name, one] of bindings) Object.defineProperty(view, name, { get: () => valueOf(one), enumerable: true });
      return Object.freeze(view);
    };
    for (const [index, file] of files.entries()) {
      realm.attempt.importLine = file.importLine;
      const imported = file.hasLiveImports ? viewOf(file.imports) : [...file.imports.values()].map(valueOf);
      made.set(file, await starters[index](caught, imported)());
    }
    return { entry: made.get(files.at(-1)).entry, made, namespaces };
  };
}
