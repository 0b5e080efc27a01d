// Reviewing from the keyboard: a digit answers the question in turn, Enter sends, S skips, F follows up.
const form = document.getElementById("answers");
const questions = [...form.querySelectorAll(".question")];
const isTyping = (element) => element.matches("textarea, select, input:not([type=radio])");

const enter = (question) => (question.querySelector(":checked") ?? question.querySelector("input, textarea")).focus();

function choose(digit) {
  const question = document.activeElement.closest(".question") ?? questions[0];
  const choice = question.querySelector(`[data-key="${digit}"] input`);
  if (!choice) return;
  choice.checked = true;
  const next = questions[questions.indexOf(question) + 1];
  if (next && next !== questions.at(-1)) enter(next);
  else choice.focus();
}

document.addEventListener("keydown", (event) => {
  const { key, target, ctrlKey, metaKey, altKey } = event;
  if (target.closest("form") && target.closest("form") !== form) return;
  // Enter in a field that has a button of its own beside it presses that one.
  const button = target.closest(".row")?.querySelector("[formaction]") ?? document.getElementById("send");
  if (key === "Enter" && (ctrlKey || metaKey || !target.matches("textarea, a, button, summary"))) button?.click();
  else if (key === "Escape") target.blur();
  else if (isTyping(target) || ctrlKey || metaKey || altKey) return;
  else if (/^\d$/.test(key)) choose(key);
  else if (key === "c") enter(questions.at(-1));
  else if (key === "s") document.getElementById("skip")?.click();
  else if (key === "f") document.getElementById("follow-up")?.click();
  else return;
  event.preventDefault();
});

for (const question of questions) {
  const choices = [...question.querySelectorAll("[data-key]")];
  // On a scale of digits, each digit is its own key.
  const isScale = choices.every((choice) => /^\d$/.test(choice.querySelector("input").value));
  for (const choice of choices) {
    if (isScale) choice.dataset.key = choice.querySelector("input").value;
    else if (choice.dataset.key < 10) choice.append(Object.assign(document.createElement("kbd"), { textContent: choice.dataset.key, ariaHidden: true }));
  }
}
if (questions.length > 1) enter(questions[0]);
