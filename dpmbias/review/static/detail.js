// The chosen fix on its whole image, with all that is known of it.

import { canIgnore } from "./actions.js";
import { $, element, proposal, score } from "./dom.js";
import { PRIORITY, extent, problem } from "./drawing.js";
import { canUndo, chosenCard, edit, state } from "./review.js";
import { call, forgetPictures } from "./server.js";
import { ALL_SIDES, Viewer, moved } from "./viewer.js";

const CONTEXTS = [3.5, 2, 1.2]; // the side of a zoomed view over that of the box
const CLOSER = 0.7; // The first is taken that shows less than this share of the whole view's side.
const NUDGE = 2; // CSS pixels
const STATES = { undecided: "Undecided", accepted: "✓ Accepted", rejected: "✕ Rejected" };

let viewers = [];
let shownId = null;
let neighbours = [];
let startsZoomed = false;

export const isDetailOpen = () => $("detail").open;

export function openDetail() {
  if (!chosenCard()) return;
  $("detail").showModal();
  $("detail").focus();
  redrawDetail();
}

export function redrawDetail() {
  shownId = null;
  drawDetail();
}

function facts(card) {
  const first = card.proposed && `${card.proposed.name} at ${card.proposed.box.map(Math.round).join(", ")}`;
  const rows = {
    confidence: score(card.score),
    reason: card.reason,
    source: card.source,
    image: card.name,
    dataset: card.dataset,
    split: card.split,
    "at first": first,
    line: String(card.line),
  };
  const known = Object.entries(rows).filter(([, text]) => text);
  return known.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]);
}

function showImages(card) {
  forgetPictures(PRIORITY.detail);
  $("stage").replaceChildren();
  const numbers = [card.image, card.original].filter((number) => number !== null);
  viewers = numbers.map((number, side) => {
    const image = state.images.get(number);
    const title = card.action === "drop" && `${side ? "Keep" : "Drop"} ${image.name}`;
    return new Viewer($("stage"), number, image, title, (edited, box) => edit(edited, { box }));
  });
  viewers.forEach((viewer) => viewer.load());
  if (!viewers.length) $("stage").append(element("div", { className: "picture" }, problem(card.problem)));
  else if (startsZoomed) zoomToBox(card);
  neighbours = [];
  if (card.new) call("neighbours", { row: card.id }).then(({ cards }) => {
    if (shownId !== card.id) return;
    neighbours = cards;
    drawDetail();
  }, () => {});
}

export function drawDetail() {
  const card = chosenCard();
  if (!isDetailOpen()) return;
  if (!card) return $("detail").close();
  if (card.id !== shownId) {
    shownId = card.id;
    showImages(card);
  }
  if (viewers.length) {
    viewers[0].card = card;
    viewers[0].others = neighbours.filter((it) => it.id !== card.id && it.new && it.state !== "rejected");
  }
  viewers.forEach((viewer) => viewer.draw());
  $("detail-title").textContent = proposal(card).replace(/^\+/, "add");
  $("detail-state").textContent = STATES[card.state] + (card.proposed ? ", with your edit" : "");
  $("detail-state").className = card.state;
  $("detail-problem").textContent = card.problem ?? card.warning ?? "";
  $("detail-problem").hidden = !$("detail-problem").textContent;
  $("detail-facts").replaceChildren(...facts(card));
  $("detail-accept").disabled = Boolean(card.problem);
  $("detail-class").disabled = $("drag-hint").hidden = !card.new;
  $("detail-ignore").disabled = !canIgnore(card);
  $("detail-ignore").firstChild.textContent = card.action === "ignore" ? "An object" : "Can't tell";
  $("detail-undo").disabled = !canUndo();
}

function zoomToBox(card) {
  const [viewer] = viewers;
  const views = CONTEXTS.map((context) => viewer.around(extent(card, viewer.image), context));
  const whole = viewer.whole();
  viewer.look(views.find((view) => view[2] - view[0] < CLOSER * (whole[2] - whole[0])) ?? views.at(-1));
}

/** Between the whole image and the box. The next fix opens the same way. */
export function toggleZoom() {
  if (!viewers.length) return;
  startsZoomed = !viewers[0].isZoomed;
  if (startsZoomed) zoomToBox(chosenCard());
  else viewers.forEach((viewer) => viewer.look(viewer.whole()));
}

export const zoom = (factor) => viewers.forEach((viewer) => viewer.zoom(factor));

/** Move the box one step in a direction [x, y], or only its right and bottom sides. */
export function nudge(direction, isResizing) {
  const card = chosenCard();
  if (!card?.new) return;
  const [{ unit, image }] = viewers;
  const by = direction.map((sign) => sign * NUDGE * unit);
  edit(card, { box: moved(card.new.box, isResizing ? [2, 3] : ALL_SIDES, by, image.size) });
}
