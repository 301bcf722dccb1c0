// The device's classes, asked for again whenever they have changed.

import { get, unlocked } from "./api.js";
import { onStatus } from "./status.js";

const listeners = [];
let version = null, asked = 0;

export let catalogue = null;
export const onCatalogue = listener => listeners.push(listener);

// If that fails, the next status tries again.
export async function loadCatalogue() {
  const turn = ++asked, loaded = await get("teach/classes").catch(() => { version = null; });
  if (turn !== asked || !loaded) return;
  catalogue = loaded;
  catalogue.classes.sort((one, other) => one.label.localeCompare(other.label));
  for (const listener of listeners) listener(catalogue);
}

onStatus(status => {
  if (!(status.teach && status.version && unlocked()) || status.store_fault) version = null;
  else if (version !== status.version) {
    version = status.version;
    loadCatalogue();
  }
});
