// The site's settings, by their keys in the settings file, and the parts that their forms share.

import { get, post, unlocked } from "./api.js";
import { make } from "./dom.js";
import { onStatus } from "./status.js";

const listeners = [];
let version = null, asked = 0;

export let site = null; // as /teach/settings gives it
export const onSite = listener => listeners.push(listener);
export const isFixed = (...keys) => keys.some(key => site.fixed.includes(key));

function take(loaded) {
  asked += 1;
  site = loaded;
  for (const listener of listeners) listener(site);
  return site;
}

// If that fails, the next status tries again.
export async function loadSite() {
  const turn = ++asked, loaded = await get("teach/settings").catch(() => { version = null; });
  if (turn === asked && loaded) take(loaded);
}

// `from` is the version that the changes were made from. Null unsets a key.
export const save = async (settings, from) => take(await post("teach/settings", { settings, version: from }));

export function fixedNote(...keys) {
  const key = keys.find(each => isFixed(each));
  return key && make("p.fixed", {}, "Fixed by the command that started this device: ", make("code", {}, `--${key}`));
}

export const field = (label, input, hint) => make("label.field", {}, make("span", {}, label), input, hint && make("small.hint", {}, hint));
export const text = (name, value, more) => make("input", { name, value: value ?? "", autocapitalize: "none", autocomplete: "off", spellcheck: false, ...more });
export const tick = (label, properties) => make("label.check", {}, make("input", { type: "checkbox", ...properties }), label);

export function form(submit, ...children) {
  const onsubmit = event => {
    event.preventDefault();
    submit(event.target.elements);
  };
  return make("form", { onsubmit, noValidate: true }, ...children);
}

// An address is shown apart from its login. The device gives *** for a password, and keeps it if that comes back.
const LOGIN = /^(\w+:\/\/)([^:]*):(.*)@/;

function decoded(user) {
  try { return decodeURIComponent(user); } catch { return user; } // it was typed with a bare %
}

// Gives the address without its login, and the fields for that.
export function loginFields(address = "") {
  const [, scheme, user = ""] = address.match(LOGIN) ?? [], lacking = site.lacking.includes(address);
  const placeholder = address.includes("***") && !lacking ? "Unchanged" : "";
  return [address.replace(LOGIN, scheme), make("div.pair", {},
    field("User", text("user", decoded(user))),
    field("Password", text("password", "", { type: "password", autocomplete: "new-password", placeholder, autofocus: lacking })),
  )];
}

export function withLogin({ address, user, password }, before = "") {
  const typed = address.value.trim(), [, scheme, rest] = typed.match(/^(\w+:\/\/)(.*)/) ?? [], old = before.match(LOGIN)?.[2];
  const name = old && decoded(old) === user.value ? old : encodeURIComponent(user.value.trim());
  const whole = scheme && name && !LOGIN.test(typed) ? `${scheme}${name}:${old || password.value ? "***" : ""}@${rest}` : typed;
  if (password.value && scheme && !whole.includes("***")) throw new Error("Give the user too, and the password only once.");
  return password.value ? whole.replaceAll("***", encodeURIComponent(password.value).replaceAll("*", "%2A")) : whole;
}

onStatus(status => {
  const present = status.teach && status.settings && status.version && unlocked() ? `${status.settings} ${status.version}` : null;
  if (present === version) return;
  version = present;
  if (present) loadSite();
});
