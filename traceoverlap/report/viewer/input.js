// What the pointer and the keys do.

const DRAG_PX = 5;

// Calls `clicked(x, y)`, or `moved(from, to, shifted)` all along and `dropped` with the same at the end.
function onDrag(plot, { clicked, moved, dropped }) {
  let began = null;
  const xOf = (event) => event.clientX - plot.getBoundingClientRect().left;
  const follow = (event, act) => act(began.x, clamp(xOf(event), 0, plot.clientWidth), began.shifted);
  plot.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    began = { x: xOf(event), shifted: event.shiftKey, far: false };
    plot.setPointerCapture(event.pointerId);
  });
  plot.addEventListener("pointermove", (event) => {
    if (began && (began.far ||= Math.abs(xOf(event) - began.x) > DRAG_PX)) follow(event, moved);
  });
  plot.addEventListener("pointerup", (event) => {
    if (began?.far) follow(event, dropped);
    else if (began) clicked(xOf(event), event.clientY - plot.getBoundingClientRect().top);
    began = null;
  });
  plot.addEventListener("pointercancel", () => {
    if (began?.far) dropped(began.x, began.x, began.shifted);
    began = null;
  });
}

const inOrder = (...times) => times.sort((a, b) => a - b);

function listenToOverview(viewer, overview) {
  const stretch = (from, to) => inOrder(overview.axis.time(from), overview.axis.time(to));
  onDrag(overview.plot, {
    clicked(x, y) {
      const item = overview.itemAt(x, y);
      if (item) viewer.showPart(item);
      else viewer.goTo(overview.panel, overview.axis.time(x));
    },
    moved: (from, to) => overview.showRange(...stretch(from, to)),
    dropped: (from, to) => (from === to ? viewer.draw() : viewer.visit(overview.panel, ...stretch(from, to))),
  });
  overview.plot.addEventListener("pointermove", (event) => {
    const { left, top } = overview.plot.getBoundingClientRect();
    const item = overview.itemAt(event.clientX - left, event.clientY - top);
    if (event.buttons) viewer.mark({ pointed: null });
    else showTip(viewer, item ? describe(item, viewer.scenes) : ["Click or drag to go there"], event);
  });
  overview.plot.addEventListener("pointerleave", () => viewer.mark({ pointed: null }));
}

function listenToPanel(viewer, panel) {
  const { plot } = panel;
  let panned = 0; // pixels, in the drag that is under way
  onDrag(plot, {
    clicked: (x, y) => viewer.choose(panel.itemAt(x, y)),
    moved(from, to, shifted) {
      if (!shifted) return viewer.mark({ dragged: { panel, from, to }, pointed: null });
      viewer.pan((from - to - panned) / panel.axis.width, panel);
      panned = from - to;
    },
    dropped(from, to, shifted) {
      panned = 0;
      viewer.mark({ dragged: null });
      if (!shifted && from !== to)
        viewer.move(...inOrder(from, to).map((x) => viewer.timeAt(x / panel.axis.width)), panel);
    },
  });
  plot.addEventListener("pointermove", (event) => event.buttons || pointAt(viewer, panel, event));
  plot.addEventListener("pointerleave", () => viewer.mark({ pointed: null }));
  plot.addEventListener("dblclick", () => viewer.open());
  const onWheel = (event) => {
    if (event.ctrlKey || event.metaKey) {
      viewer.zoom(Math.exp(clamp(event.deltaY, -40, 40) / 80), viewer.timeAt(event.offsetX / panel.axis.width), panel);
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) viewer.pan(event.deltaX / panel.axis.width, panel);
    else return;
    event.preventDefault();
  };
  plot.addEventListener("wheel", onWheel, { passive: false });
  plot.addEventListener("keydown", (event) => {
    const act = keysOf(viewer, panel)[
      event.shiftKey && event.key.startsWith("Arrow") ? `Shift ${event.key}` : event.key
    ];
    if (!act || event.ctrlKey || event.metaKey || event.altKey) return;
    act();
    event.preventDefault();
    event.stopPropagation();
  });
}

function keysOf(viewer, panel) {
  const chosen = viewer.state.chosen?.run === panel.run ? viewer.state.chosen : null;
  const go = (item) => item && viewer.choose(item);
  const first = () => {
    const onGpu = panel.lanes.filter(({ tracks }) => tracks[0]?.table === "ops");
    const near = onGpu.map((lane) => panel.nearest(lane, panel.axis.from)).filter(Boolean);
    const away = (item) =>
      Math.abs(startOf(item) - panel.axis.from) + (endOf(item) <= panel.axis.from ? viewer.span : 0);
    return near.sort((a, b) => away(a) - away(b))[0];
  };
  const along = (direction) => go(chosen ? panel.beside(chosen, direction) : first());
  const across = (direction) => {
    if (!chosen) return go(first());
    const lanes = direction > 0 ? panel.lanes : [...panel.lanes].reverse();
    const time = clamp(startOf(chosen), panel.axis.from, panel.axis.to);
    go(
      lanes
        .slice(lanes.indexOf(panel.laneOf(chosen)) + 1)
        .map((lane) => panel.nearest(lane, time))
        .find(Boolean),
    );
  };
  return {
    ArrowLeft: () => along(-1),
    ArrowRight: () => along(1),
    ArrowUp: () => across(-1),
    ArrowDown: () => across(1),
    "Shift ArrowLeft": () => viewer.pan(-0.25, panel),
    "Shift ArrowRight": () => viewer.pan(0.25, panel),
    b: () => chosen && go(blockerOf(chosen)),
    c: () => chosen && go(callOf(chosen) ?? opOf(chosen)),
    Enter: () => chosen && viewer.zoomToItem(chosen),
    Escape: () => viewer.choose(null),
    "+": () => viewer.zoom(0.5),
    "=": () => viewer.zoom(0.5),
    "-": () => viewer.zoom(2),
    p: () => viewer.step(-1),
    n: () => viewer.step(1),
    w: () => viewer.showWhole(),
    Home: () => viewer.open(),
  };
}
