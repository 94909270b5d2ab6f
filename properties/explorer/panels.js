// Fills each part of the page from a view: the data, a graph, and the frames up to the present one.

const GROUPS = {
  progress: "Progress",
  common: "Common events and faults",
  fault: "Other faults",
  request: "Other requests",
  crash: "Kill the agent among its acts",
  beyond: "Possible, but beyond this page's bounds",
};
const SHORTCUTS = { settle: "S", "wait=1": "W" };

const defectFlag = ({ data, graph }) => (graph.machine ? ` --defect ${data.machines[graph.machine].name}` : "");
const brokenLine = ({ invariant, message }) => element("span", { class: "broken" }, `${invariant}: ${message}`);

/** Those of the menu, then the crashes within them, then any other that a scenario brought. */
function possibleSteps({ graph, frame }) {
  if (frame.fate === "beyond") return [];
  const edges = graph.edges(frame.state);
  const crashes = [...edges.values()].flatMap((edge) => graph.consequences(edge).crashes);
  const others = [...edges.keys()].filter((number) => edges.get(number).target !== frame.state);
  return [...new Set([...graph.menu(frame.state), ...crashes, ...others])].map((number) => {
    const step = graph.job.steps[number];
    return { ...step, number, group: edges.has(number) ? step.group : "beyond" };
  });
}

function showSteps(view, filter) {
  const words = filter.toLowerCase().split(/\s+/);
  const fits = (step) => words.every((word) => `${step.sentence} ${step.token}`.toLowerCase().includes(word));
  const steps = possibleSteps(view).filter(fits);
  const groups = Object.entries(GROUPS).map(([group, title]) => {
    const theirs = steps.filter((step) => step.group === group);
    return theirs.length ? element("div", { class: group }, element("h3", {}, title), theirs.map(stepButton)) : null;
  });
  const isUnmatched = !steps.length && view.frame.fate !== "beyond";
  fill(byId("steps"), groups, isUnmatched && element("p", { class: "quiet" }, "No possible step has those words."));
}

function stepButton({ number, token, sentence }) {
  return element(
    "button",
    { class: "step", "data-step": number, "data-token": token, title: token },
    element("span", {}, sentence),
    SHORTCUTS[token] && element("kbd", {}, SHORTCUTS[token]),
  );
}

function showEdge(view) {
  const isBeyond = view.frame.fate === "beyond";
  byId("edge").hidden = possibleSteps(view).some((step) => !["progress", "beyond"].includes(step.group));
  const number = view.frames.findIndex((frame) => frame.fate === "beyond");
  fill(
    byId("edge"),
    element("strong", {}, isBeyond ? "Beyond this page's bounds. " : "At this page's bounds. "),
    isBeyond
      ? `Step ${number} can happen, but what comes of it was not computed. The state shown is the one before it.`
      : "More can happen here, but what comes of a further request or fault was not computed.",
    " To go on, save the path and run ",
    element("code", {}, `allocward explore --scenario path.json${defectFlag(view)} --html more.html`),
  );
}

function showState({ data, graph, frame }) {
  const comparisons = graph.comparisons(frame.state);
  const cell = ([summary, ...details], ...more) =>
    element("td", {}, element("strong", {}, summary), ...more, element("span", { class: "quiet" }, details.join(" · ")));
  const rows = comparisons.map(({ subject, belief, truth, differs }) =>
    element(
      "tr",
      { class: differs && "differs" },
      element("th", { scope: "row" }, subject),
      cell(belief),
      cell(truth, differs && element("em", {}, "differs")),
    ),
  );
  fill(byId("comparisons"), rows);
  const diagrams = data.diagrams.map((each) => drawDiagram(each, graph.machine, comparisons, frame.firings ?? []));
  const legend = "A filled box is the present state. The last step took the bold arrows, by the rows with those numbers.";
  fill(byId("diagrams"), diagrams, element("p", { class: "quiet" }, legend));
  byId("middle").classList.toggle("stale", frame.fate === "beyond");
}

function showFired({ frame }) {
  const instead = {
    start: "No step has been taken.",
    skipped: "None: this step does not apply here.",
    beyond: "They were not computed.",
    taken: "None: the machine got no event in this step.",
  };
  const rows = (frame.firings ?? []).map(({ table, subject, event, from, to, number, does, why }) =>
    element(
      "li",
      { class: number ? false : "defect" },
      element("b", {}, number ? `${table} ${number}` : "the defect"),
      element("span", { class: "why" }, why),
      element("code", {}, `${subject}: ${event} in ${from}${from === to ? "" : ` → ${to}`}`, does && `; ${does}`),
    ),
  );
  fill(
    byId("fired"),
    rows.length ? element("ol", {}, rows) : element("p", { class: "quiet" }, instead[frame.fate]),
    frame.acts?.length > 0 && element("p", {}, element("b", {}, "Acts, in order: "), frame.acts.join(", ")),
  );
}

function showPath({ graph, allFrames, frames }) {
  const remarks = { skipped: "It does not apply here, and is passed over.", beyond: "Beyond this page's bounds." };
  const delivered = ({ step, firings }) =>
    graph.job.steps[step]?.json.do === "deliver" && firings?.length && `the event is “${firings[0].event}”`;
  const items = allFrames.map((frame, at) =>
    element(
      "li",
      { class: `${frame.fate}${at >= frames.length ? " ahead" : ""}` },
      element(
        "button",
        { "data-at": at, "aria-current": at === frames.length - 1 && "step" },
        element("span", { class: "number" }, String(at)),
        element("span", { class: "sentence" }, at ? graph.job.steps[frame.step].sentence : "The node is empty."),
        [remarks[frame.fate], delivered(frame), ...(frame.said ?? [])].filter(Boolean).map((said) => element("small", {}, said)),
        (frame.violations ?? []).map(brokenLine),
      ),
    ),
  );
  const list = byId("path");
  fill(list, items);
  const present = items[frames.length - 1];
  list.scrollTop = present.offsetTop + present.offsetHeight - list.clientHeight * 0.8;
}

/** For each invariant: "broken", "doomed" in the settling phase, "owed", "tested" or "untested". */
function judge({ data, graph, frames, frame }) {
  const isKnown = frame.fate !== "beyond";
  const ending = isKnown ? graph.ending(frame.state) : undefined;
  const owed = isKnown ? graph.owed(frame.state) : [];
  const verdicts = data.invariants.map((invariant) => {
    const messageIn = (violations) => violations?.find((each) => each.invariant === invariant.name)?.message;
    const at = frames.findIndex((each) => messageIn(each.violations));
    const verdict = (status, label, message) => ({ ...invariant, status, label, message });
    if (at >= 0) return verdict("broken", `broken at step ${at}`, messageIn(frames[at].violations));
    if (!isKnown) return verdict("untested", "not known");
    if (messageIn(ending?.violations)) return verdict("doomed", "breaks in the end", messageIn(ending.violations));
    if (messageIn(owed)) return verdict("owed", "owed", `It would be broken if this stayed so: ${messageIn(owed)}`);
    const isTested = frames.some((each) => each.hazards?.includes(invariant.name));
    return isTested ? verdict("tested", "holds so far") : verdict("untested", "not yet at stake");
  });
  return { verdicts, ending };
}

function showVerdict(view) {
  const { verdicts, ending } = judge(view);
  const named = (status) => verdicts.filter((each) => each.status === status).map((each) => each.name).join(", ");
  const [broken, doomed] = [named("broken"), named("doomed")];
  const order = ["broken", "doomed", "owed", "tested", "untested"];
  const items = verdicts
    .sort((a, b) => order.indexOf(a.status) - order.indexOf(b.status))
    .map(({ name, sentence, liveness, status, label, message }) =>
      element(
        "li",
        { class: status, "data-invariant": name },
        element(
          "details",
          {},
          element("summary", {}, element("span", {}, name), element("small", {}, label)),
          `${liveness ? "Liveness" : "Safety"}: ${sentence}`,
        ),
        message && element("p", {}, message),
      ),
    );
  fill(byId("invariants"), items);

  const end = doomed ? `that breaks ${doomed}.` : `nothing ${broken ? "more " : ""}breaks.`;
  const unknown = "How this path ends is beyond the page's bounds.";
  const known = `If all is mended from here and time passes, as at the end of a scenario, ${end}`;
  const round = ending ? view.graph.walk(view.graph.settling(view.frame.state), view.frame.state) : [];
  const loops = round.length > 1 && round.at(-1).state === view.frame.state;
  const loop = ` This state comes again after ${counted(round.length - 1, "step")}, and so on for ever.`;
  fill(byId("ending"), ending ? known : unknown, loops && loop);
  byId("finish").hidden = ending?.first == null || loops;

  const { frame, frames, allFrames } = view;
  const summary =
    (broken && `Broken: ${broken}`) ||
    (doomed && `Breaks in the end: ${doomed}`) ||
    (frame.fate === "beyond" ? "Beyond this page's bounds" : "No invariant is broken");
  const tone = broken || doomed ? "bad" : frame.fate === "beyond" ? "unknown" : "good";
  const sentence = frames.length > 1 && element("span", {}, view.graph.job.steps[frame.step].sentence);
  const position = element("b", {}, `Step ${frames.length - 1} of ${allFrames.length - 1}`);
  fill(byId("status"), position, " ", sentence, " ", element("strong", { class: tone }, summary));
}

function showBounds({ data, graph: { job } }) {
  const machine = data.machine ? `With the defect ${data.machines[data.machine].name}` : "On the sound machine";
  const { edges, any, common } = job.bounds;
  const whole = [
    any > 0 && `any ${any} of the exits, requests and faults, at any moment`,
    common > any && `any ${common} of the common events and faults, each once the allocation is placed and things have taken their course`,
  ].filter(Boolean);
  fill(
    byId("bounds"),
    `For this job the page holds ${counted(job.states.length, "state")} and ${counted(edges, "edge")}, all computed by allocward's own step function. `,
    whole.length > 0 && `${machine}, while progress keeps its usual order, it has every path from the start with ${whole.join("; or with ")}. `,
    "It has some longer paths too, above all around the counterexamples and a scenario that it was given. A step that can happen but was not computed is listed as beyond the bounds. ",
    "That nothing breaks here proves nothing about other paths: allocward check searches far more.",
  );
}
