// Requests to the stream, and the secret that those under teach/ carry.

const KEY = `mote-edge secret ${location.pathname}`;
let secret = null;
try { secret = localStorage.getItem(KEY); } catch { /* a frame of another site may have no storage */ }

export const unlocked = () => secret !== null;

function remember(given) {
  secret = given;
  try {
    if (given === null) localStorage.removeItem(KEY);
    else localStorage.setItem(KEY, given);
  } catch { /* it lasts until the page is closed */ }
  dispatchEvent(new Event("lock"));
}

export const lock = () => remember(null);

export async function unlock(typed) {
  const given = typed.replace(/[^!-~]/g, ""); // a phone may turn - into a dash that no header can hold
  await request("teach/classes", { token: given }).catch(error => {
    if (error.status !== 503) throw error; // the secret is right, and the model is still loading
  });
  remember(given);
}

// A failure is an Error in plain words, with the reply's `status` and `fields` if there was one.
export async function request(path, { token = secret, seconds = 300, ...options } = {}) {
  const headers = path.startsWith("teach") ? { Authorization: `Bearer ${token}` } : {};
  const reply = await fetch(path, { ...options, headers, signal: AbortSignal.timeout(1000 * seconds) }).catch(() => {
    throw new Error("The device does not answer.");
  });
  if (reply.ok) return reply;
  if (reply.status === 401 && token === secret) lock();
  const fields = await reply.json().catch(() => ({}));
  const cause = reply.status === 401 ? "That is not this device's secret." : fields.error ?? `Error ${reply.status}.`;
  throw Object.assign(new Error(cause[0].toUpperCase() + cause.slice(1)), { status: reply.status, fields });
}

export const get = async (path, options) => (await request(path, options)).json();
export const post = (path, body = {}) =>
  get(path, { method: "POST", body: body instanceof Blob ? body : JSON.stringify(body) });
export const about = view => `?region=${encodeURIComponent(view)}`;
