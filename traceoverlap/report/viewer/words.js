// Times and sizes as the reports write them, and what the viewer says about a row.

function scaled(value, units) {
  let place = 0;
  for (; Math.abs(value) >= 999.5 && place < units.length - 1; place++) value /= 1000;
  const digits = place === 0 || Math.abs(value) >= 99.95 ? 0 : Math.abs(value) >= 9.995 ? 1 : 2;
  return `${value.toFixed(digits)} ${units[place]}`;
}

const formatTime = (ns) => scaled(ns, ["ns", "us", "ms", "s"]);
const formatBytes = (count) => scaled(count, ["B", "kB", "MB", "GB", "TB"]);
const formatInstant = (ns, digits = 6) => `${(Math.max(ns, 0) / 1e9).toFixed(digits)}s`;

// Text goes in as text, never as markup.
function make(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function nameOf({ run, table, row }) {
  const { name, bytes, track } = run[table];
  if (table === "steps") return `step ${row + run.firstStep}`;
  if (table === "parts") return run.tracks[track[row]].caption;
  if (table === "marks") return run.tracks[track[row]].look;
  return (bytes?.[row] ? `${formatBytes(bytes[row])} ` : "") + run.names[table][name[row]];
}

// A kernel's name with its template arguments and parameters, if that says more than its short name.
function fullNameOf(item) {
  const name = item.table === "ops" && item.run.fullNames[item.run.ops.fullName[item.row]];
  return name && name !== nameOf(item) ? name : null;
}

// The stream, and the id that `why` takes.
function placeOf(op) {
  const { run, row } = op;
  const [stream, id] = [run.ops.stream[row], run.ops.id[row]];
  if (stream < 0) return "no stream";
  const gpu = run.devices.length > 1 ? `GPU ${trackOf(op).device}, ` : "";
  return gpu + run.streams[stream] + (id ? `, op ${run.processes ? `${run.processes[stream]}:` : ""}${id}` : "");
}

function reasonFor(item, scenes) {
  const [blocker, call] = [blockerOf(item), item.table === "calls" ? item : callOf(item)];
  const line = call && item.run.lines[item.run.calls.line[call.row]];
  return [
    (call || blocker) && `why: it ${scenes.because[item.table][item.run[item.table].rule[item.row]]}`,
    blocker && `behind: ${nameOf(blocker)} (${placeOf(blocker)})`,
    line && `from: ${line}`,
  ];
}

// Lines of text, the first of which is a title.
function describe(item, scenes) {
  const { run, table, row } = item;
  const length = run[table].length[row];
  const when =
    formatTime(length) + (run.replayed ? " in the replay" : ` at ${formatInstant(run.origin + startOf(item))}`);
  const thread = () => `thread ${run.threads[run[table].thread[row]]}`;
  let lines = [nameOf(item), when];
  if (table === "ops") {
    const [bytes, call] = [run.ops.bytes[row], callOf(item)];
    if (bytes && length) lines[1] += `, ${(bytes / length).toFixed(1)} GB/s`;
    const waited =
      call && `started ${formatTime(Math.max(startOf(item) - startOf(call), 0))} after its ${nameOf(call)}`;
    lines.push(placeOf(item), waited, ...reasonFor(item, scenes));
  } else if (table === "calls") {
    const [pause, op] = [run.pauseBefore(row), opOf(item)];
    lines.push(thread() + (pause === null ? "" : `, ${formatTime(pause)} after its previous call`));
    lines.push(op && `issued: ${nameOf(op)} (${placeOf(op)})`, ...reasonFor(item, scenes));
  } else if (table === "ranges") {
    lines.push(`NVTX range on ${thread()}`);
  } else if (table === "parts") {
    lines.push(trackOf(item).about);
  } else if (table === "marks") {
    const { look, device } = trackOf(item);
    const { cause, why } = scenes.looks[look];
    lines = cause ? [cause, `shows here for ${when}`] : [`GPU ${device} ${look}`, when, `why: ${why}`];
  }
  return lines.filter(Boolean);
}
