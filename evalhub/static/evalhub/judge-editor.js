// The judge editor. Its controls edit one definition, which travels in the form as the API's JSON.
import { byId, debounced, form, startFrame, startTestPanel } from "./test-panel.js";

const USUAL_SOURCES = ["question", "reply", "conversation", "trajectory", "input", "output", "metadata", "tool_calls", "expected_output"];
// A viewer's page has no preview of the prompt.
const refresh = debounced(() => byId("prompt") && htmx.trigger("#prompt", "refresh"), 250);

// The server's own rule for what a variable is.
const VARIABLE = new RegExp(JSON.parse(byId("variable-pattern").textContent), "gu");
const namesIn = (text) => [...text.matchAll(VARIABLE)].map((match) => match[1].trim());
const parameterNames = () => [...form.querySelectorAll("[name=parameter_name]")].map(({ value }) => value.trim());

function judgeEditor() {
  const { prompt, variableMapping = [], outputDefinition, modelConfig = {} } = JSON.parse(form.elements.source.value);
  return {
    prompt,
    output: outputDefinition,
    config: modelConfig,
    categories: (outputDefinition.categories ?? []).join("\n"),
    model: modelConfig.provider ? JSON.stringify([modelConfig.provider, modelConfig.model]) : "",
    entries: variableMapping,
    focused: "",
    parameters: parameterNames(),
    readParameters() {
      this.parameters = parameterNames();
    },
    get names() {
      return [...new Set(this.prompt.flatMap(({ content }) => namesIn(content)))];
    },
    get filled() {
      return this.names.filter((name) => this.parameters.includes(name));
    },
    get variables() {
      return this.names.filter((name) => !this.parameters.includes(name));
    },
    get active() {
      return this.variables.includes(this.focused) ? this.focused : (this.variables.find((name) => !this.entry(name).source) ?? this.variables[0]);
    },
    entry(variable) {
      const find = () => this.entries.find((entry) => entry.variable === variable);
      if (!find()) this.entries.push({ variable, source: USUAL_SOURCES.includes(variable) ? variable : "" });
      return find();
    },
    pick({ source, path }) {
      if (this.active) Object.assign(this.entry(this.active), { source, jsonPath: path });
    },
    init() {
      Alpine.effect(() => {
        const [provider, model] = this.model ? JSON.parse(this.model) : [];
        form.elements.source.value = JSON.stringify({
          prompt: this.prompt,
          variableMapping: this.variables.map((name) => this.entry(name)),
          outputDefinition: { ...this.output, categories: this.categories.split("\n").filter((line) => line.trim()) },
          modelConfig: { ...this.config, provider, model },
        });
        refresh();
      });
    },
  };
}

// The form is marked to be ignored until this module has told Alpine what it is.
const start = () => {
  Alpine.data("judgeEditor", judgeEditor);
  form.removeAttribute("x-ignore");
  delete form._x_ignore;
  Alpine.initTree(form);
  startFrame();
  startTestPanel(refresh);
  // A call may have taught the connection another way of asking, which changes the prompt.
  form.addEventListener("htmx:afterSwap", ({ target }) => ["result", "impact", "cases", "agreement"].includes(target.id) && refresh());
};
if (document.readyState === "complete") start();
else addEventListener("load", start);
