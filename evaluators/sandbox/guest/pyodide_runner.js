// Runs python_runner.py on Pyodide. Python can reach JavaScript, so the boundary is Deno's permissions, not WebAssembly.
// The arguments are the package's folder and the image's. Given the headers too, it prints the image's snapshot instead.
import { posix } from "node:path";
import { pathToFileURL } from "node:url";

const MODULES = "/lib/modules.zip";
const [packageFolder, imageFolder, headers] = Deno.args;

function write(bytes) {
  for (let rest = bytes; rest.length; ) rest = rest.subarray(Deno.stdout.writeSync(rest));
  return bytes.length;
}

async function start(options) {
  const { loadPyodide } = await import(pathToFileURL(`${packageFolder}/pyodide.mjs`));
  const env = { PYTHONHASHSEED: "0", PYTHONTZPATH: "", PYTHONUTF8: "1", PYTHONDONTWRITEBYTECODE: "1" };
  const pyodide = await loadPyodide({ indexURL: packageFolder, env, ...options });
  // A snapshot holds no files.
  pyodide.FS.writeFile(MODULES, Deno.readFileSync(`${imageFolder}/modules.zip`));
  return pyodide;
}

// These files exist in memory only, but one that an item wrote would be there for the next.
function makeReadOnly(FS, path) {
  if (path === "/proc/self/fd") return;
  const { mode } = FS.lstat(path);
  if (!FS.isDir(mode) && !FS.isFile(mode)) return;
  FS.chmod(path, mode & ~0o222);
  for (const name of FS.isDir(mode) ? FS.readdir(path) : []) {
    if (name !== "." && name !== "..") makeReadOnly(FS, posix.join(path, name));
  }
}

async function printSnapshot() {
  const pyodide = await start({ _makeSnapshot: true });
  pyodide.runPython(`
    import json, sys
    sys.path.append("${MODULES}")
    from guest import pyodide_environment, python_runner
    python_runner.prepare(json.loads(${JSON.stringify(headers)}))
  `);
  write(pyodide.makeMemorySnapshot());
}

async function serve() {
  const pyodide = await start({ _loadSnapshot: Deno.readFileSync(`${imageFolder}/snapshot`) });
  Deno.permissions.revokeSync({ name: "read" });
  makeReadOnly(pyodide.FS, "/");
  pyodide.setStdin({ read: (buffer) => Deno.stdin.readSync(buffer) ?? 0 });
  pyodide.setStdout({ write });
  pyodide.setStderr({ write });
  // On an exit or a crash Pyodide would add pages of its own report to the evaluator's log.
  pyodide._api.fatal_error = (error) => {
    if (error.status === undefined) console.error(String(error));
    Deno.exit(error.status ?? 1);
  };
  pyodide.runPython("pyodide_environment.adapt(); python_runner.serve()");
}

await (headers ? printSnapshot() : serve());
Deno.exit(0);
