// A part's verdict, in words.

import { sentence } from "./dom.js";

const REASONS = {
  defect: "a defect", unknown: "not recognised", wrong_product: "not the product that is expected",
  no_good_parts: "no good parts were taught", not_checked: "not checked",
};

export const reasonOf = ({ reason }) => REASONS[reason];
export const scoreOf = ({ score, threshold }) => (score === null ? "" : `score ${score.toFixed(2)}, threshold ${threshold.toFixed(2)}`);
export const reportOf = products => products.flatMap(each => each.report).map(line => line.replace(/\.?$/, ".")).map((line, at) => (at ? sentence(line) : line));

// For a camera's card. Nothing, unless a part is in view and the answer is up to date.
export function verdictOf({ frame, hung, cause }) {
  const inspection = frame?.inspection;
  if (!inspection || hung || cause || inspection.reason === "not_checked") return null;
  const what = [frame.objects ? inspection.product : frame.label, reasonOf(inspection)].filter(Boolean).join(": ");
  const note = [what, scoreOf(inspection)].filter(Boolean).join(" · ");
  return inspection.pass ? { kind: "pass", answer: "✓ Pass", note } : { kind: "reject", answer: "✕ Reject", note };
}
