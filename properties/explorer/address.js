// A place is a job, a machine, a path, and how many of its steps are taken. The address names each
// by what it is and never by its number, so that it means the same on a page that is written again.

const MOST_STEPS = 10000; // as in a scenario

function addressOf(data, { job, machine, path, at }) {
  const parts = [`job=${job.key}`];
  if (machine) parts.push(`defect=${data.machines[machine].name}`);
  if (at < path.length) parts.push(`at=${at}`);
  if (path.length) parts.push(`path=${path.map((step) => job.steps[step].token).join(",")}`);
  return `#${parts.join("&")}`;
}

const quoted = (text) => `“${text.length > 60 ? `${text.slice(0, 60)}…` : text}”`;

/** The steps of a job with these names, as far as it has them. */
function stepsNamed(job, tokens) {
  const numbers = new Map(job.steps.map((step, at) => [step.token, at]));
  const unknown = tokens.findIndex((token) => !numbers.has(token));
  return (unknown < 0 ? tokens : tokens.slice(0, unknown)).map((token) => numbers.get(token));
}

/** As much of the address as makes sense here, and a sentence for each part that does not. */
function placeOf(data, hash) {
  const [first] = data.jobs;
  const opening = { job: first, machine: data.machine, path: first.opening, at: first.opening.length };
  if (hash.length < 2) return { place: opening, problems: [] };

  const fields = new URLSearchParams(hash.slice(1));
  const problems = [];
  for (const name of new Set(fields.keys())) {
    if (!["job", "defect", "path", "at"].includes(name)) {
      problems.push(`The address has a part that this page does not know: ${quoted(name)}.`);
    }
  }
  const job = fields.has("job") ? data.jobs.find((each) => each.key === fields.get("job")) : first;
  if (!job) {
    problems.push(
      `The address is for a job that this page does not have (${quoted(fields.get("job"))}), so its path is not shown. ` +
        "Write the page with the same --job or --scenario as its sender did.",
    );
    return { place: opening, problems };
  }
  const machine = data.machines.findIndex((each) => each.name === (fields.get("defect") ?? ""));
  if (machine < 0) {
    problems.push(`This page has no defect ${quoted(fields.get("defect"))}, so it shows the sound machine.`);
  }
  const tokens = (fields.get("path") ?? "").split(",").filter(Boolean);
  const path = stepsNamed(job, tokens.slice(0, MOST_STEPS));
  if (path.length < tokens.length) {
    const why = path.length < MOST_STEPS ? "is no step that this page has for the job" : "is one too many";
    problems.push(`Step ${path.length + 1} of the address, ${quoted(tokens[path.length])}, ${why}. The path ends before it.`);
  }
  const at = fields.get("at") ?? String(tokens.length);
  const isPosition = /^\d+$/.test(at) && Number(at) <= tokens.length;
  if (!isPosition) problems.push(`The path has no position ${quoted(at)}, so its end is shown.`);
  const place = { job, machine: Math.max(0, machine), path, at: Math.min(isPosition ? Number(at) : Infinity, path.length) };
  return { place, problems };
}
