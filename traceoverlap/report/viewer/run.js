// One run's rows, as packing.py packed them. Its times count from its `origin` on the trace's clock.
// An item is one row of it: { run, table, row }.

const startOf = ({ run, table, row }) => run[table].start[row];
const endOf = ({ run, table, row }) => run[table].start[row] + run[table].length[row];
const trackOf = ({ run, table, row }) => run.tracks[run[table].track[row]];
const itemOf = (run, table, row) => (row >= 0 ? { run, table, row } : null);
const callOf = ({ run, table, row }) => (table === "ops" ? itemOf(run, "calls", run.ops.call[row]) : null);
const opOf = ({ run, table, row }) => (table === "calls" ? itemOf(run, "ops", run.ops.call.indexOf(row)) : null);
const blockerOf = ({ run, table, row }) => itemOf(run, "ops", run[table].blocker?.[row]);
const clamp = (value, least, most) => Math.max(Math.min(value, most), least);

// The first number below `count` that passes a test which all later ones pass too; otherwise `count`.
function firstThat(count, passes) {
  let [low, high] = [0, count];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (passes(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

function readColumn(bytes, { rows, planes, summed }) {
  const values = new (summed || planes > 3 ? Float64Array : Int32Array)(rows);
  for (let row = 0, total = 0; row < rows && planes; row++) {
    let high = 0;
    for (let plane = planes - 1; plane > 0; plane--) high = high * 256 + bytes[plane * rows + row];
    const half = high * 128 + (bytes[row] >> 1);
    const value = bytes[row] & 1 ? -half - 1 : half;
    values[row] = summed ? (total += value) : value;
  }
  return values;
}

async function unpack(text) {
  const letters = atob(text);
  const packed = new Uint8Array(letters.length);
  for (let place = 0; place < letters.length; place++) packed[place] = letters.charCodeAt(place);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  let at = bytes.indexOf(10) + 1;
  const { columns, ...contents } = JSON.parse(new TextDecoder().decode(bytes.subarray(0, at)));
  for (const column of columns) {
    (contents[column.table] ??= {})[column.name] = readColumn(bytes.subarray(at), column);
    at += column.rows * column.planes;
  }
  return contents;
}

class Run {
  constructor(contents, firstStep, replayed) {
    Object.assign(this, contents, { firstStep, replayed, edges: contents.edges.start });
    if (firstStep !== null && this.calls) this.addSteps();
    this.devices = [...new Set(this.tracks.filter(({ table }) => table === "ops").map(({ device }) => device))];
    for (const lanes of Object.values(this.lanes)) lanes.sort((a, b) => a.place - b.place);
    this.tracks.forEach((track, number) => Object.assign(track, { rows: [], shares: this.summary?.shares[number] }));
    for (const table of new Set(this.tracks.map((track) => track.table))) {
      this[table].track.forEach((number, row) => this.tracks[number].rows.push(row));
    }
    for (const track of this.tracks) {
      const { start, length } = this[track.table];
      track.reach = new Float64Array(track.rows.length); // the latest end so far, which tells what reaches into a range
      let latest = -Infinity;
      track.rows.forEach((row, place) => (track.reach[place] = latest = Math.max(latest, start[row] + length[row])));
    }
  }

  addSteps() {
    const [start, place] = [this.edges.slice(0, -1), -1000];
    const length = start.map((time, step) => this.edges[step + 1] - time);
    this.steps = { start, length, track: new Int32Array(start.length).fill(this.tracks.length) };
    this.tracks.push({ table: "steps", look: "step", lane: { streams: place, engines: place } });
    for (const lanes of Object.values(this.lanes)) lanes.push({ place, name: "steps" });
  }

  // Where a step begins, given how many the recording has. A sketch knows only its two ends.
  edge(step, count) {
    return this.calls ? this.edges[Math.min(step, this.edges.length - 1)] : (this.length * step) / count;
  }

  stepAt(time) {
    return clamp(firstThat(this.edges.length, (step) => this.edges[step] > time) - 1, 0, this.edges.length - 2);
  }

  // The places in a track's `rows`, from and before, among which are all that touch a range.
  placesWithin({ table, rows, reach }, from, to) {
    const { start } = this[table];
    const first = firstThat(rows.length, (place) => reach[place] >= from);
    return [
      first,
      Math.max(
        firstThat(rows.length, (place) => start[rows[place]] > to),
        first,
      ),
    ];
  }

  itemsWithin(track, from, to) {
    const rows = track.rows.slice(...this.placesWithin(track, from, to));
    return rows.map((row) => itemOf(this, track.table, row)).filter((item) => endOf(item) >= from);
  }

  // Whether every row of a table is there, within a range.
  holds(table, from, to) {
    const [first, last] = [Math.max(from, 0), Math.min(to, this.length)];
    return first >= last || (this.held[table]?.some(([start, end]) => start <= first && last <= end) ?? true);
  }

  find({ table, start, length, id }) {
    const rows = this[table];
    let row = firstThat(rows.start.length, (one) => rows.start[one] >= start);
    while (rows.start[row] === start && (rows.length[row] !== length || (rows.id && rows.id[row] !== id))) row++;
    return rows.start[row] === start ? itemOf(this, table, row) : null;
  }

  // The longest stretch of a GPU's idle time within some spans of time.
  idleWithin(spans, device) {
    const idle = this.tracks.filter((one) => one.table === "marks" && one.device === (device ?? this.devices[0]));
    const items = idle.flatMap((track) => spans.flatMap(([from, to]) => this.itemsWithin(track, from + 1, to - 1)));
    return items.sort((a, b) => this.marks.length[b.row] - this.marks.length[a.row])[0];
  }

  // How long a call's thread had made no call, or null if that is not known.
  pauseBefore(row) {
    const { start, length, thread } = this.calls;
    const earlier = row ? thread.lastIndexOf(thread[row], row - 1) : -1;
    const known = earlier >= 0 && this.holds("calls", start[earlier], start[row]);
    return known ? Math.max(start[row] - start[earlier] - length[earlier], 0) : null;
  }
}
