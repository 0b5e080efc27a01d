// Builds an entry point's arguments from the host's line.

// Runs inside each realm, so that what it makes belongs there and passes `instanceof`. It can use nothing outside it.
export function argumentsReader(onUnsentRead) {
  const MAX_DEPTH = 200;
  const MAX_DIGITS = 4300;

  const exact = (_key, value, { source }) => {
    if (typeof value !== "number" || Number.isSafeInteger(value) || !/^-?\d+$/.test(source)) return value;
    if (source.replace("-", "").length > MAX_DIGITS) throw new RangeError("The integer is too long.");
    return BigInt(source);
  };
  const parse = (text) => (/\d{16}/.test(text) ? JSON.parse(text, exact) : JSON.parse(text));

  const isAcceptable = (value, depth) =>
    typeof value === "object" && value !== null
      ? depth < MAX_DEPTH && Object.values(value).every((inner) => isAcceptable(inner, depth + 1))
      : typeof value !== "number" || Number.isFinite(value);

  const cleaned = (value) => {
    if (typeof value === "string") return value.toWellFormed().replaceAll("\0", "\ufffd");
    if (typeof value !== "object" || value === null) return value;
    return Array.isArray(value) ? value.map(cleaned) : Object.fromEntries(Object.entries(value).map(cleaned));
  };

  // The rule of `evalhub.lib.text.decode`.
  const decode = (text) => {
    if (typeof text !== "string" || !/^[ \t\r\n]*([{["]|true|false|null)/.test(text)) return text;
    try {
      const value = parse(text);
      if (!isAcceptable(value, 0)) return text;
      return text.includes("\\u") && /\\u(0000|d[89a-f])/i.test(text) ? cleaned(value) : value;
    } catch {
      return text;
    }
  };

  // The host leaves out the fields that the source seems not to read. A read of one ends the item, which is sent again.
  let spans = [];
  const traps = new Map();
  const trap = (name) => ({
    get() {
      const position = spans.indexOf(this);
      onUnsentRead(name, position < 0 ? null : position);
    },
    set(value) {
      Object.defineProperty(this, name, { value, writable: true });
    },
    enumerable: true,
    configurable: true,
  });

  const complete = (sent, names, textFields) => {
    const object = {};
    for (const name of names) {
      if (name in sent) object[name] = textFields.includes(name) ? decode(sent[name]) : sent[name];
      else Object.defineProperty(object, name, traps.get(name) ?? traps.set(name, trap(name)).get(name));
    }
    return object;
  };

  return (line, { entry_point: entryPoint, fields, text_fields: textFields, parameters = "{}" }) => {
    const sent = parse(line);
    if (sent && entryPoint === "evaluate") {
      const [ctx] = sent;
      ctx.parameters = parse(parameters);
      const observed = (span) => complete(span, fields.ObservationContext, textFields);
      ctx.observation = observed(ctx.observation);
      ctx.experiment &&= complete(ctx.experiment, fields.ExperimentContext, textFields);
      ctx.trace &&= ctx.trace.map(observed);
      spans = [...(ctx.trace ?? [])];
      const isAbsent = (name) => (name === "experiment" && !ctx.experiment) || (name === "trace" && ctx.trace === null);
      sent[0] = complete(ctx, fields.EvaluationContext.filter((name) => !isAbsent(name)), textFields);
    } else if (sent) sent[2] = parse(parameters);
    // `RegExp.$1` and its like would otherwise show an earlier item's last match.
    /(?:)/.test("");
    return sent;
  };
}
