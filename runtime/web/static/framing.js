// Drawing a camera's regions and counting lines, by finger, mouse or keyboard. All numbers are shares.

import { action, ask } from "./dialogs.js";
import { $, make, quoted, sentence } from "./dom.js";
import { ARROWS, arrowPlace } from "./objects.js";
import { field, fixedNote, isFixed, site, text } from "./settings.js";
import { livePicture, saveSources, sources } from "./sources.js";
import { status } from "./status.js";

const SMALLEST = 0.05, STEP = 0.01, WHOLE = [0, 0, 1, 1], USUAL_SIZE = [1920, 1080];
const KEYS = { ArrowLeft: [-STEP, 0], ArrowRight: [STEP, 0], ArrowUp: [0, -STEP], ArrowDown: [0, STEP] };

const within = (value, least = 0, most = 1) => Math.min(Math.max(value, least), most);
const rounded = value => Math.round(1000 * value) / 1000;
const spanning = ([x0, y0], [x1, y1]) => [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
const holds = (box, point) => point.every((at, axis) => box[axis] <= at && at <= box[axis + 2]);
const inside = (box, point) => point.map((at, axis) => within((at - box[axis]) / (box[axis + 2] - box[axis])));
const outside = (box, point) => point.map((at, axis) => box[axis] + at * (box[axis + 2] - box[axis]));
const large = box => Math.min(box[2] - box[0], box[3] - box[1]) >= SMALLEST;

// A line's `side` is 1 or -1 for one direction, and 0 for both. The device names the directions in the same way.
function wayOf({ ends }, side) {
  const [x0, y0, x1, y1] = ends.flat().map(rounded), x = side * (y1 - y0), y = side * (x0 - x1);
  return Math.abs(x) >= Math.abs(y) ? (x > 0 ? "right" : "left") : y > 0 ? "down" : "up";
}

function lineFrom(written) {
  const [x0, y0, x1, y1, way] = written.split(/[\s,]+/), line = { ends: [[+x0, +y0], [+x1, +y1]] };
  return { ...line, side: [1, -1].find(side => wayOf(line, side) === way) ?? 0 };
}

function boxFrom(written, size) {
  const numbers = written.split(",").map(Number), pixels = Math.max(...numbers) > 1;
  const [x, y, width, height] = numbers.map((each, at) => (pixels ? each / size[at % 2] : each));
  return [x, y, x + width, y + height].map(each => within(each));
}

const lineText = line => line && [...line.ends.flat().map(rounded), ...(line.side ? [wayOf(line, line.side)] : [])].join();
const boxText = box => box.map(rounded).map((each, at, all) => (at < 2 ? each : rounded(each - all[at - 2]))).join();

function place(element, point) {
  [element.style.left, element.style.top] = point.map(at => `${100 * at}%`);
  return element;
}

class Editor {
  #drag = null; // takes the pointer's place, while it is down

  constructor(camera, view, size) {
    this.camera = camera;
    this.counts = Boolean(site.settings.find);
    this.may = { region: !isFixed("roi"), line: this.counts && !isFixed("line") };
    this.tool = this.may.line ? "line" : "region";
    // With no region, its one view is the whole picture.
    this.views = camera.views.map(({ region, box, line }) => ({ name: region, box: box ? boxFrom(box, size) : WHOLE, line: line && lineFrom(line) }));
    this.shapes = make("div.overlay");
    this.stage = make("div.picture.framing", {}, livePicture(view), this.shapes);
    this.stage.style.setProperty("--ratio", size[0] / size[1]);
    this.list = make("div.regions");
    this.stage.onpointerdown = event => this.#press(event);
    this.stage.onpointermove = event => this.#drag && this.#change(() => this.#drag(this.#pointOf(event)));
    this.stage.onpointerup = this.stage.onpointercancel = () => {
      if (this.#drag) this.build();
      this.#drag = null;
    };
    this.build();
  }

  get regions() { return this.views.filter(view => view.box !== WHOLE); }

  // In the settings' form. What is fixed stays as it was written.
  get written() {
    return this.views.map(({ name, box, line }, at) => ({
      ...(this.may.region ? { region: name.trim(), box: box === WHOLE ? undefined : boxText(box) } : this.camera.views[at]),
      line: this.may.line ? lineText(line) : this.camera.views[at]?.line ?? this.camera.views[0].line,
    }));
  }

  addRegion(box) {
    const [first] = this.views, view = { name: "", box, line: first.box === WHOLE ? first.line : null };
    this.views = [...this.regions, view];
    for (const each of this.views.length > 1 ? this.views : []) {
      for (let number = 1; !each.name; number += 1) {
        const name = `${this.camera.name.slice(0, 36)} ${number}`;
        if (!this.views.some(other => other.name === name)) each.name = name;
      }
    }
    this.build();
    return view;
  }

  #pointOf({ clientX, clientY }) {
    const { left, top, width, height } = this.stage.getBoundingClientRect();
    return [within((clientX - left) / width), within((clientY - top) / height)];
  }

  #press(event) {
    const start = this.#pointOf(event), grabbed = event.target.grab?.(start);
    const view = this.views.findLast(each => holds(each.box, start));
    let drawn = null;
    const region = point => {
      if (!large(spanning(start, point))) return;
      drawn ??= this.addRegion(spanning(start, point));
      drawn.box = spanning(start, point);
    };
    const line = point => {
      const ends = [start, point].map(each => inside(view.box, each)), isNew = !view.line;
      if (Math.hypot(ends[0][0] - ends[1][0], ends[0][1] - ends[1][1]) < SMALLEST) return;
      view.line = { ends, side: view.line?.side ?? 0 };
      if (isNew) this.build();
    };
    this.#drag = grabbed ?? (this.may[this.tool] && (this.tool === "region" ? region : view && line));
    if (this.#drag) this.stage.setPointerCapture(event.pointerId);
  }

  #change(work) {
    work();
    for (const show of this.shows) show();
  }

  // `grab(start)` gives the function that follows the pointer. The arrow keys drag it by a step, from `at()`.
  #handle(selector, label, at, grab) {
    const handle = make(`button.${selector}`, { type: "button", ariaLabel: `${label}. The arrow keys move it.` });
    handle.onkeydown = event => {
      if (!KEYS[event.key]) return;
      event.preventDefault();
      const start = at(), step = KEYS[event.key].map(each => each * (event.shiftKey ? 10 : 1));
      this.#change(() => grab(start)(start.map((each, axis) => within(each + step[axis]))));
    };
    this.shows.push(() => place(handle, at()));
    return Object.assign(handle, { grab });
  }

  #regionShapes(view, title) {
    const body = this.#handle("region", `Region ${title}`, () => view.box.slice(0, 2), start => {
      const before = view.box;
      return point => {
        const by = point.map((at, axis) => within(at - start[axis], -before[axis], 1 - before[axis + 2]));
        view.box = before.map((at, edge) => at + by[edge % 2]);
      };
    });
    const corner = (x, y) => this.#handle("handle", `${y === 1 ? "Top" : "Bottom"} ${x ? "right" : "left"} corner of ${title}`, () => [view.box[x], view.box[y]], () => {
      const opposite = [view.box[2 - x], view.box[4 - y]];
      return point => { if (large(spanning(opposite, point))) view.box = spanning(opposite, point); };
    });
    const caption = body.appendChild(make("span"));
    this.shows.push(() => {
      [body.style.width, body.style.height] = [0, 1].map(axis => `${100 * (view.box[axis + 2] - view.box[axis])}%`);
      caption.textContent = view.name;
    });
    body.inert = !(this.may.region && this.tool === "region");
    return body.inert ? [body] : [body, corner(0, 1), corner(2, 1), corner(0, 3), corner(2, 3)];
  }

  #lineShapes(view, title) {
    const drawing = $("#camera").content.querySelector("svg.line").cloneNode(true), arrow = make("span.way");
    const at = end => outside(view.box, view.line.ends[end]);
    this.shows.push(() => {
      [...at(0), ...at(1)].forEach((share, which) => $("line", drawing).setAttribute(["x1", "y1", "x2", "y2"][which], `${100 * share}%`));
      const { side } = view.line;
      place(arrow, arrowPlace(at(0), at(1)));
      arrow.textContent = side ? ARROWS[wayOf(view.line, side)] : wayOf(view.line, 1).match(/left|right/) ? "⇄" : "⇅";
    });
    const handle = end => this.#handle("handle.end", `End ${end + 1} of the line in ${title}`, () => at(end), () => point => {
      const moved = inside(view.box, point), other = view.line.ends[1 - end];
      if (Math.hypot(moved[0] - other[0], moved[1] - other[1]) >= SMALLEST) view.line.ends[end] = moved;
    });
    return [drawing, arrow, ...(this.may.line && this.tool === "line" ? [handle(0), handle(1)] : [])];
  }

  #row(view) {
    const name = text("region", view.name, { maxLength: 40, placeholder: this.camera.name, disabled: !this.may.region });
    name.oninput = () => this.#change(() => { view.name = name.value; });
    const ways = [1, -1].map(side => make("option", { value: side }));
    const way = make("select.way", { disabled: !this.may.line },
      make("option", { value: "" }, "What leaves: no line"), make("option", { value: 0 }, "What crosses, both ways"), ...ways);
    const line = () => view.line ?? { ends: [[0.5, 0], [0.5, 1]] };
    this.shows.push(() => {
      for (const each of ways) each.text = `What crosses going ${wayOf(line(), +each.value)} ${ARROWS[wayOf(line(), +each.value)]}`;
      way.value = view.line?.side ?? "";
    });
    way.onchange = () => {
      view.line = way.value ? { ...line(), side: +way.value } : null;
      if (view.line) this.choose("line");
      this.build(false);
    };
    const remove = () => {
      this.views = this.views.length > 1 ? this.views.filter(each => each !== view) : [{ name: "", box: WHOLE, line: view.line }];
      this.build();
    };
    const region = view.box !== WHOLE;
    return make("div.region-row", {},
      region && field("Region's name", name),
      this.counts && field("Count", way),
      region && this.may.region && make("button.quiet.danger.remove", { type: "button", onclick: remove }, "Remove"),
    );
  }

  // Without `rows`, the list stays as it is, and so does the focus in it.
  build(rows = true) {
    if (rows) {
      this.shows = [];
      this.list.replaceChildren(...this.views.map(view => this.#row(view)));
      this.rowShows = this.shows;
    }
    this.shows = [...this.rowShows];
    const titled = work => view => work(view, view.name || this.camera.name);
    this.shapes.replaceChildren(
      ...this.regions.flatMap(titled((view, title) => this.#regionShapes(view, title))),
      ...this.views.filter(view => this.counts && view.line).flatMap(titled((view, title) => this.#lineShapes(view, title))),
    );
    this.#change(() => {});
  }

  choose(tool) {
    this.tool = tool;
    this.onTool?.();
    this.build(false);
  }
}

// A camera's picture with its regions and lines, only to look at.
export function framedPicture(camera, view, size) {
  const editor = new Editor(camera, view, size ?? USUAL_SIZE);
  editor.choose(null);
  editor.shapes.inert = true;
  editor.stage.classList.replace("framing", "framed");
  return editor.stage;
}

const HINTS = {
  region: "Drag on the picture to draw a region, and drag a region or its corners to change it. Each region gets its own answer.",
  line: "Drag on the picture to draw the line, where things are wholly in view.",
};

export const frame = action(async at => {
  const cameras = sources(), { version } = site, camera = cameras[at], [view] = site.views[at];
  const { size, cause } = status.views.find(each => each.view === view) ?? {};
  const editor = new Editor(camera, view, size ?? USUAL_SIZE), hint = make("p.hint");
  const tool = (name, words) => make("button", { value: name, onclick: () => editor.choose(name) }, words);
  const tools = make("div.switch", { role: "group", ariaLabel: "What to draw" }, tool("region", "Regions"), tool("line", "Line"));
  (editor.onTool = () => {
    for (const each of tools.children) each.ariaPressed = each.value === editor.tool;
    hint.textContent = `${HINTS[editor.tool]}${editor.counts ? "" : " With none, it looks at the middle."}`;
  })();

  function add() {
    const from = 0.2 + 0.05 * (editor.regions.length % 6);
    editor.choose("region");
    editor.addRegion([from, from, from + 0.5, from + 0.5]);
    [...editor.shapes.querySelectorAll(".region")].at(-1).focus();
  }
  function submit() {
    if (editor.views.length > 1 && editor.views.some(each => !each.name.trim())) throw new Error("Give each region a name.");
    if (editor.views.some(each => /[=;]/.test(each.name))) throw new Error("A name may have letters, digits, spaces, - and _.");
    return saveSources(cameras.with(at, { ...camera, views: editor.written }), version, true);
  }
  await ask(`Frame ${quoted(camera.name)}`, ({ attempt }) => [
    fixedNote("roi", ...(editor.counts ? ["line"] : [])),
    !size && make("p.warning-card", {}, `It gives no picture. ${sentence(cause ?? "wait for its first frame.")}`),
    make("div.frame", {}, editor.stage, make("div.beside", {},
      editor.may.line && editor.may.region && tools,
      hint,
      editor.list,
      make("div.buttons", {},
        editor.may.region && make("button.add", { onclick: add }, "Add a region"),
        make("button.primary.yes", { onclick: () => attempt(submit) }, "Save"),
      ),
    )),
  ]);
});
