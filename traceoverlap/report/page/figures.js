// Draws the figures that the page holds as JSON. The body gets data-ready once all of them are there.
"use strict";

const CONFIG = {
  responsive: true,
  displaylogo: false,
  showTips: false,
  modeBarButtons: [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "resetScale2d", "toImage"]],
};

// While the pointer is on an operation, join it to its call and to its blocker. The lines lie on top of the figure,
// because plotly would redraw every bar to add them.
function showLinks(plot) {
  const element = (name, attributes) => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", name);
    for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
    return made;
  };
  const clear = () => plot.querySelector(".links")?.remove();
  plot.on("plotly_unhover", clear);
  plot.on("plotly_afterplot", clear);
  plot.on("plotly_hover", ({ points: [{ customdata, base, y, xaxis, yaxis }] }) => {
    clear();
    if (!customdata) return;
    const across = (x) => xaxis._offset + Math.min(Math.max(xaxis.l2p(x), 0), xaxis._length);
    const at = (x, lane) => [across(x), yaxis._offset + yaxis.l2p(lane)];
    const [issued, host, ended, lane] = customdata;
    const [to, links] = [at(base, y), element("svg", { class: "links" })];
    if (issued !== null) links.append(element("path", { class: "call", d: `M${at(issued, host)}L${to}` }));
    if (ended !== undefined) {
      const from = at(ended, lane);
      const turn = (Math.atan2(to[1] - from[1], to[0] - from[0]) * 180) / Math.PI;
      const head = { d: "M0,0L-9,-4L-9,4Z", transform: `translate(${to}) rotate(${turn})` };
      links.append(element("path", { class: "blocker", d: `M${from}L${to}` }), element("path", head));
    }
    plot.querySelector(".main-svg").after(links);
  });
}

// A page's own script can put a promise here, to have its figure drawn before the others.
const drawnFirst = [];

addEventListener("DOMContentLoaded", async () => {
  await Promise.all(drawnFirst);
  for (const spec of document.querySelectorAll(".figure > .spec")) {
    await new Promise((resume) => setTimeout(resume));
    const { data, layout } = JSON.parse(spec.textContent);
    showLinks(await Plotly.newPlot(spec.previousElementSibling, data, layout, CONFIG));
  }
  document.body.dataset.ready = "true";
});
