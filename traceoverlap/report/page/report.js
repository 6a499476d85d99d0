// Joins the report's plan, its cards and their "Zoom to worst" buttons to the timeline.

const timeline = document.querySelector(".traceoverlap-timeline");
const ticks = [...document.querySelectorAll("input[data-bit]")];

// A row's time is for its own step of the plan and all before it. While one of their boxes is empty, the time beside a
// ticked box is not that of the ticks, so it is struck out.
function sayWhatIsTicked(fixes) {
  const { time, speedup } = timeline.scenes.replays[fixes];
  const [lead, strong, rest] = document.querySelectorAll("#ticked > *");
  lead.textContent = fixes ? "With the ticked fixes: " : "Tick a fix to see the run with it.";
  strong.textContent = fixes ? time : "";
  rest.textContent = fixes ? `, ${speedup}` : "";
  for (const tick of ticks) {
    const needed = ticks.filter((one) => Number(one.dataset.step) <= Number(tick.dataset.step));
    tick.closest("tr").classList.toggle("untrue", tick.checked && !needed.every((one) => one.checked));
  }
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
