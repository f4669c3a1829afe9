// What the keys and buttons do to the chosen card, in the grid and on the whole image alike.

import { fixes, toast } from "./dom.js";
import { choose, chosenCard, decide, edit, nextPage, pageCards, previousPage, state } from "./review.js";

/** The cards whose pictures have been shown. A page is decided only as far as it was seen. */
export const seen = new Set();

export function step(by) {
  if (state.moves) return;
  const position = state.chosen + by;
  if (position >= state.page.ids.length) nextPage();
  else if (position < 0) previousPage(true);
  else choose(position);
}

export function decideCard(card, decision) {
  if (decision === "accepted" && card.problem) {
    toast("This fix no longer fits its dataset, and can only be rejected.");
    return false;
  }
  decide([card], decision);
  return true;
}

/** While the page turns, a key would decide the card before once more. */
export function decideAndGoOn(decision) {
  const card = chosenCard();
  if (card && !state.moves && decideCard(card, decision)) step(1);
}

export function decidePage(decision) {
  if (state.moves) return;
  const undecided = pageCards().filter((card) => card.state === "undecided");
  const cards = undecided.filter((card) => (card.problem ? decision === "rejected" : seen.has(card.key)));
  if (cards.length) decide(cards, decision, true);
  const left = undecided.length - cards.length;
  if (left && (!cards.length || undecided.some((card) => !card.problem && !seen.has(card.key)))) {
    toast(`${fixes(left)} on this page can't be seen, and stayed undecided. N goes on.`);
  } else {
    nextPage();
  }
}

export const canIgnore = (card) => card?.action === "add" || card?.action === "ignore";

export function toggleIgnore() {
  const card = chosenCard();
  if (canIgnore(card)) edit(card, { action: card.action === "add" ? "ignore" : "add" });
}
