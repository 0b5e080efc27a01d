// Renews the preview with every choice. Then it sends the file, and shows the progress that comes back line by line.
const form = document.getElementById("import");
const [preview, progress, status, problem] = ["preview", "progress", "status", "problem"].map((id) => document.getElementById(id));
const count = (number) => number.toLocaleString("en");

function complain(text) {
  problem.hidden = !text;
  problem.textContent = text;
  if (text) problem.scrollIntoView({ block: "center" });
  progress.hidden = true;
  status.textContent = "";
}

// By the name of a choice, the others that were guessed from it, and that are guessed anew when it changes.
const FOLLOWERS = { sheet: ["header_row", "role"], encoding: ["header_row", "role"], header_row: ["role"] };

// Until the new preview is there, the old one cannot be confirmed.
function askForPreview() {
  preview.querySelector("button.primary")?.setAttribute("disabled", "");
  htmx.trigger(preview, "preview");
  status.textContent = "Reading the file…";
}

// Stopped on its way down, since Unfold's own handler expects the markup of Unfold's file widget.
form.addEventListener(
  "change",
  (event) => {
    const { target } = event;
    event.stopPropagation();
    if ("changesNothing" in target.dataset) return;
    complain("");
    if (target.type === "file") {
      htmx.trigger(preview, "htmx:abort");
      preview.replaceChildren();
      if (target.files[0]?.size > Number(form.dataset.limit)) return complain(form.dataset.tooLarge);
      if (!target.files[0]) return;
    }
    for (const name of FOLLOWERS[target.name] ?? []) for (const field of form.querySelectorAll(`[name=${name}]`)) field.disabled = true;
    askForPreview();
  },
  true,
);
preview.addEventListener("click", ({ target }) => "preview" in target.dataset && askForPreview());
preview.addEventListener("htmx:afterSwap", () => (status.textContent = ""));
preview.addEventListener("htmx:sendError", () => complain("The file could not be sent. If you have edited it, choose it again."));
// Without this, choosing the same file after editing it would be no change.
form.elements.file.addEventListener("click", ({ target }) => {
  target.value = "";
  preview.replaceChildren();
});

// Returns whether this was the last report.
function show({ read, stored, toStore, summary, url, isStale, problem: reason }) {
  if (reason) complain(reason);
  else if (url) {
    sessionStorage.setItem("evalhub-toast", `Imported: ${summary}.`);
    location.assign(url);
  } else {
    status.textContent = stored ? `Stored ${count(stored)} of ${count(toStore)} items…` : `Read ${count(read)} rows…`;
    if (stored) progress.value = stored / toStore;
  }
  if (isStale) askForPreview();
  return Boolean(reason || url);
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (!event.submitter) return;
  complain("");
  progress.removeAttribute("value");
  progress.hidden = false;
  const body = new FormData(form);
  preview.inert = event.submitter.disabled = true;
  let ended = false;
  try {
    const response = await fetch(location.pathname, { method: "POST", body });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", part; !(part = await reader.read()).done; ) {
      const lines = (rest + part.value).split("\n");
      rest = lines.pop();
      for (const line of lines) ended = show(JSON.parse(line));
    }
  } catch {
    ended = false;
  }
  if (!ended) complain("The connection broke, or you are signed out. Import again: no row is stored twice.");
  preview.inert = event.submitter.disabled = false;
});
