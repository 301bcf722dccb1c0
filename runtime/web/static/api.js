// Requests to the stream, and the secret or key that they carry.

import { sentence } from "./dom.js";
import { keyOf, store, stored } from "./storage.js";

const WRONG = "That is not this device's secret.";

let secret = stored("secret"), mayChange = false;

export const holdsSecret = () => secret !== null;
export const unlocked = () => mayChange;

function use(given) {
  if (given === secret) return;
  secret = given;
  if (given === null) location.reload(); // so that no picture, dialog or recording outlasts the lock
  else dispatchEvent(new Event("unlock"));
}

function remember(given) {
  store("secret", given);
  use(given);
}

// Other tabs follow, and so does a page that Back brings out of the browser's cache.
addEventListener("storage", event => [keyOf("secret"), null].includes(event.key) && use(stored("secret")));
addEventListener("pageshow", event => event.persisted && use(stored("secret")));

export const lock = () => remember(null);

export async function unlock(typed) {
  const given = typed.replace(/[^!-~]/g, ""); // a phone may turn - into a dash that no header can hold
  const state = await get("page/state", { token: given });
  if (!(state.closed || state.may_change)) throw new Error(WRONG); // an open server answers anyone
  remember(given);
}

// Gives the stream's state, and notes what this page may do.
export async function getState(seconds) {
  const token = secret, state = await get("page/state", { seconds });
  if (token !== secret) return getState(seconds);
  if (holdsSecret() && !(state.closed || state.may_change)) lock(); // the device has a new secret
  mayChange = state.may_change;
  return state;
}

// A failure is an Error in plain words, with the reply's `status` and `fields` if there was one.
export async function request(path, { token = secret, seconds = 300, ...options } = {}) {
  const headers = token === null ? {} : { Authorization: `Bearer ${token}` };
  const reply = await fetch(path, { ...options, headers, signal: AbortSignal.timeout(1000 * seconds) }).catch(() => {
    throw new Error("The device does not answer.");
  });
  if (reply.ok) return reply;
  if (reply.status === 401 && token === secret && holdsSecret()) lock();
  const fields = await reply.json().catch(() => ({}));
  const cause = reply.status === 401 ? WRONG : fields.error ?? `Error ${reply.status}.`;
  throw Object.assign(new Error(sentence(cause)), { status: reply.status, fields });
}

export const get = async (path, options) => (await request(path, options)).json();
export const post = (path, body = {}) => get(path, { method: "POST", body: JSON.stringify(body) });
export const sendFile = (path, file, seconds) => get(path, { method: "POST", body: file, seconds });
export const about = view => `?region=${encodeURIComponent(view)}`;
