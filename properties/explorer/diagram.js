// Draws the boxes and curves that layout.py placed, with the present states and the last step's rows.

function drawDiagram(diagram, machine, comparisons, firings) {
  const { table } = diagram;
  const subjectsIn = (name) =>
    comparisons.filter(({ marks }) => marks.some((mark) => mark[0] === table && mark[1] === name)).map((each) => each.subject);
  const moves = firings.filter((firing) => firing.table === table && firing.from !== firing.to);
  const states = diagram.states.filter((state) => includes(state.machines, machine));
  const present = states.filter((state) => subjectsIn(state.name).length).map((state) => state.name);
  const hasSeveral = comparisons.filter(({ marks }) => marks.some((mark) => mark[0] === table)).length > 1;

  const arrows = diagram.arrows
    .filter((arrow) => includes(arrow.machines, machine))
    .map((arrow) => {
      const taken = moves.filter((move) => move.from === arrow.from && move.to === arrow.to);
      const look = taken.length ? "taken" : present.includes(arrow.from) ? "open" : "other";
      return { ...arrow, look, label: [...new Set(taken.map((move) => move.number || "defect"))].join(" ") };
    });
  const drawArrows = (look) =>
    arrows
      .filter((arrow) => arrow.look === look)
      .map((arrow) => shape("path", { class: `arrow ${look}`, d: arrow.path, "marker-end": `url(#${table}-${look})` }));

  const drawState = (state) => {
    const wasPassed = moves.some((move) => move.from === state.name || move.to === state.name);
    const look = present.includes(state.name) ? "present" : wasPassed ? "passed" : "";
    return drawBox(diagram.box, state, look, hasSeveral ? subjectsIn(state.name) : []);
  };

  const summary = `The ${table} machine: ${present.join(", ") || "not begun"}.`;
  const picture = shape(
    "svg",
    { viewBox: `0 0 ${diagram.size.join(" ")}`, role: "img", "aria-label": summary },
    shape("defs", {}, ["other", "open", "taken"].map((look) => drawHead(table, look))),
    drawArrows("other"),
    drawArrows("open"),
    drawArrows("taken"),
    states.map(drawState),
    arrows.filter((arrow) => arrow.label).map(drawLabel),
  );
  return element("figure", { id: `diagram-${table}` }, element("figcaption", {}, table), picture);
}

function drawBox([width, height], state, look, subjects) {
  const [x, y] = state.at;
  const names = subjects.map((subject) => subject.split("/").at(-1)).join(", ");
  return shape(
    "g",
    { class: `box ${look}`, "data-state": state.name },
    shape("title", {}, `${state.name}: ${state.meaning}`, names && ` Now: ${names}.`),
    shape("rect", { x: x - width / 2, y: y - height / 2, width, height, rx: state.final ? height / 2 : 5 }),
    shape("text", { x, y: names ? y - 5 : y }, state.name),
    names && shape("text", { x, y: y + 7, class: "names" }, names.length > 18 ? counted(subjects.length, "task") : names),
  );
}

function drawHead(table, look) {
  const size = look === "taken" ? 10 : 7;
  const frame = { viewBox: "0 0 10 10", refX: 9, refY: 5, orient: "auto", markerUnits: "userSpaceOnUse" };
  const head = shape("path", { d: "M0 0L10 5L0 10z", class: `head ${look}` });
  return shape("marker", { id: `${table}-${look}`, markerWidth: size, markerHeight: size, ...frame }, head);
}

function drawLabel({ labelAt: [x, y], label }) {
  return shape("text", { class: "row-number", x, y }, label);
}
