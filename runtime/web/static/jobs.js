// Choosing what the device does.

import { make } from "./dom.js";
import { fixedNote, isFixed, save, site, tick } from "./settings.js";

const JOBS = {
  label: ["Label", "Name the one thing in view, as at a till or a gate."],
  count: ["Count", "Find each thing, name it and count it, as on a belt."],
  inspect: ["Inspect", "Learn from good parts, and reject those that differ."],
};

const jobOf = ({ find, inspect }) => (inspect ? "inspect" : find ? "count" : "label");
export const presentJob = () => jobOf(site.settings);
export const jobName = () => JOBS[presentJob()][0];
export const jobIsChosen = () => "find" in site.settings || "inspect" in site.settings;

// `run(work)` does the work, and shows its failure.
export function jobChoices(run) {
  const choice = ([job, [title, hint]]) => {
    const flags = { find: job === "count", inspect: job === "inspect" };
    const changes = Object.entries(flags).filter(([key]) => key in site.flags && !isFixed(key));
    const possible = jobOf({ ...site.settings, ...Object.fromEntries(changes) }) === job;
    const chosen = jobIsChosen() && job === presentJob(), onclick = () => run(() => chosen || save(Object.fromEntries(changes)));
    return make("button.job", { value: job, onclick, disabled: !possible, ariaPressed: chosen },
      make("strong", {}, title), make("span.hint", {}, hint));
  };
  const onclick = event => {
    event.preventDefault(); // it follows the settings
    run(() => save({ find: !site.settings.find }));
  };
  return [fixedNote("find", "inspect"), make("div.jobs", {}, ...Object.entries(JOBS).map(choice)),
    site.settings.inspect && tick("Parts pass on a belt: find, count and inspect each one", { checked: Boolean(site.settings.find), disabled: isFixed("find"), onclick })];
}
