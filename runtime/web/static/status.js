// The one request that a page repeats, and what its delay says about the link.

import { getState } from "./api.js";
import { $, setText } from "./dom.js";

const SLOW_S = 3, DOWN_S = 20;
const LINKS = {
  slow: "The connection is slow, so this may be out of date.",
  down: "The stream does not answer. Trying again.",
};
const listeners = [];
let wake = null;
addEventListener("unlock", () => wake?.());

export let status = { views: [], teach: false };
export const titleOf = view => view.region ?? (view.source === view.view ? view.view : `${view.view}: ${view.source}`);
export const onStatus = listener => listeners.push(listener);

function showLink(state) {
  if (state) document.body.dataset.link = state;
  else delete document.body.dataset.link;
  $("#link").hidden = !state;
  setText($("#link"), LINKS[state] ?? "");
}

export async function follow() {
  for (;;) {
    let rest = 250;
    if (!document.hidden) {
      const start = performance.now();
      const slow = setTimeout(() => document.body.dataset.link || showLink("slow"), 1000 * SLOW_S);
      try {
        status = await getState(DOWN_S);
        showLink(performance.now() - start > 1000 * SLOW_S ? "slow" : null);
        rest = status.views.length && document.body.dataset.tab.match(/live|teach/) ? 150 : 1000;
        rest += 1000 * status.rest; // while many pages are open
      } catch (error) {
        const locked = error.status === 401;
        status = locked ? { views: [], teach: false, closed: true, locked } : { ...status, views: [], down: true };
        showLink(locked ? null : "down");
        rest = locked ? 5000 : 1000;
      }
      clearTimeout(slow);
      for (const listener of listeners) listener(status);
    }
    await new Promise(resolve => setTimeout(wake = resolve, rest));
  }
}
