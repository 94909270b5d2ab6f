// Looks paths up in the tables that tables.py wrote. Nothing here decides what a step does.

/** Whether a set of machines, with a bit for each, has this one. */
const includes = (machines, machine) => Boolean((machines >> machine) & 1);

class Graph {
  constructor(job, machine) {
    this.job = job;
    this.machine = machine;
  }

  lookUp(table, list) {
    return this.job.lists[list].map((at) => this.job[table][at]);
  }

  violations(list) {
    return this.lookUp("violations", list).map(([invariant, , message]) => ({ invariant, message }));
  }

  comparisons(state) {
    return this.lookUp("comparisons", this.job.states[state][0]).map(
      ([subject, belief, truth, differs, marks]) => ({ subject, belief, truth, differs, marks }),
    );
  }

  /** The steps that can happen in a state, whether or not the page holds what comes of them. */
  menu(state) {
    return this.job.lists[this.job.states[state][1]];
  }

  owed(state) {
    return this.violations(this.job.states[state][2]);
  }

  /** By step, for those that the page holds. */
  edges(state) {
    const flat = this.job.states[state][3];
    const edges = new Map();
    for (let at = 0; at < flat.length; at += 4) {
      const [step, machines, distance, consequences] = flat.slice(at, at + 4);
      if (includes(machines, this.machine)) edges.set(step, { target: state + distance, consequences });
    }
    return edges;
  }

  consequences(edge) {
    const [firings, acts, said, violations, hazards, crashes] = this.job.consequences[edge.consequences];
    return {
      firings: this.lookUp("firings", firings).map(([table, subject, event, from, to, ...texts]) => {
        const [number, does, why] = texts.map((at) => this.job.texts[at]);
        return { table, subject, event, from, to, number, does, why };
      }),
      acts: this.lookUp("texts", acts),
      said: this.lookUp("texts", said),
      violations: this.violations(violations),
      hazards: this.lookUp("texts", hazards),
      crashes: this.job.lists[crashes],
    };
  }

  /** What the settling phase makes of a state, if the page holds that. */
  ending(state) {
    const found = this.job.states[state][4].find(([machines]) => includes(machines, this.machine));
    return found && { first: found[1], violations: this.violations(found[2]) };
  }

  /** The steps of the settling phase, until it ends or has been once round a loop. */
  settling(state) {
    const steps = [];
    for (const seen = new Set(); !seen.has(state); ) {
      seen.add(state);
      const step = this.ending(state)?.first;
      const edge = this.edges(state).get(step);
      if (!edge) break;
      steps.push(step);
      state = edge.target;
    }
    return steps;
  }

  /**
   * A frame for the start, and one for each step. A step is "taken", "skipped" if it cannot happen
   * there, or "beyond" the page, as are all after it. The state is the last that is known.
   */
  walk(path, start = 0) {
    const frames = [{ state: start, fate: "start" }];
    for (const step of path) {
      const { state, fate } = frames.at(-1);
      const edge = fate !== "beyond" && this.edges(state).get(step);
      if (edge) {
        frames.push({ step, state: edge.target, fate: "taken", ...this.consequences(edge) });
      } else {
        const canHappen = fate === "beyond" || this.menu(state).includes(this.job.steps[step].offeredAs);
        frames.push({ step, state, fate: canHappen ? "beyond" : "skipped" });
      }
    }
    return frames;
  }

  /** In the form that allocward saves. */
  scenario(frames) {
    const steps = frames.slice(1).filter((frame) => frame.fate !== "skipped").map((frame) => this.job.steps[frame.step]);
    const version = steps.reduce((highest, step) => Math.max(highest, step.version), this.job.version);
    const lines = (items) => `[${items.map((item) => `\n    ${JSON.stringify(item)}`).join(",")}\n  ]`;
    const parts = [
      `"version": ${version}`,
      `"allocations": ${lines(this.job.allocations)}`,
      `"steps": ${lines(steps.map((step) => step.json))}`,
    ];
    return `{\n  ${parts.join(",\n  ")}\n}\n`;
  }
}
