// What the browser keeps for this device's page. A frame of another site may have no storage.

export const keyOf = name => `mote-edge ${name} ${location.pathname}`;

export function stored(name) {
  try { return localStorage.getItem(keyOf(name)); } catch { return null; }
}

export function store(name, text) {
  try {
    if (text === null) localStorage.removeItem(keyOf(name));
    else localStorage.setItem(keyOf(name), text);
  } catch { /* it lasts until the page is closed */ }
}
