// One whole image, which can be zoomed and moved, and whose proposed box can be dragged.

import { element, svgElement } from "./dom.js";
import { PRIORITY, drawBox, drawLabels, drawProposal, grip, imageIn } from "./drawing.js";
import { problem, setView, tag, viewAround } from "./drawing.js";

const GRIP = 5; // CSS pixels, half the side of a handle
const LEAST_DRAG = 3; // CSS pixels that a click may slip
const LEAST_SIDE = 2; // pixels of the image, of a box
const NARROWEST_VIEW = 24; // pixels of the image
const SHARPEN_MS = 120;
const WHEEL_RATE = 0.002;
// The sides of a box that each handle moves, as positions in [x0, y0, x1, y1].
const HANDLES = {
  nw: [0, 1], n: [1], ne: [2, 1], e: [2], se: [2, 3], s: [3], sw: [0, 3], w: [0],
};
export const ALL_SIDES = [0, 1, 2, 3];

/** A box with these sides moved by [dx, dy], as far as the image and its other sides allow. */
export function moved(box, sides, by, size) {
  const result = [...box];
  for (const side of sides) {
    const [axis, isWhole] = [side % 2, sides.length === ALL_SIDES.length];
    let [least, most] = [-box[axis], size[axis] - box[axis + 2]];
    if (!isWhole && side < 2) most = box[side + 2] - box[side] - LEAST_SIDE;
    if (!isWhole && side >= 2) least = box[axis] - box[side] + LEAST_SIDE;
    result[side] += Math.max(least, Math.min(most, by[axis]));
  }
  return result.map((value) => Math.round(100 * value) / 100);
}

export class Viewer {
  /** `onEdit` is called with the box when a drag of it ends. */
  constructor(parent, number, image, title, onEdit) {
    Object.assign(this, { number, image, onEdit, card: {}, others: [] });
    [this.coarse, this.sharp, this.boxes] = [0, 1, 2].map(() => svgElement("g"));
    this.svg = svgElement("svg", {}, this.coarse, this.sharp, this.boxes);
    this.pane = element("div", { className: "picture" }, this.svg);
    if (title) this.pane.append(tag(title, "top"));
    parent.append(this.pane);
    this.svg.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    this.svg.onpointerdown = (event) => event.button === 0 && this.drag(event);
  }

  /** Call it once the pane has its size. */
  load() {
    this.view = this.whole();
    imageIn(this.number, this.image, this.view, this.pane.clientWidth, PRIORITY.detail).then(
      (picture) => this.coarse.replaceChildren(picture),
      (error) => this.pane.append(problem(error.message)),
    );
  }

  around(box, context) {
    return viewAround(box, this.pane.clientWidth, this.pane.clientHeight, context);
  }

  whole() {
    return this.around([0, 0, ...this.image.size], 1.04);
  }

  /** The image's pixels to one of the screen. */
  get unit() {
    return (this.view[2] - this.view[0]) / this.pane.clientWidth;
  }

  get isZoomed() {
    const whole = this.whole();
    return this.view[2] - this.view[0] < 0.999 * (whole[2] - whole[0]);
  }

  /** Some of the image always stays in sight. */
  look(view) {
    const shift = [0, 1].map((axis) => {
      const centre = (view[axis] + view[axis + 2]) / 2;
      return Math.max(0, Math.min(this.image.size[axis], centre)) - centre;
    });
    this.view = view.map((value, side) => value + shift[side % 2]);
    if (!this.isZoomed) this.view = this.whole();
    this.draw();
    clearTimeout(this.timer);
    if (this.isZoomed) this.timer = setTimeout(() => this.sharpen(), SHARPEN_MS);
  }

  async sharpen() {
    const { view, pane } = this;
    if (!pane.isConnected) return;
    const loading = imageIn(this.number, this.image, view, pane.clientWidth, PRIORITY.detail);
    const picture = await loading.catch(() => null);
    if (picture && view === this.view) this.sharp.replaceChildren(picture);
  }

  zoom(factor, point) {
    const [x0, y0, x1, y1] = this.view;
    const centre = point ?? [(x0 + x1) / 2, (y0 + y1) / 2];
    const shrink = Math.max(1 / factor, Math.min(1, NARROWEST_VIEW / (x1 - x0)));
    this.look(this.view.map((value, side) => centre[side % 2] + (value - centre[side % 2]) * shrink));
  }

  wheel(event) {
    event.preventDefault();
    const { left, top } = this.pane.getBoundingClientRect();
    const offset = [event.clientX - left, event.clientY - top];
    const point = offset.map((pixels, axis) => this.view[axis] + pixels * this.unit);
    const pinch = event.ctrlKey ? 5 : 1; // A touchpad's pinch comes as small steps with Ctrl.
    this.zoom(Math.exp(-event.deltaY * WHEEL_RATE * pinch), point);
  }

  drag(start) {
    const sides = start.target.dataset.sides?.split(",").map(Number);
    const { view, unit, card, svg } = this;
    let hasMoved = false;
    svg.setPointerCapture(start.pointerId);
    svg.onpointermove = (event) => {
      const pixels = [event.clientX - start.clientX, event.clientY - start.clientY];
      hasMoved ||= Math.hypot(...pixels) >= LEAST_DRAG;
      if (!hasMoved) return;
      const by = pixels.map((length) => length * unit);
      if (!sides) return this.look(view.map((value, side) => value - by[side % 2]));
      this.dragged = moved(card.new.box, sides, by, this.image.size);
      this.draw();
    };
    svg.onpointerup = svg.onpointercancel = (event) => {
      const box = this.dragged;
      svg.onpointermove = svg.onpointerup = svg.onpointercancel = this.dragged = null;
      if (box && event.type === "pointerup") this.onEdit(card, box);
      this.draw();
    };
  }

  draw() {
    const { image, view, unit, dragged } = this;
    const card = dragged ? { ...this.card, new: { ...this.card.new, box: dragged } } : this.card;
    setView(this.svg, view);
    this.boxes.replaceChildren(
      ...drawLabels(image, view, card.position, unit, true),
      ...this.others.map((other) => drawBox(other.new.box, "other")),
      ...drawProposal(card, unit, true),
      ...(card.new ? this.handles(card.new.box) : []),
    );
  }

  /** A box that is small on the screen gets its handles outside, so that it can still be moved. */
  handles(box) {
    const half = GRIP * this.unit;
    const isSmall = Math.min(box[2] - box[0], box[3] - box[1]) < 8 * half;
    const body = grip(box, { class: "grip", cursor: "move", "data-sides": ALL_SIDES });
    const handles = Object.entries(HANDLES).filter(([, sides]) => !isSmall || sides.length === 2);
    return [body, ...handles.map(([name, sides]) => {
      const point = [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2];
      for (const side of sides) point[side % 2] = box[side] + (isSmall ? (side < 2 ? -half : half) : 0);
      const square = [point[0] - half, point[1] - half, point[0] + half, point[1] + half];
      return grip(square, { class: "grip corner", cursor: `${name}-resize`, "data-sides": sides });
    })];
  }
}
