// A strip of a whole recorded run, with a row for each GPU: what it did, or why it idled. A frame shows what is in view.

const HELD_PX = 5;

class Overview {
  constructor(viewer, panel) {
    Object.assign(this, { viewer, panel, canvas: make("canvas"), frame: make("div", { class: "frame" }) });
    this.plot = make("div", { class: "plot overview", title: "Click or drag to go there" }, this.canvas, this.frame);
    const name = viewer.scenes.recorded.length > 1 ? panel.scene.title[0].split(":")[0].toLowerCase() : "whole run";
    const label = make("span", {}, `${name}, ${formatTime(panel.run.length)}`);
    this.element = make("div", { class: "beside" }, make("div", { class: "names" }, label), this.plot);
  }

  draw() {
    const {
      panel: { run },
      viewer: { theme },
    } = this;
    const longest = Math.max(...this.viewer.recorded.map((panel) => panel.run.length)); // all strips have one scale
    const axis = (this.axis = new Axis(0, longest, this.plot.clientWidth));
    const each = Math.max(Math.floor(26 / run.devices.length), 7);
    const height = each * run.devices.length;
    const context = prepare(this.canvas, axis.width, height + (run.held.ops ? HELD_PX : 0));
    run.devices.forEach((device, place) => {
      const tracks = run.tracks.filter((track) => track.device === device);
      const parts = tracks.map((track) => ({ ...measure(run, track, axis, Infinity), look: theme.looks[track.look] }));
      paintShares(context, parts, place * each, each - 1, 0);
    });
    context.fillStyle = theme.ink;
    for (const stretch of run.held.ops ?? []) {
      const [left, width] = axis.box(...stretch, 3);
      context.fillRect(left, height + 1, width, HELD_PX - 1);
    }
  }

  showRange(from, to) {
    const [left, width] = this.axis.box(...[from, to].map((time) => clamp(time, 0, this.panel.run.length)), 4);
    Object.assign(this.frame.style, { left: `${left}px`, width: `${width}px` });
  }
}
