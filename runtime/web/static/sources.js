// Adding, changing and removing cameras. The settings list them as flags do: source, source-name, roi and line.

import { about, request } from "./api.js";
import { action, ask, confirm } from "./dialogs.js";
import { make, quoted } from "./dom.js";
import { field, fixedNote, form, isFixed, loadSite, loginFields, save, site, text, withLogin } from "./settings.js";

const REFRESH_MS = 500;

const named = entry => (entry.includes("=") ? entry.split("=").map(each => each.trim()) : ["", entry.trim()]);
const linesOf = () => new Map((site.settings.line ?? []).map(named));
const defaultName = place => (place ? `camera-${place + 1}` : "camera");

// Each is { address, name, views }. A view is { region, box, line }: texts, or nothing where it has none.
export function sources() {
  const { source = [], roi = [], "source-name": names = [] } = site.settings, lines = linesOf();
  return source.map((address, place) => {
    const entries = (source.length === 1 ? roi : roi.slice(place, place + 1)).flatMap(each => each.split(";"));
    const regions = entries.map(named).filter(([, box]) => box && box.toLowerCase() !== "none");
    const views = site.views[place].map((view, at) => ({
      region: regions.length > 1 || regions[0]?.[0] ? view : "", box: regions[at]?.[1], line: lines.get(view) ?? lines.get(""),
    }));
    return { address, name: names[place] ?? defaultName(place), views };
  });
}

function flagsOf(cameras) {
  const views = cameras.flatMap(({ name, views: own }) => own.map(view => ({ ...view, name: view.region || name })));
  const shared = linesOf().get("");
  return {
    source: cameras.map(each => each.address),
    "source-name": cameras.map(each => each.name),
    roi: cameras.map(each => each.views.map(({ region, box = "none" }) => (region ? `${region}=${box}` : box)).join(";")),
    line: shared && views.every(each => each.line === shared) ? [shared] : views.filter(each => each.line).map(each => `${each.name}=${each.line}`),
  };
}

// Only what differs is sent, as the rest may be fixed. The regions are written once they have been `framed`.
export function saveSources(cameras, from, framed = false) {
  const before = flagsOf(sources()), after = flagsOf(cameras);
  const changes = Object.fromEntries(Object.entries(after).filter(([key, list]) => list.join("\n") !== before[key].join("\n")));
  if (changes.source && cameras.length && !isFixed("source-name")) changes["source-name"] = after["source-name"];
  if (framed && !isFixed("roi")) changes.roi = after.roi;
  else if (!site.settings.roi) delete changes.roi;
  return save(changes, from);
}

// An <img> that follows a view's camera for as long as it is on the page.
export function livePicture(view) {
  const image = make("img", { alt: "The camera's picture", draggable: false });
  setTimeout(async function refresh() {
    if (!image.isConnected) return URL.revokeObjectURL(image.src);
    try {
      if (image.offsetParent && !document.hidden) {
        const blob = await (await request(`page/frame${about(view)}`, { seconds: 30 })).blob();
        URL.revokeObjectURL(image.src);
        image.src = URL.createObjectURL(blob);
      }
    } catch {
      image.removeAttribute("src"); // the status says why
    }
    setTimeout(refresh, REFRESH_MS);
  });
  return image;
}

// With no `place`, it adds one.
export const editSource = action(async place => {
  await loadSite(); // a camera may just have been plugged in
  const cameras = sources(), { version } = site, old = cameras[place], [address, login] = loginFields(old?.address);
  const taken = name => cameras.some(each => each.name === name || each.views.some(view => view.region === name));
  let number = cameras.length;
  while (taken(defaultName(number))) number += 1;
  const free = site.usb.filter(usb => usb.address === address || !cameras.some(each => each.address === usb.address));
  const kind = make("select", { name: "kind", disabled: isFixed("source") },
    ...free.map(usb => make("option", { value: usb.address }, `USB: ${usb.name}`)),
    make("option", { value: "" }, "A network camera"),
  );
  const network = make("fieldset", { disabled: isFixed("source") },
    field("Address", text("address", address, { placeholder: "rtsp://192.168.1.64/stream1", inputMode: "url" }),
      free.length ? "The camera's manual gives it." : "The camera's manual gives it. To use a USB camera, plug it in first."),
    login,
  );
  if (old && !free.some(usb => usb.address === address)) kind.value = "";
  (kind.onchange = () => { network.hidden = Boolean(kind.value); })();

  function submit(fields) {
    const typed = isFixed("source") ? old.address : kind.value || withLogin(fields, old?.address);
    const camera = { views: [{ line: linesOf().get("") }], ...old, address: typed, name: fields.title.value.trim() };
    if (!typed) throw new Error("Give the camera's address.");
    if (cameras.some(each => each !== old && each.name === camera.name)) throw new Error("Another camera has that name.");
    return saveSources(old ? cameras.with(place, camera) : [...cameras, camera], version);
  }
  await ask(old ? `Change ${quoted(old.name)}` : "Add a camera", ({ attempt }) => [form(fields => attempt(() => submit(fields)),
    fixedNote("source", "source-name"),
    free.length > 0 && field("Camera", kind),
    network,
    field("Name", text("title", old?.name ?? defaultName(number), { maxLength: 40, disabled: isFixed("source-name") })),
    make("button.primary.yes", {}, old ? "Save" : "Add it"),
  )]);
});

export const removeSource = action(async place => {
  const cameras = sources(), { version } = site, effect = "Its regions and lines go with it, and its shift ends. What it has taught stays.";
  if (await confirm(`Remove ${quoted(cameras[place].name)}?`, [effect], "Remove")) await saveSources(cameras.toSpliced(place, 1), version);
});
