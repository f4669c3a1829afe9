// The state of this tab: its view, its page of cards, and the changes on their way to the file.

import { fixes, showError, toast } from "./dom.js";
import { call } from "./server.js";

const POLL_MS = 2000;

export const state = {
  view: { filters: {}, state: "undecided", order: "confident" },
  layout: { columns: 1, rows: 1 },
  page: { ids: [], after: -1, last: -1 }, // `after` and `last` are ranks in the view's order
  earlier: [], // the pages before this one
  coming: [], // the cards of the next one
  chosen: 0,
  cards: new Map(),
  images: new Map(),
  standing: null, // the server's counts and estimate
  moves: 0, // to other pages, that are under way
  unsaved: 0,
  hasFailed: false,
  hasEnded: false,
};

const listeners = [];
export const onChange = (listener) => listeners.push(listener);
const notify = () => listeners.forEach((listener) => listener());

export const pageCards = () => state.page.ids.map((id) => state.cards.get(id)).filter(Boolean);
export const chosenCard = () => pageCards()[state.chosen];
export const span = (card) => (card.original === null ? 1 : 2);

let queued = []; // changes that wait for the one request that is under way
let sent = [];
let saving = Promise.resolve();
const undoable = [];

/** Take in an answer. What has not been saved yet stays as the person left it. */
function absorb({ cards, images, ...standing }) {
  const isStale = standing.revision < state.standing?.revision;
  for (const [number, image] of Object.entries(images)) state.images.set(Number(number), image);
  for (const card of cards) if (!isStale || !state.cards.has(card.id)) state.cards.set(card.id, card);
  for (const { anticipate } of [...sent, ...queued]) anticipate?.();
  if (!isStale) state.standing = standing;
}

/** How many of these cards the grid holds. */
function fitting(cards) {
  const { columns, rows } = state.layout;
  let used = 0;
  for (const [count, card] of cards.entries()) {
    if ((used % columns) + span(card) > columns) used += columns - (used % columns);
    used += span(card);
    if (used > columns * rows) return Math.max(1, count);
  }
  return cards.length;
}

let navigation = Promise.resolve();

/** Steps between pages are taken one after another, once all changes are saved. */
function navigate(step) {
  state.moves += 1;
  navigation = navigation.then(whenSaved).then(step).catch((error) => showError(error.message));
  navigation = navigation.then(() => {
    state.moves -= 1;
    notify();
  });
  return navigation;
}

export async function whenSaved() {
  while (state.unsaved) await saving;
}

async function fetchPage(after) {
  const count = 2 * state.layout.columns * state.layout.rows;
  const { ranks, ...answer } = await call("page", { view: state.view, after, count });
  absorb(answer);
  const shown = fitting(answer.cards);
  state.coming = answer.cards.slice(shown);
  const ids = answer.cards.slice(0, shown).map((card) => card.id);
  return { ids, after, last: ranks[shown - 1] ?? after };
}

async function showAgain(page, chosen) {
  absorb(await call("state", { view: state.view, rows: page.ids }));
  Object.assign(state, { page, chosen });
}

export const setView = (view) =>
  navigate(async () => {
    state.view = view;
    Object.assign(state, { page: await fetchPage(-1), earlier: [], chosen: 0 });
  });

export const setLayout = (layout) =>
  navigate(async () => {
    state.layout = layout;
    Object.assign(state, { page: await fetchPage(state.page.after), chosen: 0 });
  });

/** After the last page come the fixes that were passed over, if any are still undecided. */
export const nextPage = () =>
  navigate(async () => {
    if (state.hasFailed) return;
    let page = await fetchPage(state.page.last);
    if (!page.ids.length && state.view.state === "undecided") page = await fetchPage(-1);
    else if (!page.ids.length) return toast("This is the last page.");
    if (page.ids.length && page.after < 0) toast("That was the last page. These are still undecided.");
    if (state.page.ids.length) state.earlier.push(state.page);
    Object.assign(state, { page, chosen: 0 });
  });

export const previousPage = (atItsEnd = false) =>
  navigate(async () => {
    const page = state.earlier.pop();
    if (page) await showAgain(page, atItsEnd ? page.ids.length - 1 : 0);
  });

export function choose(position) {
  state.chosen = Math.max(0, Math.min(position, state.page.ids.length - 1));
  notify();
}

/** Show a change at once through `anticipate`, and save it. */
function change(message, anticipate) {
  const id = crypto.randomUUID();
  if (message.type !== "undo") {
    const { view, layout, page, chosen, earlier } = state;
    undoable.push({ id, view, layout, page, chosen, earlier: [...earlier] });
  }
  queued.push({ message: { ...message, id }, anticipate });
  anticipate?.();
  state.unsaved += 1;
  if (!sent.length) saving = save();
  notify();
  return id;
}

function send(changes) {
  const messages = changes.map(({ message }) => message);
  const known = state.page.ids.map((id) => state.cards.get(id)?.image ?? null);
  return call("change", { changes: messages, view: state.view, rows: state.page.ids, known });
}

const changedCounts = {};

async function save() {
  while (queued.length) {
    [sent, queued] = [queued, []];
    try {
      const { changed, ...answer } = await send(sent);
      Object.assign(changedCounts, changed);
      sent = [];
      absorb(answer);
      if (state.hasFailed) showError("");
      state.hasFailed = false;
    } catch (error) {
      const lost = new Set([...sent, ...queued].map(({ message }) => message.id));
      undoable.splice(0, undoable.length, ...undoable.filter(({ id }) => !lost.has(id)));
      state.hasFailed = true;
      showError(`Not saved. ${error.message}`);
      await showAsSaved();
    }
    state.unsaved = queued.length;
    notify();
  }
}

/** Take back what was anticipated. If the server is gone, no decision is left on the screen. */
async function showAsSaved() {
  const answer = await call("state", { view: state.view, rows: state.page.ids }).catch(() => null);
  for (const { anticipate } of [...sent, ...queued].reverse()) anticipate?.revert();
  [sent, queued] = [[], []];
  if (answer) absorb(answer);
}

/** A function that gives cards these fields, with `revert` to take them back. */
function anticipation(cards, fields) {
  const anticipate = () => {
    for (const { id } of cards) state.cards.set(id, { ...state.cards.get(id), ...fields });
  };
  anticipate.revert = () => cards.forEach((card) => state.cards.set(card.id, card));
  return anticipate;
}

const reference = ({ id, key }) => ({ id, key });

export function decide(cards, decision, onlyUndecided = false) {
  const message = { type: "decide", cards: cards.map(reference), state: decision };
  change({ ...message, only_undecided: onlyUndecided }, anticipation(cards, { state: decision }));
}

/** `fields` are some of `name`, `box` and `action`. */
export function edit(card, fields) {
  const { name = card.new.name, box = card.new.box, action = card.action } = fields;
  const shown = { state: "accepted", action, class: name, new: { name, box } };
  change({ type: "edit", card: reference(card), ...fields }, anticipation([card], shown));
}

/** A change to fixes that are not on the page. It resolves to how many there were. */
export async function changeUnseen(message) {
  const id = change(message);
  await whenSaved();
  if (id in changedCounts) await setView(state.view);
  return changedCounts[id];
}

export const canUndo = () => undoable.length > 0;

/** Go back to where the last change was made, and take it back. */
export const undo = () =>
  navigate(async () => {
    const last = undoable.pop();
    if (!last) return toast("There is nothing to undo.");
    const { id: undone, layout, ...place } = last;
    Object.assign(state, layout === state.layout ? place : { view: place.view });
    const id = change({ type: "undo", change: undone });
    await whenSaved();
    if (layout !== state.layout) state.page = await fetchPage(place.page.after);
    if (id in changedCounts) toast(`Undid ${fixes(changedCounts[id])}.`);
  });

/** Follow other tabs and programs, and lose nothing when this tab is closed. */
export function keepInStep() {
  let isUnreachable = false;
  async function poll() {
    if (document.hidden || state.unsaved || !state.standing) return;
    try {
      const revision = await call("revision");
      if (isUnreachable && !state.hasFailed) showError("");
      isUnreachable = false;
      if (revision === state.standing.revision || state.moves) return;
      absorb(await call("state", { view: state.view, rows: state.page.ids }));
      notify();
    } catch (error) {
      if (!state.hasFailed && !state.hasEnded) showError(error.message);
      isUnreachable = true;
    }
  }
  setInterval(poll, POLL_MS);
  addEventListener("focus", poll);
  addEventListener("pagehide", () => queued.length && send(queued.splice(0)));
}
