// The dialogs that choose a class, decide by confidence, and give the merge command.

import { step } from "./actions.js";
import { $, element, fixes, number, precisionText, showError, tally, toast } from "./dom.js";
import { changeUnseen, chosenCard, edit, state, whenSaved } from "./review.js";
import { call } from "./server.js";

const LISTED_CLASSES = 200;

export function chooseClass(classes) {
  const card = chosenCard();
  if (!card?.new) return;
  const search = $("class-search");
  let found = [];
  let position = 0;
  function take(name) {
    $("classes").close();
    edit(card, { name });
    if (!$("detail").open) step(1);
  }
  function list() {
    const typed = search.value.trim().toLowerCase();
    const start = (name) => name.toLowerCase().indexOf(typed);
    found = classes.filter((name) => start(name) >= 0).sort((a, b) => start(a) - start(b));
    const buttons = found.slice(0, LISTED_CLASSES).map((name, at) =>
      element("button", { className: at === position ? "chosen" : "", onclick: () => take(name) }, name));
    $("class-list").replaceChildren(...(buttons.length ? buttons : ["No dataset has such a class."]));
    buttons[position]?.scrollIntoView({ block: "nearest" });
  }
  search.value = "";
  search.oninput = () => {
    position = 0;
    list();
  };
  search.onkeydown = (event) => {
    const by = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
    if (by === undefined || event.isComposing || !found.length) return;
    event.preventDefault();
    event.stopPropagation();
    if (!by) return take(found[position]);
    position = Math.max(0, Math.min(position + by, found.length - 1, LISTED_CLASSES - 1));
    list();
  };
  $("classes").showModal();
  list();
}

function range() {
  const side = $("range-side").value;
  const bounds = { view: state.view, least: null, below: null };
  if (side === "any") return bounds;
  const value = $("range-score").valueAsNumber;
  return Number.isNaN(value) ? null : { ...bounds, [side]: value };
}

async function previewRange() {
  const bounds = range();
  $("range-score").disabled = $("range-side").value === "any";
  $("range-accept").disabled = $("range-reject").disabled = true;
  if (!bounds) return $("range-preview").replaceChildren("Give a confidence.");
  await whenSaved();
  const { count, precision } = await call("preview", bounds);
  if (JSON.stringify(bounds) !== JSON.stringify(range())) return;
  const estimate = count ? precisionText(precision, count, "them") : "";
  $("range-preview").replaceChildren(element("b", {}, `${fixes(count)}. `), estimate);
  for (const [id, verb] of [["range-accept", "Accept"], ["range-reject", "Reject"]]) {
    Object.assign($(id), { textContent: `${verb} ${number(count)}`, disabled: !count });
  }
}

export function decideByConfidence() {
  const score = chosenCard()?.score ?? null;
  $("range-side").value = score === null ? "any" : "least";
  $("range-score").value = score === null ? "" : Math.floor(100 * score) / 100;
  $("range-side").onchange = $("range-score").oninput = previewRange;
  for (const [id, decision] of [["range-accept", "accepted"], ["range-reject", "rejected"]]) {
    $(id).onclick = async () => {
      $("range").close();
      const count = await changeUnseen({ type: "range", state: decision, ...range() });
      if (count !== undefined) toast(`${fixes(count)} ${decision}. U takes it back.`);
    };
  }
  $("range").showModal();
  if (score !== null) $("range-score").select();
  previewRange();
}

function showSummary({ total, precision, commands, to }) {
  $("finish-counts").replaceChildren(element("b", {}, `${tally(total)}. `), "All is saved.");
  const estimate = precision ? precisionText(precision, total.undecided, "them") : "";
  $("finish-undecided").hidden = !total.undecided;
  $("finish-undecided").textContent = `The merge applies the undecided fixes too. ${estimate}`;
  const format = $("format").value || to;
  $("format").replaceChildren(...Object.keys(commands).map((name) => new Option(name)));
  $("format").value = format;
  $("format").onchange = () => {
    // Lines break between words, not at the hyphens of an option.
    const words = commands[$("format").value].split(/( )/);
    $("command").replaceChildren(...words.map((word) => (word.trim() ? element("span", {}, word) : word)));
  };
  $("format").onchange();
}

function showProblems({ count, first }) {
  const [sentence, list] = $("finish-problems").children;
  $("finish-problems").hidden = !count;
  sentence.textContent = `The merge would stop: the datasets no longer fit ${fixes(count)}.`;
  list.replaceChildren(...first.map((text) => element("li", {}, text)));
}

export async function finish() {
  await whenSaved();
  showSummary(await call("summary"));
  if (!$("finish").open) $("finish").showModal();
  showProblems({ count: 0, first: [] });
  $("copy").onclick = async () => {
    await navigator.clipboard.writeText($("command").textContent);
    toast("Copied.");
  };
  $("reject-unfit").onclick = () => changeUnseen({ type: "reject unfit" }).then(finish);
  $("stop").onclick = async () => {
    state.hasEnded = true;
    await call("stop");
    showError("");
    $("finish-title").textContent = "The review has ended";
    $("stop").hidden = $("finish").querySelector("[data-close]").hidden = true;
  };
  // The rows are checked a few at a time, so that the command shows at once.
  let problems;
  do problems = await call("problems");
  while ($("finish").open && !problems.is_complete && !state.hasEnded);
  showProblems(problems);
}
