// Keeps each answer as the reader left it, so that Back returns to the same place with the same parts open.
import { byId } from "./dom.js";

const MOST_KEPT = 30;
const kept = new Map();
let shown = null;

history.scrollRestoration = "manual"; // The browser would scroll before the answer is back.

// Names this entry of the browser's history.
export const entry = () => history.state?.entry ?? Math.random();

// An answer of an earlier run is not shown again: what it quotes may have been taken down since.
export const recall = (entry, run) => (kept.get(entry)?.run === run.id ? kept.get(entry) : null);

export function leave() {
  if (!shown) return;
  shown.scroll = scrollY;
  shown.historyScroll = shown.node.querySelector(".history")?.scrollTop;
}

// `answer` has a `node`, and unless it is an error, its `entry` and `run`.
export function show(answer) {
  const wasReading = byId("answers").contains(document.activeElement) || shown?.followed;
  if (shown) shown.followed = false;
  shown = answer;
  byId("answers").replaceChildren(answer.node);
  if (answer.scroll !== undefined) {
    answer.link?.focus({ preventScroll: true });
    answer.node.querySelector(".history")?.scrollTo(0, answer.historyScroll);
    scrollTo(0, answer.scroll);
  } else if (wasReading) {
    byId("answers").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  kept.delete(answer.entry);
  kept.set(answer.entry, answer);
  if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value);
}

// Not every browser gives a link the focus when it is clicked.
byId("answers").addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (link) Object.assign(shown, { link, followed: true });
});
