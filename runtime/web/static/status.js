// The one request that a page repeats, and what its delay says about the link.

import { get } from "./api.js";
import { $, pause, setText } from "./dom.js";

const SLOW_S = 3, DOWN_S = 20;
const LINKS = {
  slow: "The connection is slow, so this may be out of date.",
  down: "The stream does not answer. Trying again.",
};
const listeners = [];

export let status = { views: [], teach: false };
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
        status = await get("page/state", { seconds: DOWN_S });
        showLink(performance.now() - start > 1000 * SLOW_S ? "slow" : null);
        rest = status.views.length && document.body.dataset.tab.match(/live|teach/) ? 150 : 1000;
        rest += 1000 * status.rest; // while many pages are open
      } catch {
        status = { ...status, views: [], down: true };
        showLink("down");
        rest = 1000;
      }
      clearTimeout(slow);
      for (const listener of listeners) listener(status);
    }
    await pause(rest);
  }
}
