// The text around the picture: the hover, the legend, where the view is, and what a long run holds.

const MOST_LISTED = 12;
const LETTERS_IN_A_TIP = 240; // of a kernel's full name

function write(element, [title, ...lines]) {
  element.hidden = !title;
  if (element.textContent === [title, ...lines].join("")) return;
  element.replaceChildren(make("b", {}, title ?? ""), ...lines.map((line) => make("span", {}, line)));
}

// Under the picture, or at the screen's lower edge if the picture reaches beyond that.
function sayWhatIsChosen(viewer) {
  const { chosen, worst } = viewer.state;
  const aboutWorst = worst && (!chosen || chosen === worst.subject);
  const lines = aboutWorst ? describeWorst(worst, viewer.scenes) : chosen ? describe(chosen, viewer.scenes) : [];
  const fullName = chosen && fullNameOf(chosen);
  write(viewer.part("chosen"), fullName ? [...lines, `full name: ${fullName}`] : lines);
  viewer.part("kept").hidden = !lines.length;
  viewer.part("card").hidden = !(worst && viewer.showCard);
}

// Scroll a row out from under its description.
function uncover(viewer, panel, item) {
  const lane = panel.laneOf(item);
  const bottom = panel.plot.getBoundingClientRect().top + lane.top + lane.height;
  scrollBy(0, Math.max(bottom - viewer.part("kept").getBoundingClientRect().top, 0));
}

function tipFor(item, scenes) {
  const [lines, name] = [describe(item, scenes), fullNameOf(item)];
  if (!name) return lines;
  const shown = name.length > LETTERS_IN_A_TIP ? `${name.slice(0, LETTERS_IN_A_TIP)}… (click for all of it)` : name;
  return [...lines, `full name: ${shown}`];
}

function pointAt(viewer, panel, event) {
  const plot = panel.plot.getBoundingClientRect();
  const [x, y] = [event.clientX - plot.left, event.clientY - plot.top];
  viewer.mark({ pointed: panel.itemAt(x, y) });
  const gain = panel.gains.find(({ start, end }) => start <= panel.axis.time(x) && panel.axis.time(x) < end);
  if (viewer.state.pointed) showTip(viewer, tipFor(viewer.state.pointed, viewer.scenes), event);
  else if (gain) showTip(viewer, [gain.title, gain.amount], event);
}

function showTip(viewer, lines, { clientX, clientY }) {
  const [whole, tip] = [viewer.getBoundingClientRect(), viewer.part("tip")];
  write(tip, lines);
  tip.style.left = "0";
  const above = clientY + tip.offsetHeight + 20 > Math.min(innerHeight, whole.bottom);
  tip.style.left = `${clamp(clientX - whole.left + 12, 0, whole.width - tip.offsetWidth)}px`;
  tip.style.top = `${clientY - whole.top + (above ? -tip.offsetHeight - 16 : 18)}px`;
}

function drawLegend(viewer) {
  const used = new Set(viewer.panels.flatMap(({ run }) => run.tracks.map(({ look }) => look)));
  const names = Object.keys(viewer.scenes.looks).filter((name) => used.has(name) && !viewer.scenes.looks[name].unlisted);
  const focused = viewer.shadowRoot.activeElement?.dataset.look;
  const keys = names.map((name) => {
    const [{ fill, hatched }, { hidden }] = [viewer.theme.looks[name], viewer.state];
    const swatch = make("i", { style: `background-color:${fill}`, class: hatched ? "hatched" : "" });
    const key = make("button", { "data-look": name, "aria-pressed": !hidden.has(name) }, swatch, name);
    key.addEventListener("click", () => {
      if (!hidden.delete(name)) hidden.add(name);
      viewer.arrange();
    });
    return key;
  });
  viewer.part("legend").replaceChildren(...keys);
  keys[names.indexOf(focused)]?.focus();
}

function sayWhere(viewer) {
  const [{ run }, [from, to]] = [viewer, viewer.state.range];
  const [first, last] = [from + 1, to - 1].map((time) => run.stepAt(time) + viewer.scenes.firstStep);
  const among = viewer.stepped && to > run.edges[0] && from < run.edges.at(-1);
  const steps = `${first === last ? `step ${first}` : `steps ${first} to ${last}`} of ${viewer.stepCount}, `;
  viewer.part("where").textContent = (among ? steps : "") + formatTime(to - from);
  const flags = viewer.scenes.window
    .replace("FROM", formatInstant(run.origin + from))
    .replace("TO", formatInstant(run.origin + to));
  const summed = viewer.panels.some((panel) => panel.summedUp)
    ? "Where bars are too thin, the height is the busy share: zoom in. "
    : "";
  const alone = viewer.recorded.length === 1 ? `To analyze this stretch alone: ${flags}` : "";
  viewer.part("remark").replaceChildren(...viewer.panels.flatMap((panel) => whatIsHeld(viewer, panel)), summed + alone);
}

// Of a run that is too long to be held whole, where the view goes beyond what is.
function whatIsHeld(viewer, panel) {
  const { run, axis, scene } = panel;
  const table = ["ops", "calls"].find((one) => run.calls && !run.holds(one, axis.from, axis.to));
  if (!table) return [];
  const stretches = run.held[table].slice(0, MOST_LISTED).map(([from, to]) => {
    const steps = [from, to].map((time) => run.stepAt(time) + run.firstStep);
    const inReplay = viewer.stepped ? `steps ${steps.join(" to ")}` : `${formatTime(from)} to ${formatTime(to)} in`;
    const button = make(
      "button",
      { "data-held": "" },
      run.replayed ? inReplay : [from, to].map((time) => formatInstant(run.origin + time)).join(" to "),
    );
    button.addEventListener("click", () => viewer.visit(panel, from, to));
    return button;
  });
  const what = table === "ops" ? "operations and calls" : "calls and idle times";
  const words = `${scene.title[0].split(":")[0]}: the run is long, so its single ${what} are held only for`;
  return [make("div", { class: "row" }, words, ...stretches, "Elsewhere the height is the busy share.")];
}
