// The History tab: the record in figures. Each figure links to the entries behind it.

import { get, post, unlocked } from "./api.js";
import { changed } from "./changes.js";
import { columns, rows } from "./charts.js";
import { action, ask } from "./dialogs.js";
import { $, count, make, percent, quoted, setText, when } from "./dom.js";
import { download } from "./files.js";
import { status } from "./status.js";

const HOUR_S = 3600, MOST_ROWS = 12;
const section = $("#history"), form = $("form", section);
let asked = 0, summary = null;

export const dayOf = date => [date.getFullYear(), date.getMonth() + 1, date.getDate()].map(part => String(part).padStart(2, "0")).join("-");
const midnight = (day, later = 0) => new Date(new Date(`${day}T00:00`).setDate(Number(day.slice(-2)) + later));
const seconds = date => date.getTime() / 1000;
export const spanOf = day => ({ since: seconds(midnight(day)), until: seconds(midnight(day, 1)) });
const nameOf = day => midnight(day).toLocaleDateString([], { weekday: "short", day: "numeric", month: "short" });
const range = ({ low, high }) => `${percent(low)} to ${percent(high)}`;

// What is chosen stands in the address, so that Back and a reload keep it.
function choice() {
  const fields = Object.fromEntries(new URLSearchParams(location.hash.split("?")[1]));
  const day = /^\d{4}-\d\d-\d\d$/.test(fields.day) ? fields.day : dayOf(new Date());
  const counts = fields.counts ?? (status.views.length ? "counted" : "answered");
  return { camera: "", class: "", ...fields, day, counts, days: Math.min(Number(fields.days) || 1, 92) };
}

function filterOf({ day, days, camera, class: name }) {
  const named = Object.entries({ camera, class: name }).filter(([, value]) => value);
  const time = { since: seconds(midnight(day, 1 - days)), until: seconds(midnight(day, 1)) };
  return { ...time, ...Object.fromEntries(named), offset: -midnight(day).getTimezoneOffset() };
}

const linkTo = (title, more) => `#entries?${new URLSearchParams({ ...filterOf(choice()), ...more, title })}`;

function fill(select, names, chosen) {
  const options = [...new Set([...names, chosen])].filter(Boolean).sort().map(name => make("option", { value: name }, name));
  select.replaceChildren(select.firstElementChild, ...options);
  select.value = chosen;
}

function figure(name, text, note, outcome, title = name) {
  return make("a.card.figure", { href: linkTo(title, { outcome }) }, make("span", {}, name), make("strong", {}, text), make("small.hint", {}, note));
}

function showFigures({ entries, known, unknown, empty, accuracy: { feedback, first, offered, mismatches } }) {
  const answers = known + unknown + empty;
  $(".figures", section).replaceChildren(
    figure("Answers", answers.toLocaleString(), `${feedback.toLocaleString()} with feedback`, "answered"),
    figure("Unknown", unknown.toLocaleString(), `${percent(unknown / (answers || 1))} of them`, "unknown"),
    ...(feedback ? [
      figure("Right at first", percent(first.share), range(first), "feedback,wrong", "Not right at first"),
      figure("Among the five", percent(offered.share), range(offered), "unoffered", "Not among the five"),
      figure("Mismatches", mismatches.toLocaleString(), "against a sure answer", "mismatch"),
    ] : []),
    figure("Other events", (entries - answers).toLocaleString(), "faults, resets, changes", "other"),
  );
}

export function hoursOf(day) {
  const { since, until } = spanOf(day);
  return Array.from({ length: Math.ceil((until - since) / HOUR_S) }, (_, place) => {
    const start = since + place * HOUR_S, hour = new Date(1000 * start).getHours();
    return { start, hour, tick: place % 3 ? "" : String(hour) };
  });
}

function hourColumns({ hours }, { day, counts }) {
  return hoursOf(day).map(({ start, hour, tick }) => {
    const { known = 0, unknown = 0 } = hours.find(each => each.start === start) ?? {};
    const href = linkTo(`${nameOf(day)}, ${hour}:00`, { since: start, until: start + HOUR_S, outcome: counts });
    return { name: `${hour}:00`, tick, known, unknown, href };
  });
}

function dayColumns(counted, chosen) {
  return Array.from({ length: chosen.days }, (_, place) => {
    const day = dayOf(midnight(chosen.day, place + 1 - chosen.days));
    const { known = 0, unknown = 0 } = counted.days.find(each => each.day === day) ?? {};
    const tick = place % Math.ceil(chosen.days / 10) ? "" : String(Number(day.slice(-2)));
    return { name: nameOf(day), tick, known, unknown, href: `#history?${new URLSearchParams({ ...chosen, day, days: 1 })}` };
  });
}

function showRows(part, every, most = MOST_ROWS) {
  const more = every.length > most && make("button.quiet", { onclick: () => showRows(part, every, Infinity) }, `Show all ${every.length}`);
  $(part, section).hidden = !every.length;
  $(`${part} .chart`, section).replaceChildren(...rows(every.slice(0, most)), ...(more ? [more] : []));
}

function showCounts(counted, chosen) {
  const several = new Set(counted.shifts.map(each => each.camera)).size > 1;
  setText($(".times h3", section), chosen.days > 1 ? "By day" : "By hour");
  $(".times .chart", section).replaceChildren(...columns((chosen.days > 1 ? dayColumns : hourColumns)(counted, chosen)));
  showRows(".shifts", counted.shifts.toReversed().map(({ shift, camera, start, end, total, counts }) => ({
    name: `${when(start)} to ${end ? when(end) : "now"}`,
    note: several && camera,
    value: chosen.class ? counts[chosen.class] ?? 0 : total,
    href: linkTo(`The shift from ${when(start)}`, { since: "", until: "", shift, outcome: "known" }),
  })));
  showRows(".labels", Object.entries(counted.classes).map(([label, value]) => (
    { name: label, value, href: linkTo(label, { label, outcome: chosen.counts }) }
  )));
}

function showAccuracy({ days, accuracy, precision }) {
  showRows(".days", days.toReversed().filter(each => each.accuracy.feedback).map(({ day, accuracy: { feedback, first, offered } }) => ({
    name: nameOf(day),
    note: `${range(first)}, from ${count(feedback, "sale")}. Among the five: ${percent(offered.share)}`,
    value: first.share,
    text: percent(first.share),
    href: linkTo(`Not right on ${nameOf(day)}`, { ...spanOf(day), outcome: "feedback,wrong" }),
  })));
  showRows(".pairs", accuracy.pairs.map(pair => {
    const { truth, best } = pair, name = `${quoted(truth)} taken for ${quoted(best)}`;
    return { name, note: `of ${count(pair.of, "sale")}: ${range(pair)}`, value: pair.count, href: linkTo(name, { truth, best, outcome: "feedback" }) };
  }));
  const notes = [
    accuracy.feedback
      ? `The ranges are for 95%, and allow for wrong keys: about ${percent(accuracy.wrong_keys)}.`
      : "With no feedback from a till, it cannot tell how many were right.",
    precision?.state === "supported" && `For ${100 * precision.target}% precision, it answers from ${percent(precision.threshold)} sure.`,
  ];
  setText($(".notes", section), notes.filter(Boolean).join(" "));
}

function showRetention({ device, retention }) {
  const pictures = retention?.picture_mb ? `and pictures within ${retention.picture_mb} MB` : "and no pictures";
  const kept = retention ? `keeps entries for ${count(retention.days, "day")}, ${pictures}` : "keeps this record only until it stops";
  setText($(".retention", section), `${device} ${kept}.`);
}

export async function showHistory() {
  const turn = ++asked, chosen = choice(), filter = filterOf(chosen);
  const about = more => get(`history/summary?${new URLSearchParams({ ...filter, ...more })}`);
  for (const name of ["day", "days", "counts"]) form.elements[name].value = chosen[name];
  form.elements.counts.parentElement.hidden = !status.views.length;
  try {
    const [chosenOnes, counted, unfiltered] = await Promise.all([
      about({}), about({ outcome: chosen.counts }), (chosen.camera || chosen.class) && about({ camera: "", class: "" }),
    ]);
    if (turn !== asked) return;
    summary = unfiltered || chosenOnes;
    fill(form.elements.camera, Object.keys(summary.cameras), chosen.camera);
    fill(form.elements.class, Object.keys(summary.classes), chosen.class);
    $(".withdraw", section).hidden = !(status.teach && unlocked() && summary.accuracy.feedback);
    showFigures(chosenOnes);
    showCounts(counted, chosen);
    showAccuracy(chosenOnes);
    showRetention(summary);
    setText($(".error", section), "");
  } catch (error) {
    if (turn === asked) setText($(".error", section), error.message);
  }
}

async function withdraw() {
  const { day, days } = choice(), { since, until } = filterOf(choice());
  const time = days > 1 ? `these ${days} days` : nameOf(day), all = `All tills, ${time}`;
  const reply = await ask("Take back feedback", ({ attempt }) => {
    const option = (words, body) => make("button.danger", { onclick: () => attempt(() => post("teach/feedback/remove", body)) }, words);
    return [
      make("p", {}, "The device forgets what it learned from those sales, and they no longer count in its figures."),
      option(all, { since, until }),
      ...Object.keys(summary.tills).flatMap(till => [option(`${till}, ${time}`, { since, until, till }), option(`${till}, at any time`, { till })]),
    ];
  });
  if (!reply) return;
  await changed(`Took back the feedback on ${count(reply.feedback, "answer")}, and ${count(reply.examples, "example")}`, reply);
  await showHistory();
}

form.onchange = () => location.assign(`#history?${new URLSearchParams(new FormData(form))}`);
form.onsubmit = event => event.preventDefault();
$(".refresh", section).onclick = showHistory;
$(".withdraw", section).onclick = action(withdraw);
$(".csv", section).onclick = action(() => download(`history?${new URLSearchParams({ ...filterOf(choice()), format: "csv" })}`, `history-${choice().day}.csv`));
