// Pictures with boxes on them. Each is an SVG whose units are the pixels of the image.

import { element, svgElement } from "./dom.js";
import { picture } from "./server.js";

export const PRIORITY = { detail: 0, page: 1, nextPage: 2 };

const HALF_LINE = 2; // CSS pixels, of a proposal
const NARROWEST_NAMED = 28; // CSS pixels, of a label

const rectangle = ([x0, y0, x1, y1]) => ({ x: x0, y: y0, width: x1 - x0, height: y1 - y0 });
const overlaps = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];

export const grip = (box, attributes) => svgElement("rect", { ...rectangle(box), ...attributes });
export const setView = (svg, view) => svg.setAttribute("viewBox", Object.values(rectangle(view)));

/** The box around all of a card's boxes, or its whole image. */
export function extent(card, image) {
  const boxes = [card.new, card.old].filter(Boolean).map((label) => label.box);
  if (!boxes.length) return [0, 0, ...image.size];
  return [0, 1, 2, 3].map((side) => (side < 2 ? Math.min : Math.max)(...boxes.map((b) => b[side])));
}

/** A view of the shape `width` by `height`, centred on a box, and `context` times as large. */
export function viewAround([x0, y0, x1, y1], width, height, context) {
  const scale = (context * Math.max((x1 - x0) / width, (y1 - y0) / height)) / 2;
  const [x, y] = [(x0 + x1) / 2, (y0 + y1) / 2];
  return [x - scale * width, y - scale * height, x + scale * width, y + scale * height];
}

/** A promise of an <image> of what the view shows, sharp at `width` CSS pixels. */
export async function imageIn(number, image, view, width, priority) {
  const region = [
    Math.max(0, Math.floor(view[0])),
    Math.max(0, Math.floor(view[1])),
    Math.min(image.size[0], Math.ceil(view[2])),
    Math.min(image.size[1], Math.ceil(view[3])),
  ];
  const longer = Math.max(region[2] - region[0], region[3] - region[1]);
  const side = Math.min(longer, (longer * width * devicePixelRatio) / (view[2] - view[0]));
  const href = await picture(number, region, side, priority);
  return svgElement("image", { ...rectangle(region), href, preserveAspectRatio: "none" });
}

/** `style` is "label", "new", "old" or "other". */
export function drawBox(box, style) {
  const lines = ["under", "over"].map((line) => grip(box, { class: line }));
  return svgElement("g", { class: `box ${style}` }, ...lines);
}

// Below, `unit` is the number of the image's pixels in one of the screen.

function withName(drawn, name, [x, y], fontSize, unit) {
  const font = { "font-size": fontSize * unit, "stroke-width": 3 * unit };
  drawn.append(svgElement("text", { x, y, ...font }, name));
  return drawn;
}

/** The labels that the image has in this view, but for the one at `skipped`. */
export function drawLabels(image, view, skipped, unit, areNamed) {
  return image.boxes.flatMap((box, position) => {
    if (position === skipped || !overlaps(box, view)) return [];
    const drawn = drawBox(box, "label");
    if (!areNamed || box[2] - box[0] < NARROWEST_NAMED * unit) return [drawn];
    return [withName(drawn, image.labels[position], [box[0] + 4 * unit, box[1] + 14 * unit], 12, unit)];
  });
}

/** Its lines lie outside its boxes, where they hide nothing of a small object. */
export function drawProposal(card, unit, isNamed) {
  return ["old", "new"].filter((style) => card[style]).map((style) => {
    const box = card[style].box.map((value, side) => value + (side < 2 ? -1 : 1) * HALF_LINE * unit);
    const drawn = drawBox(box, style);
    const y = style === "new" ? box[1] - 7 * unit : box[3] + 18 * unit;
    return isNamed ? withName(drawn, card[style].name, [box[0], y], 15, unit) : drawn;
  });
}

export const problem = (text) => element("p", { className: "problem" }, text);
export const tag = (text, side) => element("span", { className: `tag ${side}` }, text);

export function legend() {
  const meanings = {
    new: "the proposal",
    label: "a label that is there",
    old: "the label that it changes",
    other: "another proposal",
  };
  return Object.entries(meanings).map(([style, meaning]) => {
    const sample = svgElement("svg", { class: "sample" }, drawBox([6, 5, 40, 19], style));
    return element("li", {}, sample, meaning);
  });
}
