// What the code editor and the judge editor share: choosing a sample, the parameters, the shortcuts, and filling the window.
export const form = document.getElementById("editor");
export const testPanel = form.querySelector(".testing");
export const byId = (id) => document.getElementById(id);

export const debounced = (action, milliseconds) => {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  };
};

// `onSample` is called when anything changes that an evaluator would be given.
export function startTestPanel(onSample) {
  const { filter, place, scope, borrowed_filter: borrowed } = form.elements;
  const loadFilter = (detail) => filter.parentElement.dispatchEvent(new CustomEvent("load-filter", { detail }));

  async function loadSamples(observation = "") {
    const query = new URLSearchParams({ filter: filter.value, observation });
    for (const preset of form.querySelectorAll("[data-filter-presets] button")) preset.ariaPressed = preset.value === filter.value;
    await htmx.ajax("GET", `${testPanel.dataset.samplesUrl}?${query}`, { source: "#samples", target: "#samples" });
    if (observation) form.querySelector("[name=observation]:checked")?.scrollIntoView({ block: "nearest" });
    onSample();
  }

  const reloadSamples = debounced(() => loadSamples(place?.selectedOptions[0].dataset.observation), 200);
  const noteSample = debounced(onSample, 200);
  form.querySelector(".sample").addEventListener("change", ({ target }) => (target === filter ? reloadSamples() : noteSample()));
  form.querySelector(".sample").addEventListener("input", ({ target }) => target.matches("textarea") && noteSample());

  function showOverrides() {
    const { overrides } = place.selectedOptions[0].dataset;
    byId("overrides").textContent = byId("overrides").title = overrides && `with ${overrides}`;
  }
  if (place) showOverrides();
  place?.addEventListener("change", () => {
    const chosen = place.selectedOptions[0].dataset;
    scope.value = chosen.target;
    borrowed.value = place.value && chosen.filter;
    loadFilter(chosen.filter);
    showOverrides();
  });

  const parameters = form.querySelector(".parameters");
  parameters.addEventListener("input", noteSample);
  parameters.addEventListener("click", ({ target }) => {
    const rows = parameters.querySelector("[data-parameter-rows]");
    if (target.matches("[data-removes-parameter]")) target.closest(".parameter").remove();
    else if (target.matches("[data-adds-parameter]")) {
      rows.append(target.nextElementSibling.content.cloneNode(true));
      rows.lastElementChild.querySelector("input").focus();
    } else return;
    parameters.dispatchEvent(new Event("input", { bubbles: true }));
  });

  form.addEventListener("click", async ({ target }) => {
    const preset = target.closest("[data-filter-presets] button");
    if (preset) loadFilter(preset.value);
    const change = target.closest("[data-sample]");
    if (change) {
      form.querySelector("[name=origin][value=stored]").click();
      await loadSamples(change.dataset.sample);
      byId("run-test").click();
    }
  });

  // Enter in a field of the test panel must not save the evaluator.
  testPanel.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target.matches("input")) event.preventDefault();
  });

  loadSamples(byId("samples").dataset.first);
}

export function startFrame() {
  document.addEventListener(
    "keydown",
    (event) => {
      const button = (event.ctrlKey || event.metaKey) && { Enter: "run-test", s: "save" }[event.key];
      if (!button) return;
      event.preventDefault();
      event.stopPropagation();
      byId(button)?.click();
    },
    true,
  );

  new ResizeObserver(() => form.style.setProperty("--above", `${form.getBoundingClientRect().top + scrollY}px`)).observe(document.body);
}
