// Keeps what a source's top level has made for many items, where no item could change it unnoticed.
import { types } from "node:util";
import { isObject } from "./realm.js";
import { compiles } from "./source.js";

// A word that is followed by a colon or touches a quotation mark is not being declared there.
const NAMES = /(?<![\p{ID_Continue}$'"])[\p{ID_Start}$_][\p{ID_Continue}$]*(?![\p{ID_Continue}$'"]|\s*:)/gu;
const STATEMENT_STARTS = /(?:^|(?<=[;}]))[ \t]*(?:(?:const|let|var)\b|(?![^]))/gm;
const OPENS_SCOPE = /=>|\)\s*\{|\b(?:let|const|class|function)\b/;
// Objects of these kinds hold nothing that a frozen realm lets anyone change, but for a pattern's `lastIndex`.
const KINDS = "[Object, Array, Map, Set, Date, RegExp, Intl.Collator, Intl.NumberFormat, Intl.Segmenter]";

class CannotKeep extends Error {}

function demand(condition) {
  if (!condition) throw new CannotKeep();
}

// Freezes all that the top level's names lead to. Returns null if some of it cannot be frozen, or time runs out.
export function keep(realm, { entry, made, namespaces }, deadline) {
  const inTime = () => demand(performance.now() < deadline);
  try {
    const readers = [...made].map(([{ strictCode }, { read }]) => {
      const names = [...new Set(strictCode.match(NAMES))].filter((name) => (inTime(), isReadable(read, name)));
      return read(`() => [${names}]`);
    });
    const readAll = readers.length === 1 ? readers[0] : () => [].concat(...readers.map((read) => read()));
    const values = readAll();
    const kinds = new Set([...made.values()].at(-1).read(`${KINDS}.map((kind) => kind.prototype)`));
    // A module's namespace only shows variables that are among the values.
    const { patterns, functions } = freeze(realm, values, kinds, new Set(namespaces.values()), inTime);
    const codes = [...made.keys()].map((file) => file.strictCode);
    for (const text of functions) demand((inTime(), codes.some((code) => code.includes(text))));
    for (const code of codes) demandNoClosures(code, functions, inTime);
    return new Kept(entry, readAll, values, patterns);
  } catch {
    // The source may also have given a built-in's name to something else.
    return null;
  }
}

class Kept {
  constructor(entry, readAll, values, patterns) {
    Object.assign(this, { entry, readAll, values, patterns, positions: patterns.map((one) => one.lastIndex) });
  }

  // Call this after each item. It returns false if the item has changed something that cannot be put back.
  restore() {
    const isSame = this.readAll().every((value, index) => Object.is(value, this.values[index]));
    return isSame && this.patterns.every((pattern, index) => {
      for (const _added in pattern) return false;
      return pattern.lastIndex === this.positions[index] || Reflect.set(pattern, "lastIndex", this.positions[index]);
    });
  }
}

function isReadable(read, name) {
  try {
    read(name);
    return name !== "arguments" && !name.startsWith("$$");
  } catch {
    return false;
  }
}

function freeze(realm, values, kinds, namespaces, inTime) {
  const [patterns, functions, seen] = [[], new Set(), new Set()];
  const visit = (value, isMethod = false) => {
    if (!isObject(value) || realm.builtIns.has(value) || namespaces.has(value)) return;
    if (typeof value === "function" && !isMethod) functions.add(Function.prototype.toString.call(value));
    seen.add(value);
  };
  for (const value of values) visit(value);
  for (const value of seen) {
    inTime();
    demand(!types.isProxy(value));
    const prototype = Object.getPrototypeOf(value);
    demand(!(value instanceof Object));
    demand(typeof value === "function" || kinds.has(prototype) || !realm.builtIns.has(prototype));
    visit(prototype);
    for (const key of Reflect.ownKeys(value)) {
      const { value: member, get, set, enumerable } = Object.getOwnPropertyDescriptor(value, key);
      // Only a class makes members that are not enumerable, and its own text is checked.
      for (const one of [member, get, set]) visit(one, !enumerable && key !== "constructor");
    }
    if (types.isMap(value)) Map.prototype.forEach.call(value, (member, key) => (visit(key), visit(member)));
    if (types.isSet(value)) Set.prototype.forEach.call(value, (member) => visit(member));
    // Matching writes to a pattern, so it stays unfrozen.
    if (types.isRegExp(value)) patterns.push(value);
    else Object.freeze(value);
  }
  return { patterns, functions };
}

// A function that was made within another one or within a block has variables that cannot be seen from outside.
// So each must stand in a top-level statement in which no scope has opened before it.
function demandNoClosures(code, functions, inTime) {
  const places = [...functions].flatMap((text) => {
    inTime();
    demand(!(text.startsWith("class") && /#[\p{ID_Start}$_]/u.test(text)));
    const found = [];
    for (let at = code.indexOf(text); at >= 0; at = code.indexOf(text, at + 1)) found.push([at, at + text.length]);
    return found;
  });
  let [statement, end] = [0, 0];
  for (const [start, stop] of places.sort(([one], [other]) => one - other)) {
    inTime();
    demand(start >= end);
    let before = code.slice(end, start);
    const last = [...before.matchAll(STATEMENT_STARTS)].at(-1);
    if (last && compiles(code.slice(statement, end + last.index))) {
      statement = end + last.index;
      before = before.slice(last.index + last[0].length);
    }
    demand(!OPENS_SCOPE.test(before));
    end = stop;
  }
}
