// Making elements, and wording. Names from the datasets are only ever set as text.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function svgElement(tag, attributes = {}, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export const number = (count) => count.toLocaleString("en");
export const fixes = (count) => `${number(count)} ${count === 1 ? "fix" : "fixes"}`;
export const score = (value) => (value === null ? "" : value.toFixed(2));

export function tally({ accepted, rejected, undecided }) {
  return `${number(accepted)} accepted, ${number(rejected)} rejected, ${number(undecided)} undecided`;
}

/** An estimate for `rest` undecided fixes, of which it may cover only some. */
export function precisionText(precision, rest, called = "the rest") {
  if (!precision) return "Decide 10 fixes of a kind by eye, to see how many of the others are right.";
  const { value, low, high, covered } = precision;
  const which = covered < rest ? `the ${number(covered)} that are like those you judged` : called;
  const interval = `${Math.floor(100 * low)}% to ${Math.ceil(100 * high)}%`;
  return `About ${Math.round(100 * value)}% of ${which} are right (likely ${interval}).`;
}

/** What accepting a card does, in a few words. */
export function proposal(card) {
  if (card.action === "drop") return card.original === null ? "drop image" : copyKind(card);
  if (card.action === "remove") return `remove ${card.class}`;
  if (card.action === "ignore") return `ignore ${card.class}`;
  if (card.action === "change" && card.old.name.toLowerCase() !== card.new.name.toLowerCase()) {
    return `${card.old.name} → ${card.new.name}`;
  }
  if (card.action === "change") return `redraw ${card.class}`;
  return card.action === "add" ? `+ ${card.class}` : card.name;
}

const copyKind = (card) => `drop ${card.reason.split(" copy of ")[0]} copy`;

const TOAST_MS = 3000;
let toastTimer;

function show(id, text) {
  $(id).textContent = text;
  $(id).hidden = !text;
  // Shown anew, it lies above any dialog.
  $("messages").togglePopover(false);
  $("messages").togglePopover(true);
}

export const showError = (text) => show("error", text);

export function toast(text) {
  show("toast", text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => show("toast", ""), TOAST_MS);
}
