// The code editor. An evaluator's has a read-only header above the body, and a test panel. A module's has neither.
import { Assistant } from "./completion.js";
import { byId, debounced, form, startFrame, startTestPanel, testPanel } from "./test-panel.js";

const headers = JSON.parse(byId("headers")?.textContent ?? "null");
const starters = JSON.parse(byId("starters")?.textContent ?? "{}");
const { source, language } = form.elements;
const readOnly = "readOnly" in form.dataset;
const isPython = () => language.value === "PYTHON";
const common = { fontSize: 13, showPrintMargin: false, useWorker: false };
const header = headers && ace.edit("header-code", { ...common, readOnly: true, showGutter: false, highlightActiveLine: false, textInputAriaLabel: "Header, read-only" });
const body = ace.edit("body-code", { ...common, readOnly, value: source.value, newLineMode: "unix", textInputAriaLabel: "Code. Press Escape to leave it." });
keepInStep(source, { read: () => body.getValue(), write: (text) => body.setValue(text, -1) });
const assistant = new Assistant(body, isPython);
const editors = header ? [header, body] : [body];
header?.renderer.setPadding(10);
header?.commands.removeCommands(["indent", "outdent"]);
body.commands.addCommand({ name: "leave", bindKey: "Escape", readOnly: true, exec: () => form.querySelector(".importable summary").focus() });

function applyLanguage() {
  for (const editor of editors) editor.session.setMode(`ace/mode/${language.value.toLowerCase()}`);
  body.session.setTabSize(isPython() ? 4 : 2);
  for (const offer of form.querySelectorAll("[data-language]")) offer.hidden = offer.dataset.language !== language.value;
  const text = headers?.[language.value][form.dataset.entryPoint].trimEnd();
  if (header && header.getValue() !== text) header.session.setValue(text);
}

function applyTheme() {
  const theme = document.documentElement.classList.contains("dark") ? "github_dark" : "github_light_default";
  for (const editor of editors) editor.setTheme(`ace/theme/${theme}`);
}

// Resolves to null if the answer is of no use: the text changed in the meantime, or something went wrong.
async function ask(url, { quietly = false, aboutText = true } = {}) {
  const asked = source.value;
  const answer = await fetch(url, { method: "POST", body: new URLSearchParams(new FormData(form)) })
    .then((response) => response.json())
    .catch(() => ({ problem: "The server cannot be reached, or you are signed out." }));
  if (answer.problem && !quietly) toast(answer.problem);
  return answer.problem || (aboutText && asked !== source.value) ? null : answer;
}

// As one step that Undo takes back.
function replaceSource(text) {
  const cursor = body.getCursorPosition();
  body.session.markUndoGroup();
  body.setValue(text, -1);
  body.moveCursorToPosition(cursor);
}

let diagnostics = [];
let failure = null;
let marker = null;

function annotate() {
  const all = failure ? [failure, ...diagnostics.filter(({ message }) => message !== failure.message)] : diagnostics;
  body.session.setAnnotations(all.map(({ line, severity, message }) => ({ row: line - 1, column: 0, type: severity, text: message })));
  body.session.removeMarker(marker);
  marker = failure && body.session.addMarker(new ace.Range(failure.line - 1, 0, failure.line - 1, 1), "failed-line", "fullLine");
  byId("diagnostics").replaceChildren(
    ...diagnostics.map(({ line, severity, message }) => {
      const item = document.createElement("li");
      const button = item.appendChild(document.createElement("button"));
      Object.assign(button, { type: "button", className: severity === "error" ? "bad" : "warn", textContent: `Line ${line}, ${severity}: ${message}` });
      button.addEventListener("click", () => {
        body.gotoLine(line);
        body.focus();
      });
      return item;
    }),
  );
}

function markFailure(within) {
  const { errorLine, error } = within.querySelector("[data-error-line]")?.dataset ?? {};
  failure = errorLine ? { line: Number(errorLine), severity: "error", message: error } : null;
  if (failure) body.scrollToLine(failure.line - 1, true);
  annotate();
}

async function loadHints() {
  if (!readOnly && testPanel) assistant.hints = (await ask(testPanel.dataset.completionsUrl, { quietly: true, aboutText: false })) ?? assistant.hints;
}

async function loadImports() {
  if (!readOnly) assistant.imports = (await ask(form.dataset.importsUrl, { quietly: true, aboutText: false })) ?? assistant.imports;
}

const diagnose = debounced(async () => {
  const answer = !readOnly && (await ask(form.dataset.assistanceUrl, { quietly: true }));
  if (!answer) return;
  diagnostics = answer.diagnostics;
  annotate();
  if (answer.entryPoint !== form.dataset.entryPoint || !Object.keys(assistant.hints.types).length) {
    form.dataset.entryPoint = answer.entryPoint;
    applyLanguage();
    loadHints();
  }
}, 400);

body.on("change", () => {
  source.value = body.getValue();
  source.dispatchEvent(new Event("input", { bubbles: true }));
  if (failure) markFailure(document.createElement("div"));
  diagnose();
});

// A module may have been written in another tab.
body.on("focus", loadImports);

body.on("paste", () =>
  header && setTimeout(async () => {
    const answer = await ask(form.dataset.pastedUrl, { quietly: true });
    if (!answer || answer.source === source.value) return;
    replaceSource(answer.source);
    toast("Dropped the pasted copy of the header: those types are already defined above.");
  }),
);

byId("format")?.addEventListener("click", async () => {
  const answer = await ask(form.dataset.formatUrl);
  if (answer && answer.source !== source.value) replaceSource(answer.source);
});

language.addEventListener("change", () => {
  if (Object.values(starters).includes(source.value)) replaceSource(starters[language.value]);
  applyLanguage();
  diagnose();
  loadHints();
  loadImports();
});

form.addEventListener("htmx:afterSwap", ({ target }) => target.id === "result" && markFailure(target));

const fold = form.querySelector(".header");
// Where there are parameters, they take the header's room.
if (fold) fold.open = localStorage.getItem("evalhub-header") !== "folded" && !form.querySelector(".parameter");
fold?.firstElementChild.addEventListener("click", () => localStorage.setItem("evalhub-header", fold.open ? "folded" : "open"));

new MutationObserver(applyTheme).observe(document.documentElement, { attributeFilter: ["class"] });
applyTheme();
applyLanguage();
markFailure(document);
diagnose();
loadImports();
startFrame();
if (testPanel) startTestPanel(loadHints);
