// A strip of a whole recorded run. Each GPU has a row: what it did, or why it idled. Under those come the run's budget
// and its loops, and a key to the budget. A frame shows what is in view.

const HELD_PX = 5;
const BUDGET_PX = 19;
const LOOP_PX = 14;
const LEAST_IN_KEY = 0.005; // of the run

class Overview {
  constructor(viewer, panel) {
    const { run } = panel;
    Object.assign(this, { viewer, panel, canvas: make("canvas"), frame: make("div", { class: "frame" }) });
    this.plot = make("div", { class: "plot overview" }, this.canvas, this.frame);
    this.gpuPx = Math.max(Math.floor(26 / run.devices.length), 7);
    const gpusPx = this.gpuPx * run.devices.length;
    this.height = gpusPx + (run.held.ops ? HELD_PX : 0);
    const title = viewer.scenes.recorded.length > 1 ? panel.scene.title[0].split(":")[0].toLowerCase() : "whole run";
    const gpus = { name: `${title}, ${formatTime(run.length)}`, height: this.height };
    this.lanes = run.strip.map((row) => {
      const [top, height] = [this.height, row.shares ? BUDGET_PX : LOOP_PX];
      this.height += height;
      return { ...row, top, height, tracks: row.tracks.map((number) => run.tracks[number]) };
    });
    const names = [gpus, ...this.lanes].map(({ name, height }) =>
      make("span", { style: `line-height:${height}px;height:${height}px`, title: name }, name),
    );
    this.element = make("div", { class: "beside" }, make("div", { class: "names" }, ...names), this.plot);
    const budget = this.lanes.find((lane) => lane.shares);
    if (budget) this.element.append(this.keyTo(budget));
  }

  // A button for each phase, with its share of the run. It leads to the phase's longest stretch.
  keyTo({ tracks, shares }) {
    const { run } = this.panel;
    const buttons = tracks.map(({ look, caption, about, rows }, place) => {
      const longest = rows.reduce((best, row) => (run.parts.length[row] > run.parts.length[best] ? row : best));
      const share = make("b", {}, `${Math.round(100 * shares[place])}%`);
      const button = make("button", { title: about }, make("i", { "data-phase": look }), `${caption} `, share);
      button.addEventListener("click", () => this.viewer.showPart(itemOf(run, "parts", longest)));
      return button;
    });
    return make("div", { class: "row key" }, ...buttons.filter((_, place) => shares[place] >= LEAST_IN_KEY));
  }

  draw() {
    const {
      gpuPx,
      panel: { run },
      viewer: { theme },
    } = this;
    const longest = Math.max(...this.viewer.recorded.map((panel) => panel.run.length)); // all strips have one scale
    const axis = (this.axis = new Axis(0, longest, this.plot.clientWidth));
    const context = prepare(this.canvas, axis.width, this.height);
    run.devices.forEach((device, place) => {
      const tracks = run.tracks.filter((track) => track.device === device);
      const parts = tracks.map((track) => ({ ...measure(run, track, axis, Infinity), look: theme.looks[track.look] }));
      paintShares(context, parts, place * gpuPx, gpuPx - 1, 0);
    });
    context.fillStyle = theme.ink;
    for (const stretch of run.held.ops ?? []) {
      const [left, width] = axis.box(...stretch, 3);
      context.fillRect(left, gpuPx * run.devices.length + 1, width, HELD_PX - 1);
    }
    for (const { tracks, top, height } of this.lanes) paintLane(context, run, tracks, axis, theme, top + 2, height - 3);
    for (const swatch of this.element.querySelectorAll("[data-phase]")) {
      swatch.style.backgroundColor = theme.looks[swatch.dataset.phase].fill;
    }
  }

  // The stretch of a phase or the turn of a loop at a point.
  itemAt(x, y) {
    return itemInLanes(this.panel.run, this.lanes, this.axis, x, y);
  }

  showRange(from, to) {
    const [left, width] = this.axis.box(...[from, to].map((time) => clamp(time, 0, this.panel.run.length)), 4);
    Object.assign(this.frame.style, { left: `${left}px`, width: `${width}px` });
  }
}
