// Backups and taught files: saving them from the device, and sending them to it.

import { request, sendFile } from "./api.js";
import { loadCatalogue } from "./catalogue.js";
import { changed } from "./changes.js";
import { action, ask, confirm, tell } from "./dialogs.js";
import { count, make, quoted } from "./dom.js";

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
  const effect = `This device's model and all that it was taught will be replaced by those in ${quoted(file.name)}.`;
  if (!await confirm("Restore this backup?", [effect, "To be able to come back, download a backup first."], "Restore")) return;
  tell("Restoring… Keep this page open.", { seconds: 0 });
  const { classes } = await sendFile("teach/restore", file, LONGEST_S);
  tell(`Restored: it knows ${count(classes, "class", "classes")}`);
  await loadCatalogue();
});

const install = action(async file => {
  tell("Installing…", { seconds: 0 });
  const reply = await sendFile("teach/install", file, LONGEST_S), names = reply.installed;
  const what = names.length > 3 ? count(names.length, "class", "classes") : names.map(quoted).join(", ");
  await changed(what ? `Installed ${what}` : "It has all of that already.", reply);
});

export async function showFiles() {
  const chosen = await ask("Backups and sharing", ({ done }) => {
    const row = (button, hint, ...more) => make("div.choice", {}, button, make("p.hint", {}, hint), ...more);
    const withFile = (name, text, hint, work) => {
      const input = make(`input.${name}`, { type: "file", hidden: true, onchange: () => done(() => work(input.files[0])) });
      return row(make("button", { onclick: () => input.click() }, text), hint, input);
    };
    return [
      row(make("button.back-up", { onclick: () => done(backUp) }, "Download a backup"), "The model, and all that it was taught, pictures too."),
      withFile("restore", "Restore a backup…", "This device becomes the one that was backed up.", restore),
      withFile("install", "Install a class…", "From a file that Export has made, on a class's page of another device.", install),
    ];
  }, "Close");
  chosen?.();
}
