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

export function fillSelect(select, names, chosen) {
  select.replaceChildren(...names.map((name) => new Option(name || "(default)", name)));
  select.value = names.includes(chosen) ? chosen : names[0];
}

export function showProblem(text) {
  $("problem").hidden = !text;
  setText($("problem-text"), text ?? "");
}

export function showStatus(text, kind = "") {
  setText($("status"), text);
  $("status").dataset.kind = kind;
}

/** The person's name, which both tabs that ask for it share, and a reload keeps. */
export const person = {
  get name() {
    return localStorage.getItem("crossview.name") || "someone";
  },
  bind(input, onChange) {
    const show = () => (input.value = localStorage.getItem("crossview.name") ?? "");
    show();
    input.addEventListener("change", () => {
      localStorage.setItem("crossview.name", input.value.trim());
      dispatchEvent(new Event("renamed"));
    });
    addEventListener("renamed", () => (show(), onChange()));
  },
};
