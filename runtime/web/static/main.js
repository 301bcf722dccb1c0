// The tabs, and the lock: in front of those that teach, or of them all on a closed server.

import { holdsSecret, lock, unlock, unlocked } from "./api.js";
import "./cameras.js";
import "./classes.js";
import { $, setText } from "./dom.js";
import { showEntries } from "./entries.js";
import "./examples.js";
import "./guide.js";
import { showHistory } from "./history.js";
import { showParts } from "./parts.js";
import "./problems.js";
import { showReview } from "./review.js";
import { showSetup } from "./setup.js";
import { follow, onStatus, status } from "./status.js";

const login = $("#login"), LOCKED = ["teach", "review", "classes", "pictures", "setup"], RECORD = { history: showHistory, entries: showEntries, parts: showParts };
let shown = null; // the address for which the record was last asked

function tabFor(asked) {
  const guarded = LOCKED.includes(asked);
  if (status.locked) return "login";
  if (Object.hasOwn(RECORD, asked) && status.device) return asked;
  if (!status.teach) return "live";
  if (unlocked()) return guarded ? asked : "live";
  return guarded || asked === "login" ? "login" : "live";
}

function showTab() {
  const [asked] = location.hash.slice(1).split("?"), tab = tabFor(asked);
  $("nav").hidden = !status.device;
  for (const link of document.querySelectorAll("nav .teaching")) link.hidden = !status.teach;
  $("nav [href='#parts']").hidden = !status.inspect;
  $("#lock").hidden = status.locked || !(status.teach || status.closed);
  $("#to-setup").hidden = !(status.teach && status.settings);
  $("#looking").hidden = !status.closed || status.locked || status.may_change;
  setText($("#lock"), holdsSecret() ? "Lock" : "Unlock");
  setText($("h2", login), status.closed ? "Unlock this device" : "Unlock teaching");
  $(".key", login).hidden = !status.closed;
  $("#store").hidden = !status.store_fault;
  $("#store button").hidden = !(status.teach && unlocked());
  setText($("#store .cause"), status.store_fault ?? "");
  const current = (tab === "login" ? asked : tab).replace("pictures", "classes").replace("entries", "history");
  for (const link of document.querySelectorAll("nav a, #to-setup")) link.ariaCurrent = link.hash === `#${current}` ? "page" : null;
  const address = tab in RECORD ? `${location.hash} ${unlocked()}` : null;
  if (address && address !== shown) RECORD[tab]();
  if (tab === "history") $("#entries .back").href = location.hash;
  shown = address;
  const same = tab === document.body.dataset.tab;
  document.body.dataset.tab = tab;
  showSetup();
  if (same) return;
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

// A link may bring the secret or the key after its #, which a browser sends to no server.
function navigate() {
  const secret = location.hash.match(/^#(?:secret|key)=(.*)/)?.[1];
  if (secret !== undefined) {
    history.replaceState(null, "", "#login");
    tryToUnlock(new URLSearchParams(`secret=${secret.replaceAll("+", "%2B")}`).get("secret"));
  }
  showTab();
}

login.onsubmit = event => {
  event.preventDefault();
  tryToUnlock($("input", login).value);
};
$("#lock").onclick = () => (holdsSecret() ? lock() : location.assign("#login"));
addEventListener("hashchange", navigate);
onStatus(showTab);
navigate();
follow();
