// Unpacks the data, keeps the present place, and ties the controls, the keys and the address to it.

async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

class Explorer {
  constructor(data) {
    this.data = data;
    const option = (text, at) => element("option", { value: at }, text);
    const jobs = (kept) => data.jobs.map((job, at) => job.kept === kept && option(job.title, at));
    fill(byId("job"), jobs(false), element("optgroup", { label: "Jobs of the defects' counterexamples" }, jobs(true)));
    fill(byId("defect"), data.machines.map(({ name }, at) => option(name || "none: the sound machine", at)));
    this.listen();
    document.querySelector("main").hidden = false;
    this.readAddress();
  }

  readAddress() {
    const { place, problems } = placeOf(this.data, location.hash);
    this.show(place, problems);
  }

  /** A move along the path replaces the entry in the browser's history. Any other change adds one. */
  go(changes, notices = []) {
    const place = { ...this.place, ...changes };
    const address = addressOf(this.data, place);
    const isAlongPath = Object.keys(changes).join() === "at";
    if (address !== location.hash) history[isAlongPath ? "replaceState" : "pushState"](null, "", address);
    this.show(place, notices);
  }

  show(place, notices) {
    const focused = document.activeElement;
    const focusedList = focused?.closest("#steps, #path");
    const { data } = this;
    const graph = new Graph(place.job, place.machine);
    const allFrames = graph.walk(place.path);
    const frames = allFrames.slice(0, place.at + 1);
    this.place = place;
    this.view = { data, graph, allFrames, frames, frame: frames.at(-1) };

    byId("job").value = data.jobs.indexOf(place.job);
    byId("defect").value = place.machine;
    const defect = data.machines[place.machine].about;
    fill(byId("about"), place.job.about, defect && element("span", { class: "defect" }, defect));
    byId("counterexample").hidden = !this.counterexampleJob();
    byId("notice").hidden = !notices.length;
    fill(byId("notice"), notices.join(" "));
    fill(byId("saved"));
    // A disabled button would lose the focus.
    byId("back").ariaDisabled = place.at === 0;
    byId("forward").ariaDisabled = place.at === place.path.length;
    showSteps(this.view, byId("filter").value);
    for (const panel of [showEdge, showState, showFired, showPath, showVerdict, showBounds]) panel(this.view);

    if (focusedList?.id === "path") focusedList.querySelector("[aria-current]").focus({ preventScroll: true });
    else if (focusedList || focused?.hidden) this.focusSteps({ preventScroll: true });
  }

  focusSteps(options) {
    (document.querySelector("#steps button") ?? byId("back")).focus(options);
  }

  take(...steps) {
    const { path, at } = this.place;
    const wasFiltered = byId("filter").value;
    byId("filter").value = "";
    if (steps.every((step, ahead) => path[at + ahead] === step)) this.go({ at: at + steps.length });
    else this.go({ path: [...path.slice(0, at), ...steps], at: at + steps.length });
    if (!wasFiltered) byId("steps").scrollTop = 0;
  }

  takeNamed(token) {
    const step = possibleSteps(this.view).find((each) => each.token === token);
    if (step) this.take(step.number);
  }

  move(by) {
    const at = this.place.at + by;
    if (at >= 0 && at <= this.place.path.length) this.go({ at });
  }

  finish() {
    const { graph, frame } = this.view;
    if (frame.fate !== "beyond") this.take(...graph.settling(frame.state));
  }

  counterexampleJob() {
    return [this.place.job, ...this.data.jobs].find((job) => job.counterexamples[this.place.machine]);
  }

  jumpToCounterexample() {
    const job = this.counterexampleJob();
    if (!job) return;
    const path = job.counterexamples[this.place.machine];
    const moved = `The page holds no counterexample in the job “${this.place.job.title}”, so this one is in another.`;
    this.go({ job, path, at: path.length }, job === this.place.job ? [] : [moved]);
  }

  save() {
    const file = new Blob([this.view.graph.scenario(this.view.frames)], { type: "application/json" });
    const link = element("a", { href: URL.createObjectURL(file), download: "path.json" });
    link.click();
    const command = `allocward simulate --scenario path.json${defectFlag(this.view)}`;
    fill(byId("saved"), `The path up to step ${this.place.at} runs on the real agent with `, element("code", {}, command));
  }

  async copyAddress() {
    const address = location.href.split("#")[0] + addressOf(this.data, this.place);
    try {
      await navigator.clipboard.writeText(address);
      fill(byId("saved"), "Copied. The part from # on works on any page with this job.");
    } catch {
      fill(byId("saved"), "The browser refused to copy it: ", element("code", {}, address));
    }
  }

  listen() {
    const clicks = {
      back: () => this.move(-1),
      forward: () => this.move(1),
      counterexample: () => this.jumpToCounterexample(),
      finish: () => this.finish(),
      save: () => this.save(),
      copy: () => this.copyAddress(),
      clear: () => this.go({ path: [], at: 0 }),
    };
    document.addEventListener("click", ({ target }) => {
      const button = target.closest("button");
      if (button?.dataset.step) this.take(Number(button.dataset.step));
      else if (button?.dataset.at) this.go({ at: Number(button.dataset.at) });
      else clicks[button?.id]?.();
    });
    byId("defect").addEventListener("change", ({ target }) => this.go({ machine: Number(target.value) }));
    byId("job").addEventListener("change", ({ target }) => {
      const job = this.data.jobs[target.value];
      this.go({ job, path: job.opening, at: job.opening.length });
    });
    byId("filter").addEventListener("input", ({ target }) => showSteps(this.view, target.value));
    window.addEventListener("hashchange", () => this.readAddress());
    document.addEventListener("keydown", (event) => {
      const action = !(event.ctrlKey || event.metaKey || event.altKey) && this.keysAt(event.target)[event.key.toLowerCase()];
      if (!action) return;
      event.preventDefault();
      action();
    });
  }

  keysAt(target) {
    if (target.matches("select")) return {};
    if (target.matches("input")) {
      const takeFirst = () => {
        document.querySelector("#steps button")?.click();
        this.focusSteps();
      };
      return { arrowdown: () => this.focusSteps(), enter: () => target.value && takeFirst() };
    }
    const keys = {
      arrowleft: () => this.move(-1),
      arrowright: () => this.move(1),
      s: () => this.takeNamed("settle"),
      w: () => this.takeNamed("wait=1"),
      e: () => this.finish(),
      c: () => this.jumpToCounterexample(),
      n: () => this.focusSteps(),
      "/": () => byId("filter").focus(),
    };
    const buttons = [...(target.closest("#steps, #path")?.querySelectorAll("button") ?? [])];
    const beside = (by) => () => buttons.at((buttons.indexOf(target) + by) % buttons.length).focus();
    return buttons.length ? { ...keys, arrowdown: beside(1), arrowup: beside(-1) } : keys;
  }
}

try {
  new Explorer(await unpack(byId("data").textContent));
} catch (error) {
  byId("notice").hidden = false;
  fill(byId("notice"), `This page cannot be shown: the file is damaged, or the browser is older than 2023 (${error}).`);
}
performance.mark("shown");
