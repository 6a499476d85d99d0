// Drawing tracks on a canvas, for whatever range of time is in view.

const FONT = "system-ui, 'Segoe UI', Helvetica, Arial, sans-serif";
const THIN_PX = 1.5;

// A canvas's context that counts in CSS pixels.
function prepare(canvas, width, height) {
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  canvas.style.height = `${height}px`;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return Object.assign(context, { font: `11px ${FONT}`, textBaseline: "middle" });
}

class Axis {
  constructor(from, to, width) {
    Object.assign(this, { from, to, width, pixelNs: (to - from) / width });
  }

  x(time) {
    return (time - this.from) / this.pixelNs;
  }

  time(x) {
    return this.from + x * this.pixelNs;
  }

  // The left edge and the width of a stretch, cut off just outside the canvas.
  box(start, end, leastPx = 1) {
    const [left, right] = [start, end].map((time) => clamp(this.x(time), -20, this.width + 20));
    const width = Math.max(right - left, leastPx);
    return [(left + right - width) / 2, width];
  }

  // Round instants of the trace's clock, each with its place and its text.
  ticks(origin) {
    const least = Math.max(this.pixelNs * 95, 1);
    const power = Math.floor(Math.log10(least));
    const every = [1, 2, 5, 10].map((factor) => factor * 10 ** power).find((one) => one >= least);
    const digits = Math.max(9 - Math.floor(Math.log10(every) + 1e-9), 0);
    const ticks = [];
    for (
      let time = Math.ceil((this.from + (origin % every)) / every) * every - (origin % every);
      time <= this.to;
      time += every
    ) {
      if (origin + time >= 0) ticks.push({ x: this.x(time), text: formatInstant(origin + time, digits) });
    }
    return ticks;
  }
}

// The colours for a light or a dark background, which shows in the colour of the text around the viewer.
class Theme {
  constructor(element, looks) {
    this.ink = getComputedStyle(element).color;
    this.dark = Number(this.ink.match(/[\d.]+/g)[1]) > 140;
    this.paper = this.dark ? "#161b22" : "#ffffff";
    this.muted = this.dark ? "#a3aebb" : "#5c6875";
    this.rule = "rgba(128,138,150,.25)";
    this.looks = { step: { fill: "rgba(128,138,150,.16)", edge: this.muted, text: this.ink } };
    for (const [name, look] of Object.entries(looks)) {
      const fill = look.cause ? this.readable(look.fill) : (this.dark && look.dark) || look.fill;
      this.looks[name] = { ...look, fill, text: this.dark && look.dark && look.text ? this.ink : look.text };
    }
    for (const look of Object.values(this.looks)) look.paint = look.hatched ? hatching(look.fill) : look.fill;
  }

  readable(colour) {
    const lighter = (pair) => Math.round((parseInt(pair, 16) + 255) / 2).toString(16);
    return this.dark ? colour.replace(/[\da-f]{2}/g, lighter) : colour;
  }
}

function hatching(fill) {
  const tile = Object.assign(make("canvas"), { width: 6, height: 6 }).getContext("2d");
  Object.assign(tile, { fillStyle: fill, strokeStyle: "rgba(255,255,255,.75)", lineWidth: 1.3 });
  tile.fillRect(0, 0, 6, 6);
  tile.stroke(new Path2D("M-1,7L7,-1M-1,1L1,-1M5,7L7,5"));
  return tile.createPattern(tile.canvas, "repeat");
}

// Add to each pixel the share of it that a stretch covers.
function cover(shares, axis, start, end, share = 1) {
  const [left, right] = [Math.max(axis.x(start), 0), Math.min(axis.x(end), shares.length)];
  for (let pixel = Math.floor(left); pixel < right; pixel++) {
    shares[pixel] += share * (Math.min(right, pixel + 1) - Math.max(left, pixel));
  }
}

// A track's share of each pixel, from its rows that are shorter than a limit and from its summary; and its other rows.
function measure(run, track, axis, shortestNs) {
  const [shares, long, { start, length }] = [new Float32Array(Math.ceil(axis.width)), [], run[track.table]];
  const [first, stop] = run.placesWithin(track, axis.from, axis.to);
  for (let place = first; place < stop; place++) {
    const row = track.rows[place];
    if (length[row] < shortestNs) cover(shares, axis, start[row], start[row] + length[row]);
    else if (start[row] + length[row] >= axis.from) long.push(row);
  }
  if (track.shares) {
    const [summed, { edges }] = [new Float32Array(shares.length), run.summary];
    track.shares.forEach((percent, bin) => percent && cover(summed, axis, edges[bin], edges[bin + 1], percent / 100));
    summed.forEach((share, x) => run.holds(track.table, axis.time(x), axis.time(x + 1)) || (shares[x] = share));
  }
  return { shares, long };
}

// Each pixel is filled from the bottom, by each look to its share.
function paintShares(context, parts, top, height, leastPx) {
  const filled = new Float32Array(parts[0]?.shares.length ?? 0);
  const total = filled.map((_, x) => parts.reduce((sum, { shares }) => sum + shares[x], 0));
  for (const { shares, look } of parts) {
    context.fillStyle = look.paint;
    shares.forEach((share, x) => {
      if (!share) return;
      const tall = Math.max((height * share) / Math.max(total[x], 1), leastPx);
      filled[x] = Math.min(filled[x] + tall, height);
      context.fillRect(x, top + height - filled[x], 1, tall);
    });
  }
}

// Many kernels share a name up to its template arguments, so the name gives way before those do.
function shortened(text, letters) {
  if (text.length <= letters) return text;
  const [, name, args] = text.match(/^(\w+)<(.+)>$/) ?? [];
  if (!args) return `${text.slice(0, letters - 1)}…`;
  const room = letters - args.length - 3;
  return room >= 4 ? `${name.slice(0, room)}…<${args}>` : shortened(args, letters);
}

function paintCaption(context, text, left, width, y) {
  const letters = Math.floor((width - 6) / 6.2);
  if (letters < Math.min(text.length, 6)) return;
  context.textAlign = "center";
  context.fillText(shortened(text, letters), left + width / 2, y, width - 4);
}

function paintBar(context, axis, item, look, top, height) {
  const [left, width] = axis.box(startOf(item), endOf(item));
  context.fillStyle = look.paint;
  context.fillRect(left, top, width, height);
  if (look.edge && width >= 4) {
    Object.assign(context, { strokeStyle: look.edge, lineWidth: 0.6 }).strokeRect(left, top, width, height);
  }
  if (look.text && !look.hatched && width > 30) {
    const seen = Math.max(left, 0);
    context.fillStyle = look.text;
    paintCaption(context, nameOf(item), seen, Math.min(left + width, axis.width) - seen, top + height / 2 + 0.5);
  }
}

const countWithin = (run, tracks, axis) =>
  tracks
    .map((track) => run.placesWithin(track, axis.from, axis.to))
    .reduce((sum, [first, stop]) => sum + stop - first, 0);

// Every row is a bar, unless the lane is crowded: then the thin ones are summed up. Returns whether they are.
function paintLane(context, run, tracks, axis, theme, top, height) {
  const crowded = countWithin(run, tracks, axis) > axis.width / 4;
  const shortestNs = crowded ? THIN_PX * axis.pixelNs : 0;
  const parts = tracks.map((track) => ({
    ...track,
    ...measure(run, track, axis, shortestNs),
    look: theme.looks[track.look],
  }));
  paintShares(context, parts, top, height, 1.5);
  for (const { table, long, look } of parts) {
    for (const row of long) paintBar(context, axis, itemOf(run, table, row), look, top, height);
  }
  return crowded && parts.some(({ shares }) => shares.some(Boolean));
}

function paintLine(context, [x0, y0], [x1, y1], colour, { width = 1, dash = [], head = 0 } = {}) {
  Object.assign(context, { strokeStyle: colour, fillStyle: colour, lineWidth: width }).setLineDash(dash);
  context.stroke(new Path2D(`M${x0},${y0}L${x1},${y1}`));
  context.setLineDash([]);
  if (!head) return;
  const angle = Math.atan2(y1 - y0, x1 - x0);
  const corner = (turn) => `${x1 - head * Math.cos(angle + turn)},${y1 - head * Math.sin(angle + turn)}`;
  context.fill(new Path2D(`M${x1},${y1}L${corner(0.45)}L${corner(-0.45)}Z`));
}
