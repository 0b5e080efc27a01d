// Completions and hover for the editor, from the server's tree of the arguments with the sample's values.
const STEP = String.raw`\??\.get\(\s*(?:"[^"]*"|'[^']*')[^()]*\)|\??\.\w+|(?:\?\.)?\[\s*(?:"[^"]*"|'[^']*'|-?\d+)\s*\]`;
const CHAIN = String.raw`\b([A-Za-z_]\w*)((?:${STEP})*)`;
const OPEN_MEMBER = new RegExp(String.raw`${CHAIN}(\??\.|(?:\?\.)?\[\s*["']|\.get\(\s*["'])\w*$`);
const WHOLE_CHAIN = new RegExp(`${CHAIN}$`);
const TRIGGERS = [".", '"', "'", "(", "/"];
const own = (object, key) => (object && Object.hasOwn(object, key) ? object[key] : undefined);

export class Assistant {
  hints = { arguments: {}, types: {} };
  imports = { libraries: [], modules: {} };

  constructor(editor, isPython) {
    this.editor = editor;
    this.isPython = isPython;
    const tools = ace.require("ace/ext/language_tools");
    editor.setOptions({ enableBasicAutocompletion: true, enableLiveAutocompletion: true });
    editor.completers = [
      {
        triggerCharacters: TRIGGERS,
        getCompletions: (_, session, position, prefix, done) => {
          const found = this.importing(position) ?? this.completions(position, prefix);
          if (found) return done(null, found);
          if (!prefix) return done(null, []);
          tools.textCompleter.getCompletions(editor, session, position, prefix, (_, words) => done(null, [...this.names(), ...words]));
        },
      },
    ];
    // Enter must start a new line after a word that is already whole. Tab takes the first completion.
    const popup = ace.require("ace/autocomplete").Autocomplete.for(editor);
    popup.autoSelect = false;
    popup.keyboardHandler.bindKey("Tab", () => popup.insertMatch(popup.popup.getData(Math.max(popup.popup.getRow(), 0))));
    // While the list for the word before is still open, Ace ignores a trigger and does not start one for the next word.
    editor.commands.on("exec", ({ command, args }) => {
      if (command.name === "insertstring" && [...TRIGGERS, " "].includes(args) && popup.activated) popup.detach();
    });
    this.addHover();
  }

  names() {
    return [...Object.keys(this.hints.arguments), ...Object.keys(this.hints.types)].map((value) => ({ value, meta: "header", score: 500 }));
  }

  // Libraries, modules and their members, in an import or after a name that stands for a module.
  importing({ row, column }) {
    const line = this.editor.session.getLine(row);
    const before = line.slice(0, column);
    const { libraries, modules } = this.imports;
    const offer = (values, meta) => values.map((value) => ({ value, meta, score: 1000 }));
    const membersOf = (name) => own(modules, name) && Object.entries(modules[name]).map(([value, docText]) => ({ value, docText, meta: name, score: 1000 }));
    const holder = before.match(/(?<![\w.])(\w+)\.\w*$/)?.[1];
    const aliased = (...patterns) => holder && patterns.map((pattern) => this.editor.getValue().match(new RegExp(pattern, "m"))).find(Boolean)?.[1];
    if (!this.isPython()) {
      const from = String.raw`\s*from\s*["']\./lib/(\w+)`;
      if (/["']\.\/lib\/\w*$/.test(before)) return offer(Object.keys(modules).map((name) => `${name}.ts`), "module");
      if (/\bimport\s*(?:type\s*)?\{[^}]*$/.test(before)) return membersOf(line.match(new RegExp(from))?.[1]);
      return membersOf(aliased(String.raw`\*\s*as\s+${holder}${from}`));
    }
    if (/\blib\.\w*$|^\s*from\s+lib\s+import\s+(?:\w+\s*,\s*)*\w*$/.test(before)) return offer(Object.keys(modules), "module");
    if (/^\s*(?:from|import)\s+\w+$/.test(before)) return [...offer(["lib"], "modules"), ...offer(libraries, "library")];
    const named = before.match(/\blib\.(\w+)(?:\.|\s+import\s+\(?(?:\w+\s*,\s*)*)\w*$/)?.[1];
    const fromLib = String.raw`^\s*from\s+lib\s+import\b.*`;
    return membersOf(named ?? aliased(String.raw`\blib\.(\w+)\s+as\s+${holder}\b`, String.raw`${fromLib}\b(\w+)\s+as\s+${holder}\b`, String.raw`${fromLib}\b(${holder})\b`));
  }

  completions({ row, column }, prefix) {
    const member = this.editor.session.getLine(row).slice(0, column).match(OPEN_MEMBER);
    if (!member) return this.fields(this.editor.session.getTextRange({ start: { row: Math.max(row - 8, 0), column: 0 }, end: { row, column } }), prefix);
    const node = this.resolve(member[1], member[2]);
    if (!node) return null;
    const byDot = member[3].endsWith(".");
    const members = byDot ? { ...(this.isPython() ? {} : node.keys), ...node.attributes } : { ...node.keys };
    return Object.entries(members).map(([value, { doc, value: sample }], index) => ({
      value,
      meta: sample.slice(0, 24),
      docText: [doc, sample].filter(Boolean).join("\n\n"),
      score: 1000 - index,
    }));
  }

  // The fields of the Score or the result that the cursor is in.
  fields(before, prefix) {
    const open = this.isPython() ? /\b(Score|EvaluationResult)\((?:(?:[^()]|\([^()]*\))*,)?\s*\w*$/ : /\bscores\s*:\s*\[(?:[^[\]]*,)?\s*\{(?:[^{}]*,)?\s*\w*$/;
    const call = before.match(open);
    const fields = call && this.hints.types[call[1] ?? "Score"];
    if (!fields || (!prefix && !before.endsWith("("))) return null;
    return Object.entries(fields).map(([name, docText], index) => ({ caption: name, value: name + (this.isPython() ? "=" : ": "), docText, score: 1000 - index }));
  }

  resolve(name, steps, depth = 0) {
    let node = own(this.hints.arguments, name) ?? (depth < 5 ? this.variable(name, depth) : undefined);
    for (const [step] of steps.matchAll(new RegExp(STEP, "g"))) {
      const key = (step.match(/["']([^"']*)["']/) ?? step.match(/(-?\w+)\s*\]?$/))[1];
      node = own(node?.attributes, key) ?? own(node?.keys, key) ?? (/^-?\d+$/.test(key) ? (node?.items?.at(Number(key)) ?? node?.items?.[0]) : undefined);
    }
    return node;
  }

  // What a name stands for, if it was assigned a chain, taken out of one, or loops over one.
  variable(name, depth) {
    const find = (pattern) => this.editor.getValue().match(new RegExp(pattern, "m"));
    const follow = (found, more = "") => found && this.resolve(found[1], found[2] + more, depth + 1);
    return (
      follow(find(String.raw`\b${name}\s*=\s*${CHAIN}`)) ??
      follow(find(String.raw`\{[^{}]*\b${name}\b[^{}]*\}\s*=\s*${CHAIN}`), `.${name}`) ??
      follow(find(String.raw`\b${name}\s+(?:in|of)\s+${CHAIN}`), "[0]") ??
      (find(String.raw`\bevaluate\s*\(\s*${name}\b`) ? this.hints.arguments.ctx : undefined)
    );
  }

  addHover() {
    const hover = new (ace.require("ace/tooltip").HoverTooltip)();
    hover.setDataProvider((event, editor) => {
      const { row, column } = event.getDocumentPosition();
      const word = editor.session.getWordRange(row, column);
      const line = editor.session.getLine(row);
      const closing = line.slice(word.end.column).match(/^["'](?:\s*\]|[^()]*\))/)?.[0] ?? "";
      const chain = (line.slice(0, word.end.column) + closing).match(WHOLE_CHAIN);
      const node = chain && this.resolve(chain[1], chain[2]);
      const field = own(this.hints.types.Score, editor.session.getTextRange(word));
      const text = node ? [node.doc, `In this sample: ${node.value}`].filter(Boolean).join("\n") : /^\s*[=:]/.test(line.slice(word.end.column)) && field;
      if (text) hover.showForRange(editor, word, Object.assign(document.createElement("div"), { textContent: text }), event);
    });
    hover.addToEditor(this.editor);
  }
}
