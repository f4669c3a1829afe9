// Starts the page, and ties its controls and keys to what they do.

import { decideAndGoOn, decideCard, decidePage, step, toggleIgnore } from "./actions.js";
import { drawDetail, isDetailOpen, nudge, openDetail, redrawDetail, toggleZoom, zoom } from "./detail.js";
import { chooseClass, decideByConfidence, finish } from "./dialogs.js";
import { $, fixes, number, precisionText, showError, tally } from "./dom.js";
import { legend } from "./drawing.js";
import { drawGrid, measure, stepRows } from "./grid.js";
import { canUndo, chosenCard, keepInStep, nextPage, onChange, previousPage } from "./review.js";
import { setLayout, setView, state, undo } from "./review.js";
import { call } from "./server.js";

const RESIZE_MS = 200;
const WIDE_INTERVAL = 0.25;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const facetMenus = [...document.querySelectorAll("[data-facet]")];

addEventListener("unhandledrejection", (event) => state.hasEnded || showError(event.reason.message));
const overview = await call("overview");

function chosenView() {
  const set = facetMenus.filter((menu) => menu.value);
  const filters = Object.fromEntries(set.map((menu) => [menu.dataset.facet, menu.value]));
  return { filters, state: $("state").value, order: $("order").value };
}

function showOverview() {
  $("file").textContent = overview.file;
  document.title = `${overview.file} – dpmbias review`;
  for (const menu of facetMenus) {
    const names = overview.facets[menu.dataset.facet];
    const options = names.map(([name, count]) => new Option(`${name} (${number(count)})`, name));
    menu.replaceChildren(new Option("all", ""), ...options);
  }
  const notices = [];
  if (overview.without_image) {
    notices.push(`The datasets have no image for ${fixes(overview.without_image)}. Have they changed?`);
  }
  if (overview.skipped) {
    notices.push(`Not shown: ${fixes(overview.skipped)} of ${overview.others.join(", ")}, which you did not give.`);
  }
  $("notice").append(notices.join(" "));
  $("notice").hidden = !notices.length;
  $("notice").firstChild.onclick = () => {
    $("notice").hidden = true;
    resize();
  };
  $("legend").append(...legend());
  $("help-legend").append(...legend());
}

function drawEmpty({ total }) {
  const [sentence, button] = $("empty").children;
  const isDone = !total.undecided && state.view.state === "undecided";
  const all = total.accepted + total.rejected + total.undecided;
  sentence.textContent = isDone ? "Every fix is decided." : "No fix is left in this view.";
  if (!all) sentence.textContent = "This file proposes no fixes.";
  button.textContent = isDone ? "Show the merge command" : "Show all undecided fixes";
  button.onclick = isDone ? finish : () => setView({ ...state.view, filters: {}, state: "undecided" });
}

function draw() {
  const { standing, view, page } = state;
  if (!standing) return;
  drawGrid(openDetail);
  drawDetail();
  $("empty").hidden = page.ids.length > 0;
  drawEmpty(standing);
  const { counts, precision, total } = standing;
  const isFiltered = Object.keys(view.filters).length > 0;
  $("total").textContent = tally(total);
  $("counts").textContent = `${fixes(counts.undecided)} to go${isFiltered ? " with these filters" : ""}.`;
  if (precision && precision.high - precision.low > WIDE_INTERVAL && view.order !== "random") {
    $("counts").append(" A page in random order narrows the estimate.");
  }
  $("precision").textContent = counts.undecided ? precisionText(precision, counts.undecided) : "";
  $("precision").title = $("precision").textContent;
  $("saving").textContent = state.hasFailed ? "Not saved" : state.unsaved ? "Saving…" : "Saved";
  $("undo").disabled = !canUndo();
  $("previous").disabled = !state.earlier.length;
  for (const id of ["next", "accept-page", "reject-page"]) $(id).disabled = !page.ids.length;
  showView(view);
}

let shownView;

/** An undo may go back to another view. */
function showView(view) {
  if (view === shownView) return;
  shownView = view;
  for (const menu of facetMenus) {
    menu.value = view.filters[menu.dataset.facet] ?? "";
    menu.className = menu.value ? "set" : "";
  }
  $("state").value = view.state;
  $("order").value = view.order;
}

const accept = () => decideAndGoOn("accepted");
const reject = () => decideAndGoOn("rejected");
const rename = () => chooseClass(overview.classes);
const help = () => $("help").showModal();
const leaveUndecided = () => chosenCard() && decideCard(chosenCard(), "undecided");
const closeDetail = () => $("detail").close();

const BUTTONS = {
  "help-button": help,
  "finish-button": finish,
  undo,
  previous: previousPage,
  next: nextPage,
  "range-button": decideByConfidence,
  "reject-page": () => decidePage("rejected"),
  "accept-page": () => decidePage("accepted"),
  "detail-accept": accept,
  "detail-reject": reject,
  "detail-class": rename,
  "detail-ignore": toggleIgnore,
  "detail-zoom": toggleZoom,
  "detail-undo": undo,
  "detail-previous": () => step(-1),
  "detail-next": () => step(1),
};
const KEYS = {
  a: accept,
  r: reject,
  c: rename,
  i: toggleIgnore,
  u: undo,
  f: finish,
  "?": help,
  backspace: leaveUndecided,
  delete: leaveUndecided,
  arrowleft: () => step(-1),
  arrowright: () => step(1),
  h: () => document.body.classList.add("bare"),
};
const GRID_KEYS = {
  ...KEYS,
  "shift a": BUTTONS["accept-page"],
  "shift r": BUTTONS["reject-page"],
  b: decideByConfidence,
  n: nextPage,
  p: previousPage,
  pagedown: nextPage,
  pageup: previousPage,
  arrowup: () => stepRows(-1),
  arrowdown: () => stepRows(1),
  " ": openDetail,
  enter: openDetail,
};
const DETAIL_KEYS = {
  ...KEYS,
  z: toggleZoom,
  "+": () => zoom(1.5),
  "=": () => zoom(1.5),
  "-": () => zoom(1 / 1.5),
  " ": closeDetail,
  enter: closeDetail,
};

function actionOf(event) {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey) return key === "z" && !event.shiftKey ? undo : null;
  if (isDetailOpen() && event.key in ARROWS && (event.shiftKey || event.altKey)) {
    return () => nudge(ARROWS[event.key], event.altKey);
  }
  if (event.altKey) return null;
  const keys = isDetailOpen() ? DETAIL_KEYS : GRID_KEYS;
  return (event.shiftKey && keys[`shift ${key}`]) || keys[key];
}

function onKey(event) {
  if (document.querySelector("dialog.small[open]") || event.target.matches("select")) return;
  if (event.target.matches("button:focus-visible") && [" ", "Enter"].includes(event.key)) return;
  const action = actionOf(event);
  if (!action) return;
  event.preventDefault();
  // A key that is held down must not decide what nobody has seen.
  if (!event.repeat || event.key in ARROWS) action();
}

function connect() {
  for (const [id, action] of Object.entries(BUTTONS)) $(id).onclick = () => action();
  for (const button of document.querySelectorAll("[data-close]")) {
    button.onclick = () => button.closest("dialog").close();
  }
  // A click leaves the focus where it was, so that the keys keep their meaning.
  addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault());
  addEventListener("keydown", onKey);
  const showBoxes = () => document.body.classList.remove("bare");
  addEventListener("keyup", showBoxes);
  addEventListener("blur", showBoxes);
  $("finish").addEventListener("cancel", (event) => state.hasEnded && event.preventDefault());
  $("view").onchange = ({ target }) => {
    target.blur();
    if (target === $("size")) setLayout(measure(Number(target.value)));
    else setView(chosenView());
  };
  let timer;
  addEventListener("resize", () => {
    clearTimeout(timer);
    timer = setTimeout(resize, RESIZE_MS);
  });
}

/** The page keeps its cards unless another number of them fits. */
function resize() {
  const layout = measure(Number($("size").value));
  const isSame = layout.columns === state.layout.columns && layout.rows === state.layout.rows;
  if (isSame) Object.assign(state.layout, layout);
  else setLayout(layout);
  redrawDetail();
}

showOverview();
connect();
onChange(draw);
keepInStep();
state.view = chosenView();
await setLayout(measure(Number($("size").value)));
