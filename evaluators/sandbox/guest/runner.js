// Runs one TypeScript source over items, under Deno with no permissions. The protocol is in __init__.py.
//
// An item's result must not depend on earlier items. There are three ways to see to that, the cheapest first:
//   1. In a frozen realm, with a top level that has run once and is frozen too.
//   2. In the frozen realm, with the top level run again.
//   3. In a new realm.
// The first two run in strict mode, where a write to something frozen throws. The item then starts over in the next way.
import { Buffer } from "node:buffer";
import { format, formatWithOptions, types } from "node:util";
import { inModule, load, topLevelIn } from "./typescript/linking.js";
import { FrozenRealm, Realm } from "./typescript/realm.js";
import { FILENAME, NO_IMPORTS } from "./typescript/source.js";
import { keep } from "./typescript/top_level.js";

const FRAME_START = "\x1e";
const OWN_PLACE = /^ +at (?:.*[ (])?(evaluator\.ts|lib\/[^/.\s]+\.ts):(\d+)/gm;
const OUT_OF_MEMORY = /allocation failed|Invalid string length|could not allocate memory|out of memory/i;
// Type errors that neither freezing nor strict mode causes, unless the source uses `this`.
const ORDINARY_TYPE_ERROR = /^Cannot (read|destructure|convert|use|mix)|is not (a function|iterable)|^Invalid URL/;
const MAY_LEAVE_WORK = /\b(async|await|Promise|then|fromAsync)\b/;
// A test run has one item, and is spared the freezing of its top level.
const KEEP_FROM_ITEM = 3;
// A way is given up once it has failed this often, and for most items.
const MAX_REFUSALS = 4;

function write(bytes) {
  while (bytes.length) bytes = bytes.subarray(Deno.stdout.writeSync(bytes));
}

const send = (frame) => write(Buffer.from(`${FRAME_START}${frame}\n`));

function* readLines() {
  const [buffer, decoder] = [new Uint8Array(1 << 18), new TextDecoder()];
  let start = "";
  for (;;) {
    const bytes = buffer.subarray(0, Deno.stdin.readSync(buffer) ?? Deno.exit(0));
    const lines = decoder.decode(bytes, { stream: true }).split("\n");
    lines[0] = start + lines[0];
    start = lines.pop();
    yield* lines;
  }
}

// JSON.stringify would turn NaN and the infinities into null, and the host could not say what was wrong.
function plain(_key, value) {
  if (typeof value === "bigint") return JSON.rawJSON(value.toString());
  return typeof value === "number" && !Number.isFinite(value) ? JSON.rawJSON("1e999") : value;
}

function failure(code, error, { limits, main_file: main }, importLine) {
  const isError = typeof error?.message === "string";
  if (isError && error.name === "RangeError" && OUT_OF_MEMORY.test(error.message)) return '{"code":"MEMORY_LIMIT"}';
  let message = isError ? `${error.name}: ${error.message}` : `Thrown: ${format("%o", error)}`;
  if (/dynamic import|^Not supported$/i.test(error?.message)) message = NO_IMPORTS;
  const places = [...String(error?.stack).matchAll(OWN_PLACE)].map(([, file, line]) => [file, Number(line)]);
  const where = places.length && ![main, FILENAME].includes(places[0][0]) ? inModule(...places[0]) : "";
  const line = places.find(([file]) => file === main)?.[1] ?? importLine ?? null;
  return JSON.stringify({ code, message: message.slice(0, limits.message - where.length) + where, line });
}

let inFlight;
addEventListener("unhandledrejection", (event) => (event.preventDefault(), inFlight.noteError(event.reason)));
addEventListener("error", (event) => (event.preventDefault(), inFlight.fail(event.error)));

// One run of the source on one item.
class Attempt {
  timers = [];
  unsent = null;
  hadEffects = false;
  // Whether an error was thrown that the source might not have met in a new realm.
  wasRefused = false;
  codeOnError = "INVALID_SOURCE";
  // While a shared module's top level runs, the line that imports it.
  importLine = null;

  constructor(program, realm) {
    Object.assign(this, { program, realm, room: program.limits.logs });
    inFlight = realm.attempt = this;
  }

  log(values) {
    if (this.room <= 0) return;
    const text = `${formatWithOptions({ getters: true }, ...values)}\n`;
    const bytes = Buffer.from(text.slice(0, this.room).replaceAll(FRAME_START, " "));
    this.room -= bytes.length;
    write(bytes);
  }

  schedule(repeat, ...args) {
    this.timers.push((repeat ? setInterval : setTimeout)(...args));
    return Number(this.timers.at(-1));
  }

  lack(name, position) {
    this.unsent ??= [name, position];
    throw new Error(`${name} was not sent.`);
  }

  noteError = (error) => {
    if (!types.isNativeError(error)) return;
    const isOrdinary = !this.program.usesThis && ORDINARY_TYPE_ERROR.test(error.message);
    this.wasRefused ||= error.name === "ReferenceError" || (error.name === "TypeError" && !isOrdinary);
  };

  // Returns what `work` resolves to, or a failure's frame.
  async finish(work) {
    const outcome = await new Promise((resolve, reject) => {
      this.fail = reject;
      work().then(resolve, reject);
    }).catch((error) => (this.noteError(error), failure(this.codeOnError, error, this.program, this.importLine)));
    // What the item left running ends, or hangs, on its own clock and not on the next item's.
    if (this.program.mayLeaveWork || this.timers.length || !(this.realm instanceof FrozenRealm)) {
      await new Promise((resolve) => setImmediate(resolve));
    }
    for (const id of this.timers) clearTimeout(id);
    this.room = 0;
    return outcome;
  }

  // Returns the item's frame.
  async run(line, topLevel) {
    const args = this.realm.readArguments(line, this.program);
    const started = performance.now();
    const body = await this.finish(async () => {
      const { entry } = await topLevel(this.noteError);
      if (typeof entry !== "function") {
        throw new ReferenceError("The source must define evaluate(ctx) or perform_eval(run, example) at its top level.");
      }
      if (!args) return '{"value":null}';
      this.codeOnError = "USER_CODE_ERROR";
      const result = await entry(...args);
      this.codeOnError = "INVALID_RESULT";
      const value = JSON.stringify(result, plain) ?? "null";
      return Buffer.byteLength(value) > this.program.limits.result ? '{"code":"RESULT_TOO_LARGE"}' : `{"value":${value}}`;
    });
    const frame = this.unsent ? JSON.stringify({ value: null, unsent: this.unsent }) : body;
    return `{"ms":${(performance.now() - started).toFixed(3)},${frame.slice(1)}`;
  }
}

class Runner {
  served = 0;
  // The ways in the frozen realm that are still worth trying.
  ways = [];

  constructor(program, files, frozen) {
    const strictCode = files.map((file) => file.strictCode).join("\n");
    this.program = { ...program, usesThis: /\bthis\b/.test(strictCode), mayLeaveWork: MAY_LEAVE_WORK.test(strictCode) };
    Object.assign(this, { files, frozen });
    if (files.every((file) => file.strictScript)) this.addWay(topLevelIn(frozen, files, "strictScript"), () => true);
  }

  addWay(topLevel, restore) {
    this.ways.unshift({ topLevel, restore, runs: 0, refusals: 0 });
  }

  async run(line) {
    if (++this.served === KEEP_FROM_ITEM && this.ways.length) await this.keepTopLevel();
    for (const way of this.ways) {
      const attempt = new Attempt(this.program, this.frozen);
      const frame = await attempt.run(line, way.topLevel);
      way.runs += 1;
      way.refusals += attempt.wasRefused;
      const isFutile = way.refusals >= MAX_REFUSALS && way.refusals * 2 > way.runs;
      if (!way.restore() || isFutile) this.ways = this.ways.filter((other) => other !== way);
      if (!this.frozen.isIntact) this.ways = [];
      if (!attempt.wasRefused || attempt.unsent) return frame;
      send('{"restart":true}');
      if (!this.ways.length) break;
    }
    const realm = new Realm();
    return new Attempt(this.program, realm).run(line, topLevelIn(realm, this.files, "script"));
  }

  async keepTopLevel() {
    const attempt = new Attempt(this.program, this.frozen);
    const [{ topLevel }] = this.ways;
    // A kept top level outlives this attempt, so its errors go to whichever is in flight.
    const made = await attempt.finish(() => topLevel((error) => inFlight.noteError(error)));
    const deadline = performance.now() + (this.program.timeout * 1000) / 4;
    const kept = made.entry && !attempt.hadEffects && !attempt.wasRefused && keep(this.frozen, made, deadline);
    if (kept) this.addWay(() => kept, () => kept.restore());
    send('{"restart":true}');
  }
}

// Without this Deno would exit on a promise that never settles, which is a timeout.
setInterval(() => {}, 2 ** 30);
const frozen = new FrozenRealm();
// A first run loads the stripper and the lazy globals, so that a spare process answers at once.
const warmUp = { source: "const perform_eval = (): void => {}", entry_point: "perform_eval", limits: {} };
await new Runner(warmUp, await load(warmUp), frozen).run("[]");
send('{"started":true}');

const lines = readLines();
const program = JSON.parse(lines.next().value);
const files = await load(program).catch((error) => {
  const message = `${error.prefix ?? "SyntaxError: "}${error.message}`;
  send(JSON.stringify({ code: "INVALID_SOURCE", message, line: error.line }));
  Deno.exit(0);
});
const runner = new Runner(program, files, frozen);
send('{"shared":true}');
for (const line of lines) {
  if (line.startsWith("{")) runner.program.parameters = line;
  else send(await runner.run(line));
}
