// MQTT, the webhook and Modbus: each with its present state, and a test.

import { post } from "./api.js";
import { action, ask, confirm } from "./dialogs.js";
import { $, make, sentence, setText } from "./dom.js";
import { field, fixedNote, form, isFixed, loadSite, loginFields, save, site, text, tick, withLogin } from "./settings.js";

const MODBUS_PORT = 5020;

function mqttFields({ mqtt, "home-assistant": discovery }) {
  const [address, login] = loginFields(mqtt);
  return [[
    field("Broker", text("address", address, { placeholder: "mqtt://192.168.1.5/till-1", inputMode: "url" }), "Its path is the topic. Begin with mqtts:// for TLS."),
    login,
    tick("Appear in Home Assistant", { name: "discovery", checked: Boolean(discovery), disabled: isFixed("home-assistant") }),
  ], fields => {
    if (!fields.address.value.includes("://")) fields.address.value = `mqtt://${fields.address.value.trim()}`;
    return { mqtt: withLogin(fields, mqtt), "home-assistant": fields.discovery.checked || null };
  }];
}

const webhookFields = ({ webhook }) => [[
  field("Address", text("address", site.lacking.includes(webhook) ? "" : webhook, { placeholder: "https://example.com/hook", inputMode: "url" }),
    "Only its host is shown again, as the rest is often a password."),
], ({ address }) => ({ webhook: address.value.trim() })];

function modbusFields({ modbus = MODBUS_PORT, "modbus-allow": allowed = [] }) {
  const [, host, port] = `${modbus}`.match(/^(?:(.*):)?(\d+)$/);
  return [[
    field("Port", text("address", port, { inputMode: "numeric" }), "Ports under 1024, such as 502, need special rights."),
    field("The PLCs' addresses", text("allowed", allowed.join(", "), { placeholder: "192.168.1.20", disabled: isFixed("modbus-allow") }),
      "Modbus has no password, so no other machine may connect."),
  ], fields => {
    const plcs = fields.allowed.value.split(/[\s,;]+/).filter(Boolean), listening = host ?? (plcs.length ? "0.0.0.0" : null);
    return { modbus: [listening, fields.address.value.trim()].filter(Boolean).join(":"), "modbus-allow": plcs };
  }];
}

const LINKS = {
  mqtt: { title: "MQTT", keys: ["mqtt", "home-assistant"], use: "Publishes answers and totals, and takes triggers.", fields: mqttFields },
  webhook: { title: "Webhook", keys: ["webhook"], use: "Posts each event to a web address, until it is taken.", fields: webhookFields },
  modbus: { title: "Modbus", keys: ["modbus", "modbus-allow"], use: "Lets a PLC trigger, and read answers and totals.", fields: modbusFields },
};

export function linksInWords() {
  const set = Object.keys(LINKS).filter(kind => site.settings[kind]);
  return set.map(kind => `${LINKS[kind].title}${site.links[kind]?.ok ? "" : " fails"}`).join(", ") || "None";
}

const free = changes => Object.fromEntries(changes.filter(([key]) => !isFixed(key)));

function edit(kind) {
  const [inputs, read] = LINKS[kind].fields(site.settings);
  function submit(fields) {
    if (!fields.address.value.trim()) throw new Error("Fill in the first field.");
    return save(free(Object.entries(read(fields))));
  }
  return ask(LINKS[kind].title, ({ attempt }) => [form(fields => attempt(() => submit(fields)), ...inputs, make("button.primary.yes", {}, "Save"))]);
}

const turnOff = action(async kind => {
  const { title, keys } = LINKS[kind], effect = "Its address and any password are forgotten.";
  if (await confirm(`Turn ${title} off?`, [effect], "Turn it off")) await save(free(keys.map(key => [key, null])));
});

function card([kind, { title, keys, use }]) {
  const address = site.settings[kind], result = make("p.result", { role: "status" }), fixed = isFixed(kind);
  const test = action(async () => {
    result.className = "result hint";
    setText(result, "Testing…");
    const { ok, result: words } = await post("teach/settings/test", { link: kind }).catch(error => ({ result: error.message }));
    result.className = `result ${ok ? "good" : "error"}`;
    setText(result, `${ok ? "The test worked" : "The test failed"}: ${words}`);
    await loadSite();
  });
  const lanes = kind === "modbus" && address && site.views.flat().map((view, at) => `${view} from ${1000 * at}`).join(", ");
  return make(`div.card.link.${kind}`, {},
    make("div.heading", {}, make("h3", {}, title), make("span.badge")),
    address ? make("p.address", {}, `${address}`) : make("p.hint", {}, use),
    make("p.state.hint"),
    lanes && make("p.hint", {}, `Registers: ${lanes}.`),
    fixedNote(...keys),
    result,
    make("div.buttons", {},
      site.links[kind] && make("button.test", { onclick: test }, "Test"),
      !fixed && make("button.edit", { onclick: () => edit(kind) }, !address ? "Set up…" : site.lacking.includes(address) ? "Give the password…" : "Change…"),
      !fixed && address && make("button.quiet.danger.off", { onclick: () => turnOff(kind) }, "Turn off"),
    ),
  );
}

export const linkCards = () => Object.entries(LINKS).map(card);

export function showLinks(panel) {
  for (const kind of Object.keys(LINKS)) {
    const { ok, state } = site.links[kind] ?? { state: site.settings[kind] ? "its password is missing, as no backup holds one." : "" };
    const badge = $(`.${kind} .badge`, panel);
    badge.dataset.state = ok ? "good" : state ? "bad" : "off";
    setText(badge, ok ? "On" : state ? "Fails" : "Off");
    setText($(`.${kind} .state`, panel), state && sentence(state));
  }
}
