// Sends the file, and shows the progress that the server reports line by line.
const form = document.getElementById("import");
const [progress, status, problem] = ["progress", "status", "problem"].map((id) => document.getElementById(id));
const count = (number) => number.toLocaleString("en");

function complain(text) {
  problem.hidden = !text;
  problem.textContent = text;
  progress.hidden = true;
  status.textContent = "";
}

// Stopped on its way down, since Unfold's own handler expects the markup of Unfold's file widget.
form.addEventListener(
  "change",
  (event) => {
    const { target } = event;
    if (target.type !== "file") return;
    event.stopPropagation();
    document.getElementById("preview").replaceChildren();
    const isTooLarge = target.files[0]?.size > Number(form.dataset.limit);
    complain(isTooLarge ? form.dataset.tooLarge : "");
    if (target.files[0] && !isTooLarge) htmx.trigger(target, "chosen");
  },
  true,
);

// Returns whether this was the last report.
function show({ read, stored, created, updated, url, problem: reason }) {
  if (reason) complain(reason);
  else if (url) {
    sessionStorage.setItem("evalhub-toast", `Imported: ${count(created)} new, ${count(updated)} already there.`);
    location.assign(url);
  } else {
    status.textContent = stored ? `Stored ${count(stored)} of ${count(read)} rows…` : `Read ${count(read)} rows…`;
    if (stored) progress.value = stored / read;
  }
  return Boolean(reason || url);
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  complain("");
  progress.removeAttribute("value");
  progress.hidden = false;
  event.submitter.disabled = true;
  let ended = false;
  try {
    const response = await fetch(location.pathname, { method: "POST", body: new FormData(form) });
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
  event.submitter.disabled = false;
});
