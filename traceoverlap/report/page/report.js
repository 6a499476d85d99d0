// Joins the report's plan, its cards and their "Zoom to worst" buttons to the timeline.

const timeline = document.querySelector(".traceoverlap-timeline");
const ticks = [...document.querySelectorAll("input[data-bit]")];

// A row's time is for its own fix and all above it, so it is struck out once one of those is unticked.
function sayWhatIsTicked(fixes) {
  const { time, speedup } = timeline.scenes.replays[fixes];
  document.querySelector("#ticked b").textContent = time;
  document.querySelector("#ticked span").textContent = speedup;
  ticks.forEach((tick, row) => {
    const holds = ticks.slice(0, row + 1).every((one) => one.checked);
    tick.closest("tr").classList.toggle("untrue", !holds && fixes !== 0);
  });
}

const tickedFixes = () => ticks.reduce((set, one) => set | (one.checked << one.dataset.bit), 0);

for (const tick of ticks) {
  tick.addEventListener("change", () => {
    const fixes = tickedFixes();
    sayWhatIsTicked(fixes);
    timeline.showFixes(fixes || timeline.scenes.fixes ? fixes : null);
  });
}
if (ticks.length) sayWhatIsTicked(tickedFixes());

for (const button of document.querySelectorAll("[data-zoom]")) {
  button.addEventListener("click", async () => {
    await timeline.showWorst(button.dataset.zoom);
    timeline.reveal();
  });
}

timeline.showCard = (key) => {
  const button = document.querySelector(`[data-zoom="${key}"]:not(#plan *)`);
  button.closest("details")?.toggleAttribute("open", true);
  button.closest("article, dd, p").scrollIntoView();
  button.focus({ preventScroll: true });
};
