// With --find: the boxes and totals on a camera's card, and marking things to teach or correct them.

import { about, post, unlocked } from "./api.js";
import { changed, learn } from "./changes.js";
import { action, ask, confirm } from "./dialogs.js";
import { $, count, make, quoted, sentence, setText, when } from "./dom.js";
import { settle } from "./names.js";
import { Overlay } from "./overlay.js";
import { picker } from "./picker.js";
import { picture as heldPicture } from "./pictures.js";
import { status } from "./status.js";

export const ARROWS = { left: "←", right: "→", up: "↑", down: "↓" };
const LEAST_DRAG = 8; // of the screen's pixels

const sum = numbers => numbers.reduce((total, number) => total + number, 0);
const captioned = things => things.map(({ box, label }) => ({ box, caption: label ?? "unknown" }));
const area = ([left, top, right, bottom]) => (right - left) * (bottom - top);
const holds = ([left, top, right, bottom], [x, y]) => left <= x && x <= right && top <= y && y <= bottom;
const smallestAt = (boxes, point) => boxes.filter(box => holds(box, point)).sort((a, b) => area(a) - area(b))[0];

// Where a pointer is, in the pixels of the picture that fills `element`.
function pointOf({ clientX, clientY }, element, size) {
  const { left, top, width, height } = element.getBoundingClientRect();
  const shares = [(clientX - left) / width, (clientY - top) / height];
  return shares.map((share, axis) => Math.min(Math.max(share, 0), 1) * size[axis]);
}

function drawThings(overlay, things) {
  const rejected = ({ inspection }) => inspection && !inspection.pass && inspection.reason !== "not_checked";
  overlay.draw("thing", captioned(things.filter(each => each.label && !rejected(each))));
  overlay.draw("reject", captioned(things.filter(each => each.label && rejected(each))));
  overlay.draw("stranger", captioned(things.filter(each => !each.label)));
}

// Near one end of the line, where it hides the least.
export const arrowPlace = (from, to) => from.map((share, axis) => share + 0.2 * (to[axis] - share));

function drawLine(card, { line, way, box: [left, top, right, bottom], size: [width, height] }) {
  const ends = line.map((share, at) => (at % 2 ? (top + share * (bottom - top)) / height : (left + share * (right - left)) / width));
  ["x1", "y1", "x2", "y2"].forEach((name, at) => $(".line line", card).setAttribute(name, `${100 * ends[at]}%`));
  setText($(".way", card), ARROWS[way] ?? "");
  [$(".way", card).style.left, $(".way", card).style.top] = arrowPlace(ends.slice(0, 2), ends.slice(2)).map(share => `${100 * share}%`);
}

// With a line, each way has a column. The net count is in the way that most things go.
function columnsOf({ counts, directions }) {
  const pair = [["right", "left"], ["down", "up"]].find(ways => ways.some(way => directions[way]));
  const of = numbers => label => (numbers && Object.hasOwn(numbers, label) ? numbers[label] : 0);
  if (!pair) return [["Count", of(counts)]];
  const [main, back] = [...pair].sort((one, other) => sum(Object.values(directions[other] ?? {})) - sum(Object.values(directions[one] ?? {})));
  return [
    ...pair.map(way => [`${sentence(way)} ${ARROWS[way]}`, of(directions[way])]),
    [`Net ${ARROWS[main]}`, label => of(directions[main])(label) - of(directions[back])(label)],
    ["Total", of(counts)],
  ];
}

function showTotals(card, totals) {
  const { total, counts, unknown, since } = totals, columns = columnsOf(totals);
  const labels = Object.keys(counts).sort((one, other) => counts[other] - counts[one]);
  const row = (name, numberIn) => make("tr", {}, make("th", { scope: "row" }, name), ...columns.map(([, of]) => make("td", {}, `${numberIn(of)}`)));
  setText($(".totals h3", card), `${total} counted`);
  setText($(".totals .note", card), `${unknown ? `and ${unknown} unknown, ` : ""}since ${when(since)}`);
  $("thead", card).replaceChildren(make("tr", {}, ...["Class", ...columns.map(([title]) => title)].map(title => make("th", { scope: "col" }, title))));
  $("tbody", card).replaceChildren(...labels.map(label => row(label, of => of(label))));
  $("tfoot", card).replaceChildren(...(labels.length > 1 && columns.length > 1 ? [row("All", of => sum(labels.map(of)))] : []));
}

export function showObjects({ card, overlay, view, things }) {
  $(".totals", card).hidden = !view.totals;
  $(".line", card).toggleAttribute("hidden", !view.line);
  $(".way", card).hidden = !view.way;
  if (!view.totals) return drawThings(overlay, []);
  showTotals(card, view.totals);
  // In a frame, another site could lay its own page over the button.
  $(".reset", card).hidden = status.closed && (!unlocked() || top !== self);
  if (!view.picture) return;
  overlay.size = view.size;
  drawThings(overlay, things);
  if (view.line) drawLine(card, view);
}

export const resetTotals = action(async view => {
  if (!unlocked()) return location.assign("#login");
  const what = make("p", {}, `The ${view.totals.total} that were counted go back to zero, as for a new shift.`);
  if (await confirm("Reset the totals?", [what], "Reset")) await post(`counts/reset${about(view.view)}`);
});

// A still picture, on which a tap picks a box or drops it, and a drag draws one.
function marker(id, { size, objects }, marked) {
  const layers = make("div.overlay"), frame = make("div.picture.marker", {}, heldPicture(id), layers);
  const overlay = Object.assign(new Overlay(layers), { size });
  const draw = (...more) => overlay.draw("marked", [...marked, ...more].map(box => ({ box })));
  const boxOf = (...events) => {
    const [[x0, y0], [x1, y1]] = events.map(event => pointOf(event, frame, size));
    return [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
  };
  let start = null;
  frame.style.setProperty("--ratio", size[0] / size[1]);
  frame.onpointerdown = event => {
    start = event;
    frame.setPointerCapture(event.pointerId);
  };
  frame.onpointermove = event => start && draw(boxOf(start, event));
  frame.onpointercancel = () => { start = null; draw(); };
  frame.onpointerup = event => {
    if (!start) return;
    const point = pointOf(event, frame, size);
    if (Math.min(Math.abs(event.clientX - start.clientX), Math.abs(event.clientY - start.clientY)) >= LEAST_DRAG) {
      marked.add(boxOf(start, event));
    } else if (!marked.delete(smallestAt([...marked], point))) {
      const box = smallestAt(objects.map(each => each.box), point);
      if (box) marked.add(box);
    }
    frame.onpointercancel();
  };
  drawThings(overlay, objects);
  draw();
  return frame;
}

// `tap` is on the live picture, if that is how it began.
export const markThings = action(async (view, tap) => {
  if (!unlocked()) return location.assign("#login");
  const point = tap && pointOf(tap, tap.currentTarget, view.size);
  const { picture } = await post(`teach/frame${about(view.view)}`);
  const found = await post("teach/objects", { picture }), marked = new Set();
  if (point) { // the held picture is the view's region, scaled
    const held = point.map((at, axis) => found.size[axis] * (at - view.box[axis]) / (view.box[axis + 2] - view.box[axis]));
    const box = smallestAt(found.objects.map(each => each.box), held);
    if (box) marked.add(box);
  }
  async function save(subject, signal) {
    if (!marked.size) throw new Error("Tap or draw a box first.");
    const learned = await learn("teach/boxes", await settle(subject), { picture, boxes: [...marked] }, signal);
    if (!learned?.things) return learned && changed("It had been taught that already.", learned);
    const boxes = count(learned.things, "box", "boxes");
    return changed(subject.other ? `${boxes} marked as none of mine` : `Learned ${quoted(learned.label)} from ${boxes}`, learned);
  }
  await ask("Mark a thing", ({ attempt }) => [
    marker(picture, found, marked),
    make("p.hint", {}, "Tap a box, or drag to draw one. Mark every thing of this kind: what has no box is learned as background."),
    picker(label => attempt(signal => save({ label }, signal))),
    make("button.other", { onclick: () => attempt(signal => save({ other: true }, signal)), title: "Keep it unknown" }, "None of mine"),
  ]);
});
