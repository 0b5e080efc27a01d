// Edits a filter with real controls. The hidden input holds its JSON, and gets a change event on every edit.
(() => {
  const make = (tag, properties = {}, ...children) => {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  };
  const select = (label, options, value, onChange) =>
    make(
      "select",
      { ariaLabel: label, onchange: ({ target }) => onChange(target.value) },
      ...options.map(([key, text]) => make("option", { value: key, selected: key === value }, text)),
    );
  const localTime = (iso) => {
    const moment = new Date(iso);
    return isNaN(moment) ? "" : new Date(moment - moment.getTimezoneOffset() * 60000).toISOString().slice(0, 19);
  };
  let lists = 0;

  class FilterBuilder {
    constructor(root) {
      this.root = root;
      this.input = root.querySelector("input");
      this.grammar = JSON.parse(root.dataset.grammar);
      this.rows = make("div", { className: "filter-builder", style: "width: 100%" });
      root.append(this.rows, make("button", { type: "button", className: "link", onclick: () => this.add() }, "+ Add a condition"));
      root.addEventListener("load-filter", ({ detail }) => {
        this.load(detail);
        this.publish();
      });
      // The admin's forms switch the browser's checks off, and an unfinished condition would be left out of the filter.
      this.input.form?.addEventListener("submit", (event) => {
        if (event.target.noValidate && root.querySelector("input:invalid")?.reportValidity() === false) event.preventDefault();
      });
      this.load(this.input.value);
      keepInStep(this.input, { read: () => this.text(), write: (text) => this.load(text) });
    }

    // What has no controls stays in the filter until someone removes it, since dropping it would select more rows.
    load(text) {
      try {
        this.entries = JSON.parse(text.trim() || "[]").map((entry) => (this.canEdit(entry) ? entry : { unreadable: entry }));
      } catch {
        this.entries = [{ unreadable: text }];
      }
      // An incomplete condition that was loaded is sent as it is, and the server says what it lacks.
      this.loaded = new WeakSet(this.entries);
      this.render();
    }

    canEdit(entry) {
      const known = entry && this.column(entry)?.types.includes(entry.type) && this.grammar.operators[entry.type].includes(entry.operator);
      return known && (!entry.type.endsWith("Options") || Array.isArray(entry.value));
    }

    text() {
      const kept = this.entries.filter((entry) => this.loaded.has(entry) || this.isComplete(entry));
      return JSON.stringify(kept.map((entry) => ("unreadable" in entry ? entry.unreadable : entry)));
    }

    column(entry) {
      return this.grammar.columns.find(({ name }) => name === (this.grammar.aliases[entry.column] ?? entry.column));
    }

    fresh(column, type = column.types[0], operator = this.grammar.operators[type][0]) {
      const value = type.endsWith("Options") ? [] : type === "boolean" ? true : this.grammar.withoutValue.includes(operator) ? "" : null;
      return { type, column: column.name, operator, value };
    }

    isComplete({ type, key, operator, value }) {
      const hasValue = this.grammar.withoutValue.includes(operator) || (value != null && value.length !== 0) || value === "";
      return hasValue && (Boolean(key) || !this.grammar.keyed.includes(type));
    }

    publish() {
      const text = this.text();
      if (text === this.input.value) return;
      this.input.value = text;
      this.input.dispatchEvent(new Event("change", { bubbles: true }));
    }

    add() {
      this.replace(this.entries.length, [this.fresh(this.grammar.columns[0])], "Column");
    }

    replace(index, entries, focus) {
      this.entries.splice(index, 1, ...entries);
      this.render();
      this.publish();
      (this.rows.children[index]?.querySelector(`[aria-label="${focus}"]`) ?? this.root.lastChild).focus({ preventScroll: true });
    }

    render() {
      this.rows.hidden = !this.entries.length;
      this.rows.replaceChildren(...this.entries.map((entry, index) => this.row(entry, index)));
    }

    row(entry, index) {
      const remove = make("button", { type: "button", className: "button small", ariaLabel: "Remove the condition", onclick: () => this.replace(index, []) }, "✕");
      const controls = "unreadable" in entry ? [make("span", { className: "value problem text" }, `Not understood: ${JSON.stringify(entry.unreadable)}`)] : this.controls(entry, index);
      return make("div", { className: "condition", role: "group", ariaLabel: `Condition ${index + 1}` }, ...controls, remove);
    }

    controls(entry, index) {
      // Only a figure's link sets this kind of condition.
      if (entry.type === "selection") return [make("span", { className: "value text" }, entry.text ?? "The scores of a figure")];
      const column = this.column(entry);
      const columns = this.grammar.columns.filter(({ types }) => types[0] !== "selection").map(({ name, label }) => [name, label]);
      const operators = column.types.flatMap((type) => this.grammar.operators[type].map((operator) => [`${type}|${operator}`, this.wording(type, operator)]));
      const setOperator = (choice) => {
        const next = this.fresh(column, ...choice.split("|"));
        const keepsValue = next.type === entry.type && !this.grammar.withoutValue.some((operator) => [next.operator, entry.operator].includes(operator));
        this.replace(index, [{ ...entry, ...next, ...(keepsValue && { value: entry.value }) }], "Operator");
      };
      return [
        select("Column", columns, column.name, (name) => this.replace(index, [this.fresh(this.column({ column: name }))], "Column")),
        ...(this.grammar.keyed.includes(entry.type) ? this.keyControl(entry) : []),
        select("Operator", operators, `${entry.type}|${entry.operator}`, setOperator),
        make("span", { className: "value" }, ...this.valueControls(entry, column)),
      ];
    }

    wording(type, operator) {
      if (type === "null") return operator === "is null" ? "is not set" : "is set";
      if (type === "boolean") return operator === "=" ? "is" : "is not";
      return operator === "=" && type.startsWith("string") ? "is" : operator;
    }

    // An input that offers what the data holds. While it is empty the form is not sent, since that would widen the filter.
    suggesting(properties, query) {
      const list = make("datalist", { id: `suggestions-${++lists}` });
      const input = make("input", { required: true, autocomplete: "off", ...properties });
      input.setAttribute("list", list.id);
      input.addEventListener("focus", async () => {
        const parameters = query();
        const more = (parameters.column === "environment" && this.root.closest("[data-environments]")?.dataset.environments.split(" ")) || [];
        const choices = this.column(parameters).choices;
        const values = choices.length ? choices : (await (await fetch(`${this.root.dataset.valuesUrl}?${new URLSearchParams(parameters)}`)).json()).values;
        list.replaceChildren(...[...values, ...more].map((value) => make("option", { value })));
      });
      return [input, list];
    }

    keyControl(entry) {
      const oninput = ({ target }) => {
        entry.key = target.value;
        this.publish();
      };
      return this.suggesting({ className: "key", ariaLabel: "Key", placeholder: "key", value: entry.key ?? "", oninput }, () => ({ column: entry.column }));
    }

    valueControls(entry, column) {
      const set = (value) => {
        entry.value = value;
        this.publish();
      };
      const query = () => ({ column: column.name, key: entry.key ?? "" });
      if (this.grammar.withoutValue.includes(entry.operator)) return [];
      if (entry.type.endsWith("Options")) return this.chips(entry, column, query);
      if (entry.type === "boolean") {
        return [select("Value", [["true", "true"], ["false", "false"]], String(entry.value), (text) => set(text === "true"))];
      }
      const common = { ariaLabel: "Value", required: true };
      if (entry.type.startsWith("number")) {
        const oninput = ({ target }) => set(target.value === "" ? null : target.valueAsNumber);
        return [make("input", { ...common, type: "number", step: "any", value: entry.value ?? "", oninput })];
      }
      if (entry.type === "datetime") {
        const oninput = ({ target }) => set(target.value ? new Date(target.value).toISOString() : null);
        return [make("input", { ...common, type: "datetime-local", step: 1, value: entry.value ? localTime(entry.value) : "", oninput })];
      }
      const oninput = ({ target }) => set(target.value || null);
      return this.suggesting({ ...common, required: entry.value !== "", value: entry.value ?? "", oninput }, query);
    }

    // The text that is still being typed counts as a value too, so nothing is lost for want of Enter.
    chips(entry, column, query) {
      const fixed = [...entry.value];
      const holder = make("span", { style: "display: contents" });
      const [input, list] = this.suggesting({ ariaLabel: "Value" }, query);
      const typed = () => {
        const known = column.choices.find((choice) => choice.toLowerCase() === input.value.toLowerCase());
        return known ?? input.value;
      };
      const update = () => {
        entry.value = [...new Set([...fixed, ...(input.value ? [typed()] : [])])];
        input.required = !fixed.length;
        input.placeholder = fixed.length ? "or…" : "value";
        const remove = (value) => () => {
          fixed.splice(fixed.indexOf(value), 1);
          update();
          this.publish();
          input.focus();
        };
        holder.replaceChildren(...fixed.map((value) => make("button", { type: "button", className: "chip", ariaLabel: `Remove ${value}`, onclick: remove(value) }, `${value || "(empty)"} ✕`)));
      };
      const fix = () => {
        if (!fixed.includes(typed())) fixed.push(typed());
        input.value = "";
        update();
      };
      input.addEventListener("input", ({ inputType }) => {
        const wasPicked = inputType === undefined || inputType === "insertReplacementText";
        if (wasPicked && input.value) fix();
        else update();
        this.publish();
      });
      input.addEventListener("keydown", (event) => {
        if (event.key !== "Enter" || !input.value) return;
        event.preventDefault();
        fix();
      });
      update();
      return [holder, input, list];
    }
  }

  document.addEventListener("DOMContentLoaded", () => {
    for (const root of document.querySelectorAll("[data-grammar]")) new FilterBuilder(root);
  });
})();
