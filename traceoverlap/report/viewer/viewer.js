// The viewer: runs above each other, at one scale. It has the attribute data-shows once it has drawn what was asked for.
// A page that has a card for each cause and note gives it a method showCard(key).
//
// The range in view counts in the first run's time. The others are shifted so that one step, the anchor, begins at the
// same place in all of them.

const SHORTEST_NS = 200;
const NEAR_STEPS = 8; // a view that is this far from its anchor gets a new one

class Viewer extends HTMLElement {
  connectedCallback() {
    if (this.shadowRoot) return;
    this.attachShadow({ mode: "open" }).innerHTML = TEMPLATE;
    this.scenes = JSON.parse(this.dataset.scenes);
    delete this.dataset.scenes;
    this.state = { view: this.scenes.view, hidden: new Set(), anchor: 0, range: [0, 1] };
    this.queue = Promise.resolve();
    this.inTurn(() => this.begin());
  }

  part(name) {
    return this.shadowRoot.getElementById(name);
  }

  // Unpacking takes a while, so what the page asks for is done in order.
  inTurn(work) {
    delete this.dataset.shows;
    const mine = (this.queue = this.queue.then(work));
    return mine.then(() => mine === this.queue && this.toggleAttribute("data-shows", true));
  }

  async panelFor(scene, replayed) {
    const panel = new Panel(this, new Run(await unpack(scene.run), this.scenes.firstStep, replayed), scene);
    listenToPanel(this, panel);
    return panel;
  }

  async begin() {
    this.recorded = await Promise.all(this.scenes.recorded.map((scene) => this.panelFor(scene, false)));
    this.overviews = this.recorded.map((panel) => new Overview(this, panel));
    this.overviews.forEach((overview) => listenToOverview(this, overview));
    this.part("overviews").append(...this.overviews.map(({ element }) => element));
    this.part("panels").append(...this.recorded.map(({ element }) => element));
    await this.loadReplay(this.scenes.fixes);
    this.addControls();
    this.open(() => this.arrange());
    let width = this.clientWidth;
    new ResizeObserver(() => width !== (width = this.clientWidth) && this.arrange()).observe(this.part("overviews"));
    this.part("theme").addEventListener("transitionend", () => this.arrange());
  }

  async loadReplay(fixes) {
    const scene = this.scenes.replays[fixes];
    const replays = scene ? [await this.panelFor(scene, true)] : [];
    this.panels?.slice(this.recorded.length).forEach(({ element }) => element.remove());
    this.part("panels").append(...replays.map(({ element }) => element));
    this.panels = [...this.recorded, ...replays];
    if (this.state.chosen?.run.replayed) this.state.chosen = null;
  }

  // For the page: show the replay with a set of fixes, which has a bit for each row of the plan, or with null none.
  showFixes(fixes) {
    return this.inTurn(async () => {
      const atOpening = String(this.state.range) === String(this.opening);
      await this.loadReplay(fixes);
      if (atOpening) this.open(() => this.arrange());
      else this.arrange();
    });
  }

  addControls() {
    const actions = {
      streams: () => this.switchView("streams"),
      engines: () => this.switchView("engines"),
      previous: () => this.step(-1),
      next: () => this.step(1),
      closer: () => this.zoom(0.5),
      further: () => this.zoom(2),
      opening: () => this.open(),
      whole: () => this.showWhole(),
      close: () => this.mark({ chosen: null, worst: null }),
      card: () => this.showCard(this.state.worst.key),
    };
    for (const [name, act] of Object.entries(actions)) this.part(name).addEventListener("click", act);
    this.part("previous").hidden = this.part("next").hidden = !this.stepped;
    this.part("opening").textContent = this.stepped ? "A few steps" : "Steady part";
    this.part("opening").hidden = !this.stepped && this.run.edges[1] - this.run.edges[0] === this.run.length;
    for (const key of Object.keys(this.scenes.worst)) {
      this.part("worst").append(make("button", { "data-worst": key }, key));
      this.part("worst").lastChild.addEventListener("click", () => this.showWorst(key));
      this.part("worst").hidden = false;
    }
  }

  get run() {
    return this.recorded[0].run;
  }

  get stepped() {
    return this.scenes.firstStep !== null;
  }

  get stepCount() {
    return this.run.edges.length - 1;
  }

  get span() {
    return this.state.range[1] - this.state.range[0];
  }

  timeAt(share) {
    return this.state.range[0] + share * this.span;
  }

  // What to add to a time in view, to get a run's own.
  shift(run, anchor = this.state.anchor) {
    return run.edge(anchor, this.stepCount) - this.run.edges[anchor];
  }

  get bounds() {
    const ends = this.panels.flatMap(({ run, gains }) =>
      [0, gains.at(-1)?.end ?? run.length].map((time) => time - this.shift(run)),
    );
    return [Math.min(...ends), Math.max(...ends)];
  }

  get opening() {
    const [first, stop] = this.scenes.opening;
    const [from, all] = [this.run.edges[first], stop - first === this.stepCount];
    const ends = this.panels.map(({ run, gains }) => {
      const end = all && gains.length ? gains.at(-1).end : run.edge(stop, this.stepCount);
      return end - this.shift(run, first);
    });
    return [from, Math.max(...ends)];
  }

  open(redraw = () => this.draw()) {
    Object.assign(this.state, { anchor: this.scenes.opening[0], range: this.opening, worst: null, chosen: null });
    redraw();
  }

  showWhole() {
    Object.assign(this.state, { anchor: 0, worst: null, chosen: null });
    this.show(...this.bounds);
  }

  show(from, to) {
    const [{ state }, [least, most]] = [this, this.bounds];
    const span = clamp(to - from, SHORTEST_NS, most - least);
    const start = clamp((from + to - span) / 2, least, most - span);
    state.range = [start, start + span];
    const inView = ([first, last], shift = 0) => first - shift <= start + span && last - shift >= start;
    if (state.worst && !state.worst.stretches.some((stretch) => inView(stretch))) state.worst = null;
    if (state.chosen && !inView([startOf(state.chosen), endOf(state.chosen)], this.shift(state.chosen.run)))
      state.chosen = null;
    state.pointed = null;
    this.draw();
  }

  // A zoom or a pan. What the user is looking at, in `panel`, must stay where it is, even if the anchor changes.
  move(from, to, panel = this.panels[0]) {
    const shift = this.shift(panel.run);
    const step = panel.run.calls ? Math.min(panel.run.stepAt(from + shift), this.stepCount - 1) : this.state.anchor;
    if (Math.abs(step - this.state.anchor) > NEAR_STEPS) this.visit(panel, from + shift, to + shift);
    else this.show(from, to);
  }

  // Go to a stretch of a run's own time, with the other runs at the same step.
  visit({ run }, from, to) {
    this.state.anchor = Math.min(run.stepAt(from + (to - from) / 5), this.stepCount - 1);
    this.show(from - this.shift(run), to - this.shift(run));
  }

  // Go to an instant. If most of the run is in view there is nowhere to pan to, so it zooms in as well.
  goTo(panel, time) {
    const [[from, to], { length }] = [this.opening, panel.run];
    const span = this.span > length / 2 ? Math.min(to - from, length / 5) : this.span;
    this.visit(panel, time - span / 2, time + span / 2);
  }

  // By default around the chosen row, or else the middle.
  zoom(factor, around, panel) {
    const { chosen, range } = this.state;
    around ??= chosen ? clamp(startOf(chosen) - this.shift(chosen.run), ...range) : this.timeAt(0.5);
    this.move(...range.map((time) => around + (time - around) * factor), panel ?? this.panelOf(chosen));
  }

  pan(share, panel) {
    this.move(this.timeAt(share), this.timeAt(1 + share), panel);
  }

  // The same part of the next or the previous step; from a view of many steps, that step alone.
  step(direction) {
    if (!this.stepped) return;
    const [{ edges }, [from, to]] = [this.run, this.state.range];
    const now = this.run.stepAt(from + 1);
    const outside = from + 1 < edges[0] || from >= edges.at(-1);
    const next = (this.state.anchor = outside ? now : clamp(now + direction, 0, this.stepCount - 1));
    if (outside || this.run.stepAt(to) - now > NEAR_STEPS) return this.show(edges[next], edges[next + 1]);
    const start = edges[next] + Math.min(from - edges[now], 0.99 * (edges[next + 1] - edges[next]));
    this.show(start, start + this.span);
  }

  panelOf(item) {
    return this.panels.find(({ run }) => run === item?.run);
  }

  zoomToItem(item) {
    const [start, end, shift] = [startOf(item), endOf(item), this.shift(item.run)];
    this.move(2 * start - end - shift, 2 * end - start - shift, this.panelOf(item));
  }

  // Go to a stretch of a phase or a turn of a loop, with a little of what lies around it.
  showPart(item) {
    const room = (endOf(item) - startOf(item)) / 8;
    this.visit(this.panelOf(item), startOf(item) - room, endOf(item) + room);
  }

  showWorst(key) {
    return this.inTurn(() => {
      const worst = findWorst(this.run, key, this.scenes.worst[key]);
      Object.assign(this.state, { worst, chosen: worst.subject });
      if (this.state.hidden.size) {
        this.state.hidden.clear();
        this.arrange();
      }
      this.visit(this.panels[0], ...worst.range);
      this.panels[0].plot.focus({ preventScroll: true });
    });
  }

  // For the page: scroll so that the chosen row and its description are both on the screen.
  reveal() {
    this.scrollIntoView({ block: this.offsetHeight > innerHeight ? "start" : "nearest" });
    if (this.state.chosen) uncover(this, this.panels[0], this.state.chosen);
  }

  switchView(view) {
    this.state.view = view;
    this.arrange();
  }

  // Keep a row's description under the picture, and bring the row into view.
  choose(item) {
    this.mark({ chosen: item, pointed: null });
    if (!item) return;
    const panel = this.panelOf(item);
    const { from, to } = panel.axis;
    if (endOf(item) <= from || startOf(item) >= to) this.pan((startOf(item) - from) / this.span - 0.5, panel);
    uncover(this, panel, item);
  }

  mark(change = {}) {
    Object.assign(this.state, change);
    if (!this.state.pointed) this.part("tip").hidden = true;
    sayWhatIsChosen(this);
    this.panels.forEach((panel) => panel.axis && panel.drawMarks());
  }

  // After a change of lanes, width or colours.
  arrange() {
    this.theme = new Theme(this, this.scenes.looks);
    this.style.setProperty("--paper", this.theme.paper);
    this.panels.forEach((panel) => panel.arrange());
    for (const view of ["streams", "engines"]) this.part(view).setAttribute("aria-pressed", view === this.state.view);
    drawLegend(this);
    if (this.clientWidth) this.overviews.forEach((overview) => overview.draw());
    this.draw();
  }

  draw() {
    if (!this.clientWidth) return; // a notebook's cell may be out of sight
    const own = ({ run }) => this.state.range.map((time) => time + this.shift(run));
    this.panels.forEach((panel) => panel.draw(...own(panel)));
    this.overviews.forEach((overview) => overview.showRange(...own(overview.panel)));
    this.mark();
    sayWhere(this);
  }
}
