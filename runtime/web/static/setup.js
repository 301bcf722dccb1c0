// The Set up tab: a list of topics, and a panel for each.

import { action, confirm, tell } from "./dialogs.js";
import { $, count, make, percent, sentence, setText } from "./dom.js";
import { backupChoices, updateChoices } from "./files.js";
import { frame, framedPicture } from "./framing.js";
import { jobChoices, jobName } from "./jobs.js";
import { linkCards, linksInWords, showLinks } from "./links.js";
import { field, fixedNote, form, isFixed, loadSite, onSite, save, site, text, tick } from "./settings.js";
import { editSource, removeSource, sources } from "./sources.js";
import { onStatus, status } from "./status.js";
import { offeredCard, thresholdCard } from "./threshold.js";

const section = $("#setup"), menu = $(".topics", section), panel = $(".panel", section), body = $(".body", panel);
const ELSEWHERE = ["source", "source-name", "roi", "line", "find", "inspect", "threshold", "only", "except", "shift-end",
  "mqtt", "home-assistant", "webhook", "modbus", "modbus-allow"];
let shown = null;

const saving = action(async (changes, refusal) => {
  if (refusal) throw new Error(refusal);
  await save(changes);
  tell("Saved", { seconds: 3 });
});

const viewOf = place => status.views.find(each => each.view === site.views[place]?.[0]);
const speedOf = ({ frame: last }) => (last ? `${last.fps.toFixed(1)} frames a second, ${last.ms.toFixed(0)} ms each` : "No frame labelled yet");

function cameraCard(camera, place) {
  const { address, name, views } = camera;
  const regions = views.filter(each => each.box).length, lines = views.filter(each => each.line).length;
  const framing = [regions ? count(regions, "region") : "No region", lines && count(lines, "line")].filter(Boolean).join(", ");
  return make("article.card.source", {},
    make("div.stage", {}, framedPicture(camera, site.views[place][0], viewOf(place)?.size)),
    make("div", {}, make("div.heading", {}, make("h3", {}, name), make("span.badge")), make("p.address", {}, address), make("p.hint", {}, framing)),
    make("p.state"),
    make("div.buttons", {},
      make("button.frame-it", { onclick: () => frame(place) }, "Frame…"),
      make("button.edit", { onclick: () => editSource(place) }, site.lacking.includes(address) ? "Give the password…" : "Change…"),
      !isFixed("source") && make("button.quiet.danger.remove", { onclick: () => removeSource(place) }, "Remove"),
    ),
  );
}

function showCameras() {
  body.querySelectorAll(".source").forEach((card, place) => {
    const { picture, cause, size } = viewOf(place) ?? {}, badge = $(".badge", card);
    badge.dataset.state = picture ? "good" : cause ? "bad" : "off";
    setText(badge, picture ? size.join(" × ") : cause ? "No picture" : "Connecting…");
    setText($(".state", card), !picture && cause ? sentence(cause) : "");
  });
}

function shiftsCard() {
  const times = site.settings["shift-end"] ?? [], fixed = isFixed("shift-end");
  const without = time => make("button.quiet.danger", { type: "button", ariaLabel: `Remove ${time}`, onclick: () => saving({ "shift-end": times.filter(each => each !== time) }) }, "Remove");
  const add = ({ time }) => saving({ "shift-end": [...new Set([...times, time.value])].sort() }, !time.value && "Give a time first.");
  return make("div.card", {},
    make("p.hint", {}, "At each of these times the totals start again from zero. History keeps those of every shift."),
    fixedNote("shift-end"),
    times.length > 0 && make("ol.changes", {}, ...times.map(time => make("li", {}, make("strong", {}, time), !fixed && without(time)))),
    !fixed && form(add, make("div.inline", {}, field("A shift ends at", text("time", "", { type: "time" })), make("button.primary", {}, "Add"))),
    make("p.hint.clock"),
  );
}

function deviceCards() {
  const { name, version, bundle, backbone, backend, precision } = site.device;
  const facts = { Name: name, Version: `mote-edge ${version}`, Bundle: bundle, Model: `${backbone}, ${precision}, on ${backend}`, Speed: "", Settings: site.file };
  return [
    make("div.card", {}, make("dl", {}, ...Object.entries(facts).flatMap(([term, fact]) => [make("dt", {}, term), make(`dd.${term.toLowerCase()}`, {}, fact)]))),
    make("div.card", {}, make("h3", {}, "Backups"), ...backupChoices()),
    make("div.card", {}, make("h3", {}, "Updates"), ...updateChoices(site.device.previous)),
  ];
}

// The device describes these itself, in the words of its flags.
function moreCards() {
  const flags = Object.entries(site.flags).filter(([key]) => !ELSEWHERE.includes(key));
  const written = key => `${site.settings[key] ?? ""}`, title = key => sentence(key.replaceAll("-", " "));
  const input = ([key, { help, shape, switch: isSwitch }]) => make("div", {},
    isSwitch ? tick(title(key), { name: key, checked: Boolean(site.settings[key]), disabled: isFixed(key) })
      : field(title(key), text(key, written(key), { disabled: isFixed(key), placeholder: shape ?? "" })),
    make("small.hint", {}, sentence(help)), fixedNote(key));
  function submit(fields) {
    const valueOf = ({ type, checked, value }) => (type === "checkbox" ? checked || null : value.trim() && !isNaN(value) ? +value : value.trim());
    const differs = key => (fields[key].type === "checkbox" ? fields[key].checked !== Boolean(site.settings[key]) : fields[key].value !== written(key));
    saving(Object.fromEntries(flags.filter(([key]) => fields[key] && differs(key)).map(([key]) => [key, valueOf(fields[key])])));
  }
  const card = group => make("div.card.more", {}, form(submit,
    make("h3", {}, sentence(group.replace(/^the /, ""))),
    make("div.fields", {}, ...flags.filter(([, flag]) => flag.group === group).map(input)),
    make("div.buttons", {}, make("button", {}, "Save")),
  ));
  return [...new Set(flags.map(([, { group }]) => group))].map(card);
}

const changeJob = action(async work => {
  const counted = status.views.some(each => each.totals?.total) || site.settings.line;
  if (!counted || await confirm("Change the job?", ["The present shift ends, and any counting lines are removed."], "Change it")) await work();
});

// Each has its title, what it is set to in a few words, its panel's content, and what keeps that up to date.
const TOPICS = {
  cameras: ["Cameras", () => sources().map(each => each.name).join(", ") || "None", () => [
    fixedNote("source"),
    make("div.cards", {}, ...sources().map(cameraCard)),
    !isFixed("source") && make("div.buttons", {}, make("button.primary.add", { onclick: () => editSource() }, "Add a camera")),
  ], showCameras],
  job: ["Job", jobName, () => jobChoices(changeJob)],
  answers: ["Answers", () => `Threshold ${percent(site.threshold)}`, () => [thresholdCard(saving), offeredCard(saving)]],
  shifts: ["Shifts", () => site.settings["shift-end"]?.join(", ") ?? "Ended by hand", () => [shiftsCard()],
    () => setText($(".clock", body), `Times go by the device's clock, which says ${site.device.clock}.`)],
  links: ["Connections", linksInWords, linkCards, () => showLinks(body)],
  device: ["Device", () => "Backups and updates", deviceCards,
    () => setText($(".speed", body), status.views.map(each => `${status.views.length > 1 ? `${each.view}: ` : ""}${speedOf(each)}`).join("\n") || "It has no camera")],
  more: ["More settings", () => "Triggers and camera modes", moreCards],
};

export function showSetup() {
  if (!site || document.body.dataset.tab !== "setup") return void (shown = null);
  const asked = location.hash.split("?")[1], topic = Object.hasOwn(TOPICS, asked) ? asked : "cameras", [title, , build, update] = TOPICS[topic];
  section.classList.toggle("chosen", topic === asked);
  for (const link of menu.children) {
    link.ariaCurrent = link.hash === `#setup?${topic}` ? "page" : null;
    setText($("small", link), TOPICS[link.hash.split("?")[1]][1]());
  }
  const state = JSON.stringify([topic, site.version, site.device.bundle, site.classes, topic === "cameras" && sources().map((_, place) => viewOf(place)?.size)]);
  if (state !== shown) {
    const inside = body.contains(document.activeElement);
    shown = state;
    setText($("h2", panel), title);
    body.replaceChildren(...build().filter(Boolean));
    if (inside) $("h2", panel).focus({ preventScroll: true }); // as what had the focus is gone
  }
  update?.();
}

menu.append(...Object.entries(TOPICS).map(([topic, [title]]) => make("a", { href: `#setup?${topic}` }, make("strong", {}, title), make("small.hint"))));
addEventListener("hashchange", () => document.body.dataset.tab === "setup" && scrollTo(0, 0));
onSite(showSetup);
onStatus(({ down }) => !down && document.body.dataset.tab === "setup" && loadSite());
