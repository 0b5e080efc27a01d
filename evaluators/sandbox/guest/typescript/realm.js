// The `vm` contexts that source runs in. They keep results independent; the process is the security boundary.
// A new realm takes a good part of a millisecond, so most items share one in which nothing can be changed.
import { Buffer } from "node:buffer";
import vm from "node:vm";
import { argumentsReader } from "./context.js";
import { NO_IMPORTS } from "./source.js";

const NO_NETWORK = "The network is off: evaluators cannot make network calls.";

// Every item sees these same objects, so none may leave anything on them.
const SHARED = { URL, URLSearchParams, TextEncoder, TextDecoder, AbortController, atob, btoa };
for (const value of Object.values(SHARED)) Object.freeze(Object.freeze(value).prototype);

// Runs inside each new realm, so that what it makes belongs there and passes `instanceof`.
function furnish({ shared, log: print, schedule, cancel, clone, effect, outer, messages }) {
  const refuse = (message) => function () {
    throw new Error(message);
  };
  const adopt = (value, seen = new Set()) => {
    if (Object(value) !== value || seen.has(value)) return value;
    seen.add(value);
    const children = value[Symbol.toStringTag] === "Map" || value[Symbol.toStringTag] === "Set"
      ? [...value.entries()].flat()
      : Object.values(value);
    for (const child of children) adopt(child, seen);
    return Object.setPrototypeOf(value, (globalThis[Object.getPrototypeOf(value).constructor.name] ?? Object).prototype);
  };
  const log = (...values) => print(...values);
  Object.assign(globalThis, shared, {
    console: Object.assign(console, { log, info: log, warn: log, error: log, debug: log, dir: log, table: log }),
    setTimeout: (...args) => schedule(false, ...args),
    setInterval: (...args) => schedule(true, ...args),
    clearTimeout: (id) => cancel(id),
    clearInterval: (id) => cancel(id),
    structuredClone: (value) => adopt(clone(value)),
    performance: { now: () => effect(outer.performance.now()) },
    crypto: {
      randomUUID: () => effect(outer.crypto.randomUUID()),
      getRandomValues: (array) => effect(outer.crypto.getRandomValues(array)),
      subtle: { digest: (...args) => outer.crypto.subtle.digest(...args) },
    },
    Buffer: {
      from: (...args) => outer.Buffer.from(...args),
      byteLength: (...args) => outer.Buffer.byteLength(...args),
      concat: (...args) => outer.Buffer.concat(...args),
    },
    fetch: refuse(messages.NO_NETWORK),
    WebSocket: refuse(messages.NO_NETWORK),
    XMLHttpRequest: refuse(messages.NO_NETWORK),
    require: refuse(messages.NO_IMPORTS),
  });
  // Enough to get from an error deep in a shared module back to the evaluator's line.
  Error.stackTraceLimit = 100;
  BigInt.prototype.toJSON = function () {
    return JSON.rawJSON(this.toString());
  };
}

// Runs inside the realm that is about to be frozen. Returns the built-in objects that no global name leads to.
function prepareFreezing(effect) {
  // Freezing alone does not stop these methods.
  const changing = /^(set|add$|delete$|clear$|getOrInsert)/;
  for (const { prototype } of [Map, Set, Date]) {
    for (const name of Object.getOwnPropertyNames(prototype).filter((name) => changing.test(name))) {
      const original = prototype[name];
      prototype[name] = function (...args) {
        if (!Object.isExtensible(this)) throw new TypeError("Cannot change a frozen object.");
        return original.apply(this, args);
      };
    }
  }
  // A top level that reads the clock or draws a number has to run for each item.
  const { random } = Math;
  const { now } = Date;
  Math.random = () => effect(random());
  Date.now = () => effect(now());
  globalThis.Date = Date.prototype.constructor = new Proxy(Date, {
    apply: (original) => effect(original()),
    construct: (original, args, made) => Reflect.construct(original, args.length ? args : [effect(now())], made),
  });
  const segments = new Intl.Segmenter().segment("");
  const iterables = [[], "", new Map(), new Set(), "".matchAll(/x/g), segments];
  const iterators = [...iterables.map((one) => one[Symbol.iterator]()), [].values().take(0), Iterator.from({ next() {} })];
  return [segments, ...iterators, async function () {}, function* () {}, async function* () {}];
}

const furnishing = new vm.Script(`(${furnish})`);
const reading = new vm.Script(`(${argumentsReader})`);

export const isObject = (value) => Object(value) === value;

export class Realm {
  context = vm.createContext(vm.constants.DONT_CONTEXTIFY);
  // The attempt in flight, which gets the source's logs and keeps its timers.
  attempt = null;

  constructor() {
    furnishing.runInContext(this.context)({
      shared: SHARED,
      outer: { performance, crypto, Buffer },
      messages: { NO_NETWORK, NO_IMPORTS },
      clone: structuredClone,
      cancel: clearTimeout,
      effect: this.effect,
      schedule: (...args) => this.effect(this.attempt.schedule(...args)),
      log: (...values) => this.effect(this.attempt.log(values)),
    });
    this.readArguments = reading.runInContext(this.context)((name, position) => this.attempt.lack(name, position));
  }

  effect = (value) => {
    this.attempt.hadEffects = true;
    return value;
  };
}

export class FrozenRealm extends Realm {
  // All that is there before any source runs.
  builtIns = new Set(Object.values(SHARED));

  constructor() {
    super();
    const hidden = vm.runInContext(`(${prepareFreezing})`, this.context)(this.effect);
    this.regExpPrototype = this.context.RegExp.prototype;
    const waiting = [this.context, ...hidden];
    for (const value of waiting) {
      // What is an instance of `Object` belongs to the runner's own realm.
      if (!isObject(value) || value instanceof Object || this.builtIns.has(value)) continue;
      this.builtIns.add(value);
      waiting.push(Object.getPrototypeOf(value), ...membersOf(value));
      // Frozen, this one would make V8 take its slow paths for every regular expression. `isIntact` checks it instead.
      if (value !== this.regExpPrototype) Object.freeze(value);
    }
    this.regExpMembers = membersOf(this.regExpPrototype);
  }

  get isIntact() {
    const members = membersOf(this.regExpPrototype);
    return members.length === this.regExpMembers.length && members.every((one, at) => one === this.regExpMembers[at]);
  }
}

function membersOf(object) {
  const members = [];
  for (const key of Reflect.ownKeys(object)) {
    const { value, get, set } = Object.getOwnPropertyDescriptor(object, key);
    members.push(value ?? get, set);
  }
  return members;
}
