// The tabs, and the lock in front of those that teach.

import { lock, unlock, unlocked } from "./api.js";
import "./cameras.js";
import "./classes.js";
import { $, setText } from "./dom.js";
import { showReview } from "./review.js";
import { follow, onStatus, status } from "./status.js";

const login = $("#login"), LOCKED = ["teach", "review", "classes"];

function showTab() {
  const asked = location.hash.slice(1), guarded = LOCKED.includes(asked);
  const tab = !status.teach ? "live" : unlocked() ? (guarded ? asked : "live") : guarded || asked === "login" ? "login" : "live";
  $("nav").hidden = $("#lock").hidden = !status.teach;
  setText($("#lock"), unlocked() ? "Lock" : "Unlock");
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${tab === "login" ? asked : tab}` ? "page" : null;
  if (tab === document.body.dataset.tab) return;
  document.body.dataset.tab = tab;
  scrollTo(0, 0);
  if (tab === "review") showReview();
}

async function tryToUnlock(secret) {
  try {
    await unlock(secret);
    login.reset();
    setText($(".error", login), "");
  } catch (error) {
    setText($(".error", login), error.message);
  }
}

// A link may bring the secret after its #, which a browser sends to no server.
function navigate() {
  if (location.hash.startsWith("#secret=")) {
    const secret = location.hash.slice("#secret=".length);
    history.replaceState(null, "", "#login");
    tryToUnlock(new URLSearchParams(`secret=${secret.replaceAll("+", "%2B")}`).get("secret"));
  }
  showTab();
}

login.onsubmit = event => {
  event.preventDefault();
  tryToUnlock($("input", login).value);
};
$("#lock").onclick = () => (unlocked() ? lock() : location.assign("#login"));
addEventListener("hashchange", navigate);
addEventListener("lock", showTab);
onStatus(showTab);
navigate();
follow();
