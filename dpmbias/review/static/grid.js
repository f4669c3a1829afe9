// The grid of crops. A page is as many as fit the window, so that nothing needs scrolling.

import { decideCard, seen } from "./actions.js";
import { $, element, proposal, score, svgElement } from "./dom.js";
import { PRIORITY, drawLabels, drawProposal, extent, imageIn } from "./drawing.js";
import { problem, setView, tag, viewAround } from "./drawing.js";
import { choose, pageCards, span, state } from "./review.js";
import { forgetPictures } from "./server.js";

const GAP = 8; // CSS pixels, as in the style sheet
const CAPTION = 26;
const CONTEXT = 1.7; // the side of a crop over that of its box

/** The columns and rows that fill the window with crops of about this side. */
export function measure(side) {
  const { width, height } = $("grid").getBoundingClientRect();
  const columns = 2 * Math.max(1, Math.round(width / (side + GAP) / 2)); // Copies take two.
  const rows = Math.max(1, Math.round(height / (side + CAPTION + GAP)));
  const cell = (length, count) => Math.max(1, (length + GAP) / count - GAP);
  return { columns, rows, width: cell(width, columns), height: cell(height, rows) - CAPTION };
}

/** Each of a card's images, with the view of it that the card shows. */
function views(card) {
  const { width, height } = state.layout;
  return [card.image, card.original].filter((number) => number !== null).map((number) => {
    const image = state.images.get(number);
    const whole = viewAround([0, 0, ...image.size], width, height, 1);
    const close = viewAround(extent(card, image), width, height, CONTEXT);
    return { number, image, view: close[2] - close[0] < whole[2] - whole[0] ? close : whole };
  });
}

function drawPictures(card) {
  const loading = [];
  const panes = views(card).map(({ number, image, view }, side) => {
    const unit = (view[2] - view[0]) / state.layout.width;
    const labels = card.action === "drop" ? [] : drawLabels(image, view, card.position, unit, false);
    const svg = svgElement("svg", {}, ...labels, ...drawProposal(card, unit, false));
    setView(svg, view);
    const pane = element("div", { className: "picture" }, svg);
    if (span(card) === 2) pane.append(tag(side ? "keep" : "drop", "bottom"));
    const shown = imageIn(number, image, view, state.layout.width, PRIORITY.page);
    loading.push(shown.then((picture) => svg.prepend(picture)));
    shown.catch((error) => pane.append(problem(error.message)));
    return pane;
  });
  Promise.all(loading).then(() => seen.add(card.key), () => {});
  if (card.is_held_out) panes.push(tag(card.split, "top"));
  if (card.problem) panes.push(problem(card.problem));
  else if (card.warning) panes.push(tag(card.warning, "bottom"));
  return panes;
}

function drawCard(card, position, open) {
  const toggle = (decision) => (event) => {
    event.preventDefault();
    choose(position);
    const now = state.cards.get(card.id);
    decideCard(now, now.state === decision ? "undecided" : decision);
  };
  const button = (text, title, decision) =>
    element("button", { title, ariaLabel: title, tabIndex: -1, onclick: toggle(decision) }, text);
  const pictures = element("div", { className: "pictures" }, ...drawPictures(card));
  pictures.onclick = () => {
    choose(position);
    open();
  };
  const caption = element(
    "div",
    { className: "caption", title: [`${card.dataset}/${card.name}`, card.reason, card.source].join("\n") },
    element("span", { className: "what" }, proposal(card)),
    element("span", { className: "score" }, score(card.score)),
    button("✕", "Reject", "rejected"),
    button("✓", "Accept", "accepted"),
  );
  const drawn = element("div", { oncontextmenu: toggle("rejected") }, pictures, caption);
  drawn.dataset.line = card.line;
  return drawn;
}

let drawn = new Map(); // by what a card looks like, whatever its state
let drawnPage;

export function drawGrid(open) {
  const isNewPage = drawnPage !== state.page;
  if (isNewPage) {
    forgetPictures(PRIORITY.page, PRIORITY.nextPage);
    drawn.clear();
    drawnPage = state.page;
    $("grid").style.gridTemplate = `repeat(${state.layout.rows}, 1fr) / repeat(${state.layout.columns}, 1fr)`;
  }
  const before = drawn;
  drawn = new Map();
  for (const [position, card] of pageCards().entries()) {
    const look = JSON.stringify([position, card.id, card.key, card.action, card.new, card.problem]);
    const node = before.get(look) ?? drawCard(card, position, open);
    node.className = `card ${card.state}`;
    node.classList.toggle("pair", span(card) === 2);
    node.classList.toggle("chosen", position === state.chosen);
    drawn.set(look, node);
  }
  const nodes = [...drawn.values()];
  const { children } = $("grid");
  if (nodes.length !== children.length || nodes.some((node, at) => node !== children[at])) {
    $("grid").replaceChildren(...nodes);
  }
  if (isNewPage) {
    for (const { number, image, view } of state.coming.flatMap(views)) {
      imageIn(number, image, view, state.layout.width, PRIORITY.nextPage).catch(() => {});
    }
  }
}

/** Choose the card above or below. */
export function stepRows(by) {
  const boxes = [...$("grid").children].map((node) => node.getBoundingClientRect());
  const from = boxes[state.chosen];
  if (!from) return;
  const [x, y] = [from.left + GAP, from.top + from.height / 2 + by * (from.height + GAP)];
  const position = boxes.findIndex((box) => box.left <= x && x < box.right && box.top <= y && y < box.bottom);
  if (position >= 0) choose(position);
}
