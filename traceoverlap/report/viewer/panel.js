// One run's lanes: their names, the picture of the range in view, and on top of it the marks that follow the pointer.

const AXIS_PX = 20;
const NEAR_PX = 3; // a row can be pointed at from this far, however thin it is
const MOST_WAITS = 1500; // operations in view whose waits are drawn
const FEW_ARROWS = 12;
const ORDINARY_RULES = ["stream-order", "engine"];

// Of the rows near a point, a thin one comes before the wide one that it lies beside or upon.
function itemInLanes(run, lanes, axis, x, y) {
  const tracks = lanes.find(({ top, height }) => y >= top && y < top + height)?.tracks ?? [];
  const near = tracks.flatMap((track) => run.itemsWithin(track, axis.time(x - NEAR_PX), axis.time(x + NEAR_PX)));
  let [best, least] = [null, Infinity];
  for (const item of near) {
    const [left, right] = [axis.x(startOf(item)), axis.x(endOf(item))];
    const away = Math.max(left - x, x - right, 0);
    const rank = right - left < 2 * NEAR_PX ? away : NEAR_PX + away + 1 - 1 / (right - left);
    if (rank < least) [best, least] = [item, rank];
  }
  return best;
}

class Panel {
  // `scene` has the run's title and, for a replay, a remark and the gains.
  constructor(viewer, run, scene) {
    Object.assign(this, { viewer, run, scene, names: make("div", { class: "names" }) });
    [this.canvas, this.overlay] = [make("canvas"), make("canvas")];
    const label = `${scene.title.join("")}. The arrow keys go through its operations.`;
    this.plot = make(
      "div",
      { class: "plot", tabindex: 0, role: "application", "aria-label": label },
      this.canvas,
      this.overlay,
    );
    const title = make("p", { class: "title" }, make("b", {}, scene.title[0]), scene.title[1]);
    const remark = make("p", { class: "remark" }, scene.remark ?? "");
    this.element = make("section", {}, title, remark, make("div", { class: "beside" }, this.names, this.plot));
  }

  arrange() {
    const { state, theme } = this.viewer;
    const lanes = this.run.lanes[state.view];
    const full = clamp(Math.floor(250 / lanes.length), 17, 28);
    let top = 0;
    this.lanes = lanes.map((lane) => {
      const inLane = (track) =>
        track.lane[state.view] === lane.place && !track.lastLane && !state.hidden.has(track.look);
      const height = lane.place < 0 || lane.place % 1 ? 17 : full;
      top += height;
      return { ...lane, top: top - height, height, tracks: this.run.tracks.filter(inLane) };
    });
    this.height = top;
    const names = this.lanes.map(({ name, height, look, strong }) => {
      const style = `line-height:${height}px;height:${height}px` + (look ? `;color:${theme.looks[look].fill}` : "");
      return make(strong ? "b" : "span", { style, title: name }, name);
    });
    this.names.replaceChildren(...names);
  }

  laneAt(place) {
    return this.lanes.find((lane) => lane.place === place);
  }

  laneOf(item) {
    return this.laneAt(trackOf(item).lane[this.viewer.state.view]);
  }

  point(item, time) {
    const { top, height } = this.laneOf(item);
    return [clamp(this.axis.x(time), 0, this.axis.width), top + height / 2];
  }

  // The range counts in this run's own time.
  draw(from, to) {
    const {
      run,
      viewer: { theme },
    } = this;
    const axis = (this.axis = new Axis(from, to, this.plot.clientWidth));
    const context = prepare(this.canvas, axis.width, this.height + (run.replayed ? 0 : AXIS_PX));
    this.paintBackground(context);
    this.summedUp = false;
    for (const { tracks, top, height } of this.lanes) {
      if (paintLane(context, run, tracks, axis, theme, top + 2, height - 6)) this.summedUp = true;
    }
    this.paintWaits(context);
    this.paintGains(context);
  }

  paintBackground(context) {
    const {
      run,
      axis,
      viewer: { theme, state },
    } = this;
    for (const track of run.tracks.filter(({ lastLane, look }) => lastLane && !state.hidden.has(look))) {
      const [first, last] = [track.lane, track.lastLane].map((lane) => this.laneAt(lane[state.view]));
      const parts = [{ ...measure(run, track, axis, Infinity), look: theme.looks[track.look] }];
      paintShares(context, parts, first.top, last.top + last.height - first.top, 0);
    }
    for (const y of [...this.lanes.filter((lane) => lane.ruled).map((lane) => lane.top), this.height]) {
      paintLine(context, [0, y - 0.5], [axis.width, y - 0.5], theme.rule);
    }
    this.ticks = run.replayed ? [] : axis.ticks(run.origin);
    for (const { x, text } of this.ticks) {
      paintLine(context, [x, 0], [x, this.height + 4], theme.rule);
      const half = context.measureText(text).width / 2;
      Object.assign(context, { fillStyle: theme.muted, textAlign: "center" });
      if (x >= half && x <= axis.width - half) context.fillText(text, x, this.height + 12);
    }
  }

  // A line under each operation from its call to its start, and arrows from blockers in other lanes.
  paintWaits(context) {
    const {
      run,
      axis,
      viewer: { theme, scenes },
    } = this;
    const tracks = this.lanes.flatMap((lane) => lane.tracks).filter(({ table }) => table === "ops");
    if (countWithin(run, tracks, axis) > MOST_WAITS) return;
    const ops = tracks.flatMap((track) => run.itemsWithin(track, axis.from, axis.to));
    for (const op of ops.filter(callOf)) {
      const [lane, [left, width]] = [this.laneOf(op), axis.box(startOf(callOf(op)), startOf(op), 0)];
      context.fillStyle = "#9aa4af";
      context.fillRect(left, lane.top + lane.height - 2, width, 1);
      if (width > 6) context.fillRect(left - 1, lane.top + lane.height - 3, 3, 3);
    }
    let held = ops.filter((op) => blockerOf(op) && this.laneOf(blockerOf(op)) !== this.laneOf(op));
    if (held.length > FEW_ARROWS) {
      const unusual = (op) => !run.replayed && !ORDINARY_RULES.includes(scenes.rules[run.ops.rule[op.row]]);
      held = [...new Map(held.filter(unusual).map((op) => [Math.floor(axis.x(startOf(op)) / 25), op])).values()];
    }
    for (const op of held.filter((one) => startOf(one) >= axis.from)) {
      paintLine(context, this.point(blockerOf(op), endOf(blockerOf(op))), this.point(op, startOf(op)), theme.ink, {
        head: 7,
      });
    }
  }

  // Between a replay's end and the recording's, each with its stretch.
  get gains() {
    let end = this.run.length;
    return (this.scene.gains ?? []).map((gain) => ({ ...gain, start: end, end: (end += gain.time_ns) }));
  }

  paintGains(context) {
    const {
      axis,
      height,
      viewer: { theme },
    } = this;
    Object.assign(context, { fillStyle: theme.muted, textAlign: "left" });
    if (this.run.replayed && axis.from >= this.run.length) context.fillText("The replay has already ended.", 6, 12);
    if (this.run.replayed && axis.x(0) > 220) context.fillText("The replay begins with the steady part.", 6, 12);
    for (const { start, end, colour, mark, title, amount } of this.gains) {
      const [left, right] = [start, end].map((time) => clamp(axis.x(time), -1, axis.width + 1));
      const ink = theme.readable(colour);
      Object.assign(context, { fillStyle: `${ink}22`, strokeStyle: ink, lineWidth: 1, font: `13px ${FONT}` });
      context.fillRect(left, 2, right - left, height - 5);
      context.strokeRect(left, 2, right - left, height - 5);
      Object.assign(context, { fillStyle: ink, textAlign: "center" });
      const write = (texts, y) => {
        const text = texts.find((one) => context.measureText(one).width < right - left - 4);
        if (text) context.fillText(text, (left + right) / 2, y);
      };
      write([mark ? `${mark}. ${title}` : title, mark], height / 2 - 9);
      context.font = `bold 13px ${FONT}`;
      write([amount, amount.replace(/ \w+$/, "")], height / 2 + 9);
    }
  }

  // The worst instance, the chosen row and the one under the pointer, and the range being dragged over.
  drawMarks() {
    const {
      axis,
      viewer: { theme, state },
    } = this;
    const context = prepare(this.overlay, axis.width, this.height);
    const mine = (item) => item?.run === this.run;
    if (state.worst && this === this.viewer.panels[0]) paintWorst(context, this, state.worst);
    const inARace = state.worst?.notAwaited && state.chosen === state.worst.subject; // its blocker is beside the point
    for (const item of [inARace ? null : state.chosen, state.pointed].filter(mine)) {
      const [call, blocker] = [callOf(item), blockerOf(item)];
      const target = this.point(item, item.table === "calls" ? endOf(item) : startOf(item));
      if (call) paintLine(context, this.point(call, startOf(call)), target, theme.ink, { dash: [3, 3] });
      if (blocker) paintLine(context, this.point(blocker, endOf(blocker)), target, theme.ink, { width: 2, head: 9 });
      if (blocker) this.outline(context, blocker, theme.ink, [3, 2]);
      this.outline(context, item, theme.ink);
    }
    if (state.dragged?.panel === this) {
      context.fillStyle = "rgba(90,140,220,.25)";
      context.fillRect(state.dragged.from, 0, state.dragged.to - state.dragged.from, this.height);
    }
  }

  outline(context, item, colour, dash = []) {
    const [{ top, height }, [left, width]] = [this.laneOf(item), this.axis.box(startOf(item), endOf(item), 3)];
    Object.assign(context, { strokeStyle: colour, lineWidth: 2 }).setLineDash(dash);
    context.strokeRect(left - 1.5, top + 1, width + 3, height - 4);
    context.setLineDash([]);
  }

  itemAt(x, y) {
    return itemInLanes(this.run, this.lanes, this.axis, x, y);
  }

  // The next row of an item's lane, later (1) or earlier (-1). Rows that start together go by their numbers.
  beside(item, direction) {
    const order = (a, b) => startOf(a) - startOf(b) || a.row - b.row;
    const candidates = this.laneOf(item).tracks.map(({ table, rows }) => {
      const at = (place) => itemOf(this.run, table, rows[place]);
      const beyond = (place) => (direction > 0 ? order(at(place), item) > 0 : order(at(place), item) >= 0);
      return at(firstThat(rows.length, beyond) - (direction < 0));
    });
    return candidates.filter(Boolean).sort((a, b) => direction * order(a, b))[0];
  }

  // The row of a lane that is nearest to an instant.
  nearest({ tracks }, time) {
    const away = (item) => Math.max(startOf(item) - time, time - endOf(item), 0);
    const around = tracks.flatMap((track) => {
      const [, stop] = this.run.placesWithin(track, time, time);
      return [stop - 1, stop].map((place) => itemOf(this.run, track.table, track.rows[place]));
    });
    return around.filter(Boolean).sort((a, b) => away(a) - away(b))[0];
  }
}
