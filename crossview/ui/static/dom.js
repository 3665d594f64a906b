// Small helpers for the document. Text only ever enters it as text, never as HTML.

export const $ = (id) => document.getElementById(id);
export const all = (selector) => [...document.querySelectorAll(selector)];

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Writes only a change, so that twenty updates a second cost no layout. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Returns a function that calls `show` when its argument differs from last time. */
export function whenChanged(show) {
  let last;
  return (value) => {
    const text = JSON.stringify(value);
    if (text !== last) show(value);
    last = text;
  };
}

const UNNAMED = { scenario: "(generated)" };

/** A menu with nothing to offer is hidden, with its label. */
export function fillSelect(select, names, chosen) {
  const option = (name) => new Option(name || (UNNAMED[select.name] ?? "(default)"), name);
  select.replaceChildren(...names.map(option));
  select.value = names.includes(chosen) ? chosen : names[0];
  select.parentElement.hidden = !names.length;
}

const OUTCOMES = {
  success: "Success",
  timeout: "Out of steps",
  wrong_target: "Acted on the wrong object",
  stopped: "Stopped",
  ended: "Ended",
  "not judged": "Ended, not judged",
  crashed: "The game failed. Reset starts it again",
};

export const outcomeText = (outcome) => OUTCOMES[outcome] ?? `Ended: ${outcome.replaceAll("_", " ")}`;

export function showOutcome(banner, outcome, more = "") {
  banner.hidden = !outcome;
  setText(banner, outcome ? outcomeText(outcome) + more : "");
  banner.classList.toggle("success", outcome === "success");
}

export function showProblem(text) {
  $("problem").hidden = !text;
  setText($("problem-text"), text ?? "");
}

export function showStatus(text, kind = "") {
  setText($("status"), text);
  $("status").dataset.kind = kind;
}

/** Calls `take` with the file that is chosen, even if it is the same one again. */
export function onFile(input, take) {
  input.onchange = () => {
    const [file] = input.files;
    input.value = "";
    showProblem(null);
    if (file) take(file);
  };
}

const NAME_KEY = "crossview.name";

/** The person's name. Each browser tab keeps its own, and a new one starts with the latest. */
export const person = {
  name: sessionStorage.getItem(NAME_KEY) ?? localStorage.getItem(NAME_KEY) ?? "",
  bind(input, onChange) {
    const show = () => (input.value = person.name);
    show();
    sessionStorage.setItem(NAME_KEY, person.name);
    input.addEventListener("change", () => {
      person.name = input.value.trim();
      for (const storage of [sessionStorage, localStorage]) storage.setItem(NAME_KEY, person.name);
      dispatchEvent(new Event("renamed"));
    });
    addEventListener("renamed", () => (show(), onChange()));
  },
};
