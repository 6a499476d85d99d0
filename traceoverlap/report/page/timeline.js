// The report's timeline: chooses among the pictures in #scenes by view, ticked fixes and zoom.
// #timeline gets data-shows once it has drawn what was asked for.

(() => {
  const scenes = JSON.parse(document.getElementById("scenes").textContent);
  const plot = document.getElementById("timeline");
  const ticks = [...document.querySelectorAll("input[data-rank]")];
  const state = { view: scenes.view, range: null, worst: null };
  const config = {
    ...CONFIG,
    doubleClick: "autosize",
    modeBarButtons: [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "toImage"]],
  };
  let drawing = Promise.resolve();

  const width = ([from, to]) => to - from;
  const tickedSet = () => ticks.reduce((set, tick) => set | (tick.checked << tick.dataset.rank), 0);

  function unpack({ picture }) {
    const bytes = Uint8Array.from(atob(scenes.pictures[picture]), (letter) => letter.charCodeAt(0));
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
  }

  // Of the pictures that hold the range: one in full detail, or else the narrowest.
  function choose([whole, ...closeUps], range) {
    const [from, to] = [Math.max(range[0], whole.range[0]), Math.min(range[1], whole.range[1])];
    const holding = [whole, ...closeUps.filter((one) => one.range[0] <= from && to <= one.range[1])];
    return holding.sort((a, b) => a.aggregated - b.aggregated || width(a.range) - width(b.range))[0];
  }

  // A part of the detailed picture that is nearest to the zoom; without a zoom, the start of the run.
  function nearestDetail(range) {
    const middle = (range[0] + range[1]) / 2;
    const away = ({ range: [from, to] }) => Math.abs((from + to) / 2 - middle);
    const detailed = scenes.recorded[state.view].filter((one) => !one.aggregated);
    if (!detailed.length) return range;
    const earlier = (a, b) => a.range[0] - b.range[0] || b.range[1] - a.range[1];
    const [from, to] = detailed.sort(state.range ? (a, b) => away(a) - away(b) : earlier)[0].range;
    const length = Math.min(width(range), (to - from) / 8);
    const start = state.range ? Math.min(Math.max(middle - length / 2, from), to - length) : from;
    return [start, Math.min(start + length, to)];
  }

  function markWorst(layout, { range: [x0, x1], colour, text }) {
    const line = { color: colour, width: 2, dash: "dot" };
    layout.shapes.push({ type: "rect", name: "worst", x0, x1, yref: "y domain", y0: 0, y1: 1, line });
    const place = layout.yaxis2 // without a second panel, the time axis is where the label would go
      ? { x: Math.min(x1, layout.xaxis.range[1]), y: 0, yanchor: "top" }
      : { xref: "paper", x: 1, y: 1, yanchor: "bottom" };
    const look = { xanchor: "right", yref: "y domain", showarrow: false, font: { color: colour }, bgcolor: "white" };
    layout.annotations.push({ text, ...place, ...look });
  }

  function sayEnded(layout, time) {
    layout.annotations = layout.annotations.filter((note) => note.yref !== "y2");
    const text = `With these fixes the run has already ended, after <b>${time}</b>.`;
    layout.annotations.push({ text, xref: "paper", x: 0.5, yref: "y2 domain", y: 0.5, showarrow: false });
  }

  function sayWhere(range, aggregated) {
    const instant = (x) => `${(Math.max(scenes.originNs + x * scenes.unitNs, 0) / 1e9).toFixed(6)}s`;
    const place = document.getElementById("place");
    const flags = `--from ${instant(range[0])} --to ${instant(range[1])}`;
    place.textContent = !state.range
      ? "Drag to zoom, double-click to go back. Point at a bar to see what it is and why it waited."
      : aggregated
        ? `The page does not hold every operation of this stretch. Zoom in, press Detail, or analyze it with ${flags}`
        : `Every recorded operation of this stretch is drawn. To analyze it alone: ${flags}`;
  }

  async function draw() {
    const { view, worst } = state;
    const set = tickedSet();
    const replay = set || scenes.worthFixing ? scenes.replays[set] : null;
    const range = state.range ?? [0, Math.max(scenes.range[1], replay?.end ?? 0)];
    const chosen = [scenes.recorded, ...(replay ? [replay.pictures] : [])].map((run) => choose(run[view], range));
    const panels = await Promise.all(chosen.map(unpack));

    const layout = structuredClone(scenes.frames[view][panels.length - 1]);
    layout.xaxis.range = [...range];
    layout.dragmode = plot.layout?.dragmode ?? layout.dragmode;
    panels.forEach((panel, place) => Object.assign(layout[place ? "yaxis2" : "yaxis"], panel.axis));
    layout.annotations = panels.flatMap((panel) => panel.annotations);
    layout.shapes = panels.flatMap((panel) => panel.shapes);
    if (worst) markWorst(layout, worst);
    if (replay && range[0] >= replay.end) sayEnded(layout, replay.time);

    const traces = panels.flatMap((panel) => panel.data);
    const used = new Set(traces.map((trace) => trace.legendgroup));
    const hidden = new Set(plot.data?.filter((one) => one.visible === "legendonly").map((one) => one.legendgroup));
    const data = [...traces, ...scenes.legend.filter((key) => used.has(key.legendgroup))].map((trace) => ({
      ...trace,
      visible: hidden.has(trace.legendgroup) ? "legendonly" : true,
    }));
    plot.style.height = `${layout.height}px`;
    await Plotly.react(plot, data, layout, config);

    const predicted = scenes.replays[set];
    if (predicted) document.getElementById("predicted").textContent = `${predicted.time} (${predicted.change})`;
    for (const button of document.querySelectorAll("[data-view]")) {
      button.setAttribute("aria-pressed", button.dataset.view === view);
    }
    document.getElementById("detail").hidden = !scenes.recorded[view][0].aggregated;
    sayWhere(range, chosen[0].aggregated);
  }

  function show(change = {}) {
    Object.assign(state, change);
    delete plot.dataset.shows;
    const mine = (drawing = drawing.then(draw, draw));
    return mine.then(() => {
      if (mine === drawing) plot.dataset.shows = `${state.view} ${tickedSet()}`;
    });
  }

  function onClick(selector, act) {
    document.querySelectorAll(selector).forEach((one) => one.addEventListener("click", () => act(one.dataset)));
  }

  ticks.forEach((tick) => tick.addEventListener("change", () => show()));
  onClick("[data-view]", ({ view }) => show({ view }));
  onClick("#whole", () => show({ range: null, worst: null }));
  onClick("#detail", () => show({ range: nearestDetail(state.range ?? scenes.range) }));
  onClick("[data-zoom]", ({ zoom }) => {
    show({ range: scenes.worst[zoom].zoom, worst: scenes.worst[zoom] });
    document.getElementById("picture").scrollIntoView({ block: "nearest" });
  });

  const follow = (change) => {
    if (change["xaxis.autorange"]) show({ range: null, worst: null });
    else if (Object.keys(change).some((key) => key.startsWith("xaxis.range"))) {
      show({ range: [...plot.layout.xaxis.range] });
    }
  };
  drawnFirst.push(
    show().then(() => {
      plot.on("plotly_relayout", follow);
      showLinks(plot);
    }),
  );
})();
