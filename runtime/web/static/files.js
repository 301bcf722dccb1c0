// Backups, updates and taught files: saving them from the device, and sending them to it.

import { post, request, sendFile } from "./api.js";
import { loadCatalogue } from "./catalogue.js";
import { changed } from "./changes.js";
import { action, ask, confirm, tell } from "./dialogs.js";
import { count, make, quoted, sentence } from "./dom.js";

const LONGEST_S = 6 * 3600;

export async function download(path, name) {
  tell("Preparing the file…", { seconds: 0 });
  const blob = await (await request(path, { seconds: LONGEST_S })).blob().catch(() => {
    throw new Error("The download broke off. Try again.");
  });
  const link = make("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 600_000);
  tell(`Downloaded ${name}, ${Math.max(0.1, blob.size / 1e6).toFixed(1)} MB`);
}

export const exportClass = action(label => download(`teach/export?${new URLSearchParams({ label })}`, `${label}.taught`));
const backUp = action(() => download("teach/backup", `mote-edge-${new Date().toLocaleDateString("sv")}.backup`)); // 2030-01-31

const restore = action(async file => {
  const effect = `This device's model, its settings and all that it was taught will be replaced by those in ${quoted(file.name)}.`;
  if (!await confirm("Restore this backup?", [effect, "To be able to come back, download a backup first."], "Restore")) return;
  tell("Restoring… Keep this page open.", { seconds: 0 });
  const { classes, notes } = await sendFile("teach/restore", file, LONGEST_S);
  tell(`Restored: it knows ${count(classes, "class", "classes")}`);
  await loadCatalogue();
  const go = () => [make("ul", {}, ...notes.map(note => make("li", {}, sentence(note)))), make("p.hint", {}, "Do that under Set up, in Cameras or Connections.")];
  if (notes.length) await ask("Still to do", go, "Close");
});

const update = action(async file => {
  tell("Installing… Keep this page open.", { seconds: 0 });
  const { bundle, previous, classes } = await sendFile("teach/update", file, LONGEST_S);
  tell(bundle === previous ? "It has that bundle already." : `Updated: it knows ${count(classes, "class", "classes")}`);
});

const rollBack = action(async () => {
  const effect = "It returns to the model that it had before the last update. What it was taught here stays.";
  if (!await confirm("Roll back?", [effect], "Roll back")) return;
  tell("Rolling back…", { seconds: 0 });
  tell(`Rolled back: it knows ${count((await post("teach/rollback")).classes, "class", "classes")}`);
});

const install = action(async file => {
  tell("Installing…", { seconds: 0 });
  const reply = await sendFile("teach/install", file, LONGEST_S), names = reply.installed;
  const what = names.length > 3 ? count(names.length, "class", "classes") : names.map(quoted).join(", ");
  await changed(what ? `Installed ${what}` : "It has all of that already.", reply);
});

const row = (button, hint, ...more) => make("div.choice", {}, button, make("p.hint", {}, hint), ...more);

// `run(work)` starts the work, once any dialog has made way for it.
function withFile(name, text, hint, work, run = chosen => chosen()) {
  const input = make(`input.${name}`, { type: "file", hidden: true });
  input.onchange = () => {
    const [file] = input.files;
    input.value = ""; // so that the same file can be chosen again
    run(() => work(file));
  };
  return row(make("button", { onclick: () => input.click() }, text), hint, input);
}

export const backupChoices = (run = chosen => chosen()) => [
  row(make("button.back-up", { onclick: () => run(backUp) }, "Download a backup"), "The model, the settings, and all that it was taught, pictures too. No passwords."),
  withFile("restore", "Restore a backup…", "This device becomes the one that was backed up.", restore, run),
];

export const updateChoices = previous => [
  withFile("update", "Install an update…", "A new model, from whoever trains it. What was taught here stays.", update),
  row(make("button.roll-back", { onclick: rollBack, disabled: !previous }, "Roll back"), previous ? `To bundle ${previous}.` : "There is no earlier bundle."),
];

export async function showFiles() {
  const chosen = await ask("Backups and sharing", ({ done }) => [
    ...backupChoices(done),
    withFile("install", "Install a class…", "From a file that Export has made, on a class's page of another device.", install, done),
  ], "Close");
  chosen?.();
}
