// Draws the figures that the page holds as JSON. The body gets data-ready once all of them are there.
"use strict";

const CONFIG = {
  responsive: true,
  displaylogo: false,
  showTips: false,
  modeBarButtons: [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "resetScale2d", "toImage"]],
};

// A page's own script can put a promise here, to have its figure drawn before the others.
const drawnFirst = [];

addEventListener("DOMContentLoaded", async () => {
  await Promise.all(drawnFirst);
  for (const spec of document.querySelectorAll(".figure > .spec")) {
    await new Promise((resume) => setTimeout(resume));
    const { data, layout } = JSON.parse(spec.textContent);
    await Plotly.newPlot(spec.previousElementSibling, data, layout, CONFIG);
  }
  document.body.dataset.ready = "true";
});
