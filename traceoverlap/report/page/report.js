// Joins the report's plan and its "Zoom to worst" buttons to the timeline.

const timeline = document.querySelector(".traceoverlap-timeline");
const ticks = [...document.querySelectorAll("input[data-rank]")];

for (const tick of ticks) {
  tick.addEventListener("change", () => {
    const fixes = ticks.reduce((set, one) => set | (one.checked << one.dataset.rank), 0);
    timeline.showFixes(fixes || timeline.scenes.fixes ? fixes : null);
  });
}

for (const button of document.querySelectorAll("[data-zoom]")) {
  button.addEventListener("click", async () => {
    await timeline.showWorst(button.dataset.zoom);
    timeline.scrollIntoView({ block: timeline.offsetHeight > innerHeight ? "start" : "nearest" });
  });
}
